"""Sessions, adapters, `set_http_adapter`, and the tools that stand in for the network."""

import functools
import gzip
import io
import subprocess
import sys

import pytest
import requests
import requests_mock
import responses
import vcr
from requests.adapters import BaseAdapter, HTTPAdapter
from urllib3 import Retry

from braintrust.api import (
    BraintrustClient,
    BraintrustHTTPError,
    BraintrustTransportError,
    ClientConfig,
    RetryPolicy,
    Transport,
    call_options,
    set_http_adapter,
)
from scripted_server import chunked, drip, reply, unused_port
from transport_calls import KEY, Deployment, invoke, read, unsafe_write

OK = {"ok": True}
PACKED = reply(body=gzip.compress(b'{"ok":true}'), headers={"Content-Encoding": "gzip"})


class Counting(HTTPAdapter):
    sends = closes = 0

    def send(self, request, **settings):
        self.sends += 1
        return super().send(request, **settings)

    def close(self):
        self.closes += 1
        super().close()


@pytest.fixture(params=["session", "adapter", "set_http_adapter"])
def inject(request, cleanup):
    def inject(adapter, url, retries=None, **urls):
        if request.param == "set_http_adapter":
            client = BraintrustClient(api_key=KEY, app_url=url, **urls)
            set_http_adapter(adapter, enable_sdk_retries=bool(retries))
            return client
        session = requests.Session()
        session.mount("http://", adapter)
        injected = {"session": session} if request.param == "session" else {"adapter": adapter}
        return BraintrustClient(api_key=KEY, app_url=url, enable_sdk_retries=retries, **injected, **urls)

    return inject


def test_it_carries_every_route_and_stays_open(serve, inject):
    deployment, adapter = Deployment(serve), Counting()
    with inject(adapter, deployment.app.url) as client:
        deployment.use_every_route(client)
    assert (adapter.sends, adapter.closes) == (4, 0)


def test_it_turns_retries_off_unless_asked(serve, inject):
    server = serve(then=reply(503, headers={"Retry-After": "0"}))
    for retries, attempts in ((None, 1), (True, 4)):
        server.requests.clear()
        with pytest.raises(BraintrustHTTPError) as caught:
            read(inject(Counting(), server.url, retries, api_url=server.url))
        assert len(server.requests) == caught.value.attempts == attempts and caught.value.retryable


def test_an_adapter_that_retries_cannot_prove_that_a_write_never_left(inject):
    url = f"http://127.0.0.1:{unused_port()}"
    with pytest.raises(BraintrustTransportError) as caught:
        unsafe_write(inject(HTTPAdapter(max_retries=Retry(1)), url, True, api_url=url))
    assert (caught.value.attempts, caught.value.request_sent) == (1, True)


def test_an_adapter_may_read_the_body_itself(serve, inject):
    class Reading(HTTPAdapter):
        def send(self, request, **settings):
            response = super().send(request, **settings)
            assert response.content
            return response

    server = serve(PACKED, chunked(b"a", b"b", b""))
    client = inject(Reading(), server.url, api_url=server.url)
    assert read(client) == OK and b"".join(invoke(client, stream=True).chunks) == b"ab"


@pytest.mark.parametrize("attribute", ["raw", "_content"])
def test_an_adapter_may_build_the_response_itself(inject, attribute):
    class Canned(BaseAdapter):
        def send(self, request, **settings):
            response = requests.Response()
            response.status_code = 200
            setattr(response, attribute, io.BytesIO(b'{"ok":true}') if attribute == "raw" else b'{"ok":true}')
            return response

    assert read(inject(Canned(), "http://127.0.0.1:1", api_url="http://127.0.0.1:1")) == OK


def test_set_http_adapter_takes_over_a_client_in_use_and_can_be_undone(serve):
    server, adapter, own = serve(), Counting(), Counting()
    client = BraintrustClient(api_key=KEY, api_url=server.url)
    read(client)
    set_http_adapter(adapter)
    read(client)
    read(BraintrustClient(api_key=KEY, api_url=server.url, adapter=own))
    set_http_adapter(None)
    read(client)
    assert (adapter.sends, own.sends, len(server.requests)) == (1, 1, 4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"config": ClientConfig(pool_size=4)}, "pool_size has no effect"),
        ({"config": ClientConfig(read_policy=RetryPolicy())}, "read_policy asks for retries"),
        ({"session": requests.Session()}, "not both"),
        ({"transport": Transport()}, "transport already fixes"),
    ],
)
def test_a_setting_that_an_adapter_makes_ineffective_raises(settings, message):
    with pytest.raises(ValueError, match=message):
        BraintrustClient(api_key=KEY, adapter=Counting(), **settings)


