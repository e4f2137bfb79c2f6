"""The engine's promises hold when the caller uses the library's own hooks and side doors."""

import io
import socket
import ssl
import sys

import aiohttp
import httpx
import httpx2
import pytest
import requests
import urllib3

from braintrust.resilience import BraintrustTransportError, Observer, call_options
from every_client import NATIVE
from scripted_server import redirect, silence, stalled_port, unused_port

OK = (200, {"ok": True})
with_hooks = pytest.mark.parametrize("name", [name for name in NATIVE if name != "urllib3"])
pytestmark = pytest.mark.timeout(60)


@pytest.fixture(params=NATIVE)
def name(request):
    return request.param


@pytest.mark.parametrize("starts_plain", [False, True])
def test_a_redirect_from_https_to_http_is_refused(serve, connect, authority, starts_plain):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    plain = serve()
    secure = serve(redirect(307, plain.url + "/x"), tls=tls)
    client = connect(serve(redirect(307, secure.url + "/x")) if starts_plain else secure)
    with pytest.raises(client.family, match="from HTTPS to HTTP"):
        client.call()
    assert (len(secure.requests), plain.connections) == (1, [])


@with_hooks
def test_a_write_is_not_repeated_when_a_hook_cannot_connect(serve, connect, name):
    server, dead = serve(), f"http://127.0.0.1:{unused_port()}"
    library = httpx2 if "httpx2" in name else httpx

    async def audit(response):
        async with library.AsyncClient(verify=False) as other:
            await other.get(dead)

    async def middleware(request, handler):
        (await handler(request)).close()
        async with aiohttp.ClientSession() as other:
            await other.get(dead)

    hook = audit if name.startswith("async") else lambda response: library.get(dead, verify=False)
    arguments = {
        "requests": {"hooks": {"response": [lambda response, **_: requests.get(dead, timeout=5)]}},
        "async aiohttp": {"middlewares": [middleware]},
    }.get(name, {"event_hooks": {"response": [hook]}})
    with pytest.raises(BraintrustTransportError) as caught:
        connect(server, arguments).call("POST", body=b"{}")
    assert (len(server.requests), caught.value.request_sent) == (1, True)


@pytest.mark.parametrize("name", ["httpx", "httpx2"])
@pytest.mark.parametrize("body", [io.BytesIO, lambda data: iter([data])], ids=["file", "iterator"])
def test_a_body_that_a_hook_has_read_is_whole_after_a_refused_connect(serve, connect, body):
    port, servers = unused_port(), []

    class Starter(Observer):
        def attempt_finished(self, call, result):
            if not servers:
                servers.append(serve(port=port))

    hooks = {"event_hooks": {"request": [lambda request: request.read()]}}
    client = connect(f"http://127.0.0.1:{port}", hooks, observers=[Starter()])
    assert client.call("POST", body=body(b"data"), headers={"Content-Length": "4"}) == OK
    assert [request.body for request in servers[0].requests] == [b"data"]


@with_hooks
def test_a_key_that_a_hook_adds_does_not_follow_a_redirect(serve, connect, name):
    def sign(request):
        request.headers["x-api-key"] = "secret"
        return request

    async def sign_async(request, handler=None):
        sign(request)
        return handler and await handler(request)

    arguments = {"requests": {"auth": sign}, "async aiohttp": {"middlewares": [sign_async]}}.get(
        name, {"event_hooks": {"request": [sign_async if name.startswith("async") else sign]}}
    )
    other = serve()
    home = serve(redirect(302, other.url + "/x"))
    assert connect(home, arguments).call() == OK
    assert [each.headers.get("x-api-key") for each in home.requests + other.requests] == ["secret", None]


@pytest.mark.parametrize("name", ["urllib3"])
def test_urllib3_keeps_the_meaning_of_no_retries_and_of_no_headers(serve, connect):
    server = serve(redirect(302, "/next"))
    client = connect(server, {"headers": {"x-api-key": "secret"}})
    assert client.call(retries=False, headers={}).status == 302
    assert ["x-api-key" in each.headers for each in server.requests] == [False]


@pytest.mark.parametrize("name", ["urllib3", "requests"])
def test_a_pool_or_adapter_that_is_used_directly_is_a_plain_one(serve, connect, name):
    server = serve()
    client = connect(server)

    def get(timeout):
        if name == "urllib3":
            return client.client.connection_from_url(server.url).request("GET", "/", timeout=timeout, retries=False)
        return client.client.get_adapter(server.url).send(
            requests.Request("GET", server.url).prepare(), timeout=timeout
        )

    assert get(30).json() == client.call().body == OK[1]
    server.steps.append(silence)
    with pytest.raises((requests.ReadTimeout, urllib3.exceptions.ReadTimeoutError)):
        get(0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux stalls a connect to a full backlog")
@pytest.mark.parametrize("name", ["httpx", "httpx2"])
def test_the_addresses_of_a_host_share_the_deadline(connect, monkeypatch):
    client, timeouts, connect_socket = connect("http://api.test"), [], socket.socket.connect

    def noting(sock, address):
        timeouts.append(sock.gettimeout())
        connect_socket(sock, address)

    with stalled_port() as port:
        address = (socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))
        monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **options: [address] * 4)
        monkeypatch.setattr(socket.socket, "connect", noting)
        with call_options(deadline=0.4, idempotent=False), pytest.raises(client.timeout_error):
            client.call()
    assert len(timeouts) > 1 and sum(timeouts) <= 0.4


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux stalls a connect to a full backlog")
@pytest.mark.parametrize("name", ["httpx", "httpx2"])
def test_an_address_that_stalls_leaves_time_for_the_next(serve, connect, monkeypatch):
    server = serve()
    with stalled_port() as port:
        ports = [port] + [server.port] * 99
        addresses = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", each)) for each in ports]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **options: addresses)
        with call_options(deadline=10):
            assert connect("http://api.test").call() == OK


@pytest.mark.parametrize("name", ["httpx", "httpx2"])
def test_a_name_with_one_address_is_looked_up_once(serve, connect, monkeypatch):
    server, names, lookup = serve(), [], socket.getaddrinfo

    def noting(host, *args, **options):
        names.append(host)
        return lookup("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", noting)
    assert connect(f"http://api.test:{server.port}").call() == OK
    assert (names.count("api.test"), server.requests[0].headers["host"]) == (1, f"api.test:{server.port}")
