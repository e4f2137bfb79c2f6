import contextlib

import pytest
import trustme

from braintrust.resilience import ClientConfig, Observer, RetryPolicy
from every_client import EVERY, Client
from scripted_server import ScriptedServer


class Recorder(Observer):
    def __init__(self):
        self.attempts, self.calls = [], []

    def attempt_finished(self, call, result):
        self.attempts.append(result.failure)

    def call_finished(self, call, result):
        self.calls.append(result)


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(cleanup):
    return lambda *steps, **settings: cleanup.enter_context(contextlib.closing(ScriptedServer(*steps, **settings)))


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    authority = trustme.CA()
    authority.bundle = tmp_path_factory.mktemp("ca") / "ca.pem"
    authority.cert_pem.write_to_path(authority.bundle)
    return authority


@pytest.fixture(params=EVERY)
def name(request):
    return request.param


@pytest.fixture
def seen():
    return Recorder()


@pytest.fixture
def connect(name, seen, authority, cleanup):
    """Builds each client in turn, with three attempts and no backoff. Keywords go to ClientConfig."""

    def connect(server, arguments=(), policy=(), **settings):
        quick = RetryPolicy(**{"max_attempts": 3, "backoff_factor": 0, **dict(policy)})
        policies = dict.fromkeys(("read_policy", "idempotent_write_policy", "unsafe_policy"), quick)
        # One small certificate loads much faster than the usual bundle.
        config = ClientConfig(**{"observers": [seen], "verify": authority.bundle, **policies, **settings})
        client = Client(name, getattr(server, "url", server), config, **dict(arguments))
        return cleanup.enter_context(contextlib.closing(client))

    return connect
