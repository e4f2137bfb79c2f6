"""The key and a signed URL's query reach their own server and nothing else."""

import functools
import json
import logging
import os
import pickle
import traceback
from urllib.parse import unquote

import pytest
import requests

from braintrust.api import BraintrustAPIError, BraintrustClient, ClientConfig, LoggingObserver
from scripted_server import hang_up, redirect, reply, reset, unused_port
from transport_calls import KEY, SIGNATURE, SIGNED_PATH, Deployment, read, store


def shown(error, caplog):
    """All that people see of an error, with the variables that pytest and error trackers print for its causes."""
    texts = [repr(error), json.dumps(error.as_dict()), str(pickle.dumps(error)), caplog.text]
    texts += traceback.format_exception(error)
    if error.__cause__:
        texts += traceback.TracebackException.from_exception(error.__cause__, capture_locals=True).format()
    return "".join(texts)


@pytest.fixture(autouse=True)
def _log_everything(caplog):
    caplog.set_level(logging.DEBUG)


@pytest.mark.parametrize(
    "step",
    [
        reply(401, f"Invalid key {KEY}".encode(), {"X-Request-Id": KEY}),
        reply(200, f"<html>Bearer {KEY}</html>".encode()),
        hang_up(f"authorization: Bearer {KEY}\r\n".encode()),
        reset,
        None,
    ],
    ids=["401", "HTML", "echo", "reset", "refused"],
)
def test_the_key_is_in_no_error_or_log(serve, connect, caplog, step):
    target = serve(then=step) if step else f"http://127.0.0.1:{unused_port()}"
    with pytest.raises(BraintrustAPIError) as caught:
        read(connect(target, observers=[LoggingObserver()]))
    assert "getProjectId" in caplog.text
    assert KEY not in shown(caught.value, caplog)


@pytest.mark.parametrize("route", ["download", "redirect"])
@pytest.mark.parametrize("fault", ["403", "reset", "refused", "bad headers"])
def test_a_signature_is_in_no_error_or_log(serve, connect, caplog, route, fault):
    steps = {
        "403": reply(403, f"<Provided>{unquote(SIGNATURE)}</Provided><Request>{SIGNED_PATH}</Request>".encode()),
        "reset": reset,
        "bad headers": b"HTTP/1.1 403 No\r\nContent-Length: 0\r\nno colon\r\n\r\n",
    }
    url = (serve(then=steps[fault]).url if fault in steps else f"http://127.0.0.1:{unused_port()}") + SIGNED_PATH
    client = connect(serve(then=redirect(303, url)))
    with pytest.raises(BraintrustAPIError) as caught:
        store(client).get(url) if route == "download" else read(client)
    assert SIGNATURE[:12] not in shown(caught.value, caplog)


def test_other_users_of_urllib3_keep_their_queries_in_its_log(serve, connect, caplog):
    server = serve()
    store(connect(server)).get(server.url + SIGNED_PATH)
    requests.get(server.url + "/theirs?page=2")
    assert "/bucket/file?[hidden]" in caplog.text and "/theirs?page=2" in caplog.text


def test_the_key_is_in_no_repr(backend, connect):
    client = connect(backend)
    config = ClientConfig(headers={"x-a": KEY}, proxy=KEY, header_providers=[functools.partial(dict, a=KEY)])
    things = [client, client.openapi, client.auth, client.transport, client.router, client.auth.login(), config]
    assert KEY not in repr([*things, vars(client), vars(client.transport)])


def test_netrc_does_not_replace_the_key_and_storage_gets_no_credential(serve, connect, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password other\n")
    os.chmod(tmp_path / "netrc", 0o600)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    deployment = Deployment(serve)
    deployment.use_every_route(connect(deployment.app, discover=True, headers={"x-gateway": "1"}))
    sent = [server.requests[0].headers for server in deployment.servers]
    assert [(h.get("authorization"), h.get("x-gateway")) for h in sent] == [(f"Bearer {KEY}", "1")] * 3 + [(None, None)]
    assert deployment.storage.requests[0].target == SIGNED_PATH


def test_a_sessions_credentials_stay_away_from_storage(serve):
    deployment = Deployment(serve)
    with requests.Session() as session:
        session.auth = ("me", "other")
        session.headers.update({"Authorization": "Bearer other", "X-Gateway": "1"})
        deployment.use_every_route(BraintrustClient(api_key=KEY, app_url=deployment.app.url, session=session))
    api, storage = deployment.api.requests[0].headers, deployment.storage.requests[0].headers
    assert (api["authorization"], api["x-gateway"]) == (f"Bearer {KEY}", "1")
    assert not {"authorization", "x-gateway"} & set(storage)


@pytest.mark.parametrize("damage", ["\n", "\r\nx-evil: 1", " ", "\0", "\N{ZERO WIDTH SPACE}"])
def test_a_damaged_key_is_refused_without_being_quoted(damage):
    with pytest.raises(ValueError, match="Copy it again") as caught:
        BraintrustClient(api_key=KEY + damage + KEY)
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_a_key_is_trimmed(backend):
    with BraintrustClient(api_key=f" \t{KEY}\r\n", app_url=backend.url) as client:
        assert client.auth.login().organization.name == "local"
