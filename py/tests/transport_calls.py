"""One call of each kind, and ways to test waits without timing them, for the transport's tests."""

import contextlib
import selectors
import socket
import threading
import time

import pytest

from braintrust.api import RequestTarget, RetryMode
from braintrust.api._http.service import Operation, Service
from braintrust.api._services.object_store import ObjectStore
from braintrust.resilience.async_engine import GRACE
from scripted_server import reply

KEY = "sk-transport-0123456789abcdef"
SIGNATURE = "5ec2e75ec2e75ec2e7%2Bsigned"
SIGNED_PATH = f"/bucket/file?X-Amz-Expires=60&X-Amz-Signature={SIGNATURE}"


class SkippingClock:
    def __init__(self):
        self.sleeps = []
        self.skipped = 0.0

    def __call__(self):
        return time.monotonic() + self.skipped

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.skipped += seconds


@contextlib.contextmanager
def waiting_at_most(seconds):
    """The block must allow none of its waits, for a socket, a thread or its event loop, more than `seconds`."""
    caller, waits = threading.current_thread(), []

    def noting(wait):
        def noted(self, timeout=None):
            if timeout is not None and threading.current_thread() is caller:
                waits.append(timeout)
            return wait(self, timeout)

        return noted

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "settimeout", noting(socket.socket.settimeout))
        patch.setattr(threading.Condition, "wait", noting(threading.Condition.wait))
        patch.setattr(selectors.DefaultSelector, "select", noting(selectors.DefaultSelector.select))
        yield
    assert max(waits, default=0) <= seconds + GRACE + 1e-6


def read(client):
    return client.openapi.projects.get_project_id("p")


def post_read(client):
    return client.openapi.datasets.post_dataset_id_fetch("d", body={"limit": 1})


def idempotent_write(client):
    return client.openapi.projects.post_project(body={"name": "p"})


def unsafe_write(client):
    return client.openapi.projects.patch_project_id("p", body={"name": "q"})


def ingest(client):
    return client.ingestion.send(b'{"rows":[],"api_version":2}')


def invoke(client, *, stream=False, idle_timeout=30):
    settings = {"target": RequestTarget.PROXY, "idle_timeout": idle_timeout, "runs_user_code": True}
    operation = Operation("invoke", "POST", "/invoke", RetryMode.NONE, **settings)
    response = Service(client._channel)._send(operation, body={}, stream=stream)
    return response.stream if stream else response.json()


def store(client):
    return ObjectStore(client.transport)


def organizations(api_url, proxy_url=None, names=("acme",)):
    """A login response."""
    return {"org_info": [{"id": f"id-{n}", "name": n, "api_url": api_url, "proxy_url": proxy_url} for n in names]}


class Deployment:
    """A scripted server for each route: app, API, proxy and object store."""

    def __init__(self, serve, **settings):
        self.servers = self.app, self.api, self.proxy, self.storage = [serve(**settings) for _ in range(4)]
        self.app.then = reply(body=organizations(self.api.url, self.proxy.url + "/v1/proxy"))

    def use_every_route(self, client):
        client.auth.login()
        read(client)
        invoke(client)
        store(client).put(self.storage.url + SIGNED_PATH, b"data")
        assert [len(server.requests) for server in self.servers] == [1] * 4
