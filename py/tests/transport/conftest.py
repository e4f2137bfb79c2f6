import contextlib

import pytest
import requests
from requests.adapters import HTTPAdapter

from braintrust.api import BraintrustClient, ClientConfig, Transport, set_http_adapter
from braintrust.testing import LocalBraintrust
from scripted_server import ScriptedServer
from transport_calls import KEY, SkippingClock


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        stack.callback(set_http_adapter, None)
        yield stack


@pytest.fixture
def serve(cleanup):
    return lambda *steps, **settings: cleanup.enter_context(contextlib.closing(ScriptedServer(*steps, **settings)))


@pytest.fixture
def backend(cleanup):
    return cleanup.enter_context(LocalBraintrust(api_key=KEY))


@pytest.fixture
def clock():
    return SkippingClock()


@pytest.fixture(params=["urllib3", "session"])
def wire(request):
    return request.param


@pytest.fixture
def connect(wire, clock, cleanup):
    """Builds clients on each wire in turn, with retries on and sleeps skipped. Keywords go to ClientConfig."""

    def connect(server, discover=False, **settings):
        url = getattr(server, "url", server)
        injected = {}
        if wire == "session":
            injected = {"session": cleanup.enter_context(requests.Session()), "enable_sdk_retries": True}
            injected["session"].mount("http://", HTTPAdapter(pool_maxsize=32))
        transport = Transport(config=ClientConfig(**settings), clock=clock, sleep=clock.sleep, **injected)
        cleanup.enter_context(transport)
        return BraintrustClient(api_key=KEY, app_url=url, api_url=None if discover else url, transport=transport)

    return connect