def test_responses_intercepts_a_client_in_use(serve, connect):
    server = serve()
    client = connect(server)
    read(client)
    with responses.RequestsMock() as mock:
        mock.get(server.url + "/v1/project/p", status=503)
        mock.get(server.url + "/v1/project/p", json={"mocked": True})
        mock.post(server.url + "/invoke", body=b"events")
        mock.put(server.url + "/file")
        assert read(client) == {"mocked": True} and len(mock.calls) == 2
        assert list(invoke(client, stream=True).chunks) == [b"events"]
        client.attachments.upload({"signedUrl": server.url + "/file"}, b"data")
    assert read(client) == OK and len(server.requests) == 2


def test_requests_mock_intercepts_a_client_in_use(serve, connect):
    server = serve()
    client = connect(server)
    read(client)
    with requests_mock.Mocker() as mock:
        mock.get(server.url + "/v1/project/p", [{"exc": requests.ConnectionError}, {"json": {"mocked": True}}])
        mock.post(server.url + "/invoke", content=b"events")
        assert read(client) == {"mocked": True} and mock.call_count == 2
        assert list(invoke(client, stream=True).chunks) == [b"events"]
        with pytest.raises(requests_mock.NoMockAddress):
            unsafe_write(client)
    assert read(client) == OK and len(server.requests) == 2


def test_vcr_records_and_replays_for_a_client_in_use(serve, connect, tmp_path):
    server = serve(reply(), reply(503), PACKED, chunked(b"a", b"b", b""), then=reply(body={"live": True}))
    client = connect(server)
    read(client)
    for mode in ("once", "none"):
        with vcr.use_cassette(str(tmp_path / "tape.yaml"), record_mode=mode) as tape:
            assert read(client) == OK
            assert b"".join(invoke(client, stream=True).chunks) == b"ab"
        assert len(tape) == 3
        assert read(client) == {"live": True}
    assert len(server.requests) == 1 + 3 + 2


def test_a_request_that_is_not_on_the_cassette_is_vcrs_own_error(serve, connect, tmp_path):
    server = serve()
    missing = pytest.raises(vcr.errors.CannotOverwriteExistingCassetteException)
    with vcr.use_cassette(str(tmp_path / "tape.yaml"), record_mode="none"), missing:
        read(connect(server))
    assert server.connections == []


@pytest.mark.timeout(60)
def test_the_deadline_holds_while_vcr_records(serve, connect, tmp_path):
    client = connect(serve(drip(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x" * 9000)))
    late = pytest.raises(BraintrustTransportError, match="timed out")
    with vcr.use_cassette(str(tmp_path / "tape.yaml")), call_options(deadline=1), late:
        read(client)


def test_a_patch_that_copies_the_name_of_send_is_not_bypassed(serve, connect, monkeypatch):
    @functools.wraps(requests.Session.send)
    def refuse(*args, **kwargs):
        raise LookupError("no network in tests")

    server = serve()
    monkeypatch.setattr(requests.Session, "send", refuse)
    with pytest.raises(LookupError):
        read(connect(server))
    assert server.connections == []


FIRST_IMPORT = """
import sys, vcr
url, tape = sys.argv[1:]
for mode in ("once", "none"):
    with vcr.use_cassette(tape, record_mode=mode):
        from braintrust.api import BraintrustOpenApiClient
        client = BraintrustOpenApiClient(api_key="key", api_url=url)
        print(client.projects.get_project_id("p"))
print(client.projects.get_project_id("p"))
"""


def test_the_package_may_be_first_imported_inside_a_cassette(serve, tmp_path):
    server = serve(reply(body=1), reply(body=2))
    command = [sys.executable, "-c", FIRST_IMPORT, server.url, str(tmp_path / "tape.yaml")]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == ["1", "1", "2"]


AT_EXIT = """
import atexit, sys
from braintrust.api import BraintrustOpenApiClient
client = BraintrustOpenApiClient(api_key="key", api_url=sys.argv[1])
atexit.register(lambda: print(client.projects.get_project_id("p")))
"""


def test_a_first_call_works_at_exit(serve):
    result = subprocess.run([sys.executable, "-c", AT_EXIT, serve(reply(body=1)).url], capture_output=True, text=True)
    assert (result.stdout.split(), result.stderr) == (["1"], "")
