import base64
import os
import ssl
import traceback

import pytest
import requests
import trustme

from braintrust.api import BraintrustClient, BraintrustHTTPError, BraintrustTransportError
from scripted_server import hang_up, proxying, redirect, reply, reset, unused_port
from transport_calls import KEY, Deployment, read, unsafe_write

OK = {"ok": True}
CA_VARIABLES = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"]


@pytest.fixture(autouse=True)
def _no_outside_bundle(monkeypatch):
    for name in CA_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def bundle(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path / "ca.pem"


def server_context(authority, name="127.0.0.1"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    return context


@pytest.fixture
def tls(authority):
    return server_context(authority)


@pytest.mark.parametrize("source", ["config", *CA_VARIABLES])
def test_a_private_ca_applies_to_every_route(serve, connect, tls, bundle, monkeypatch, source):
    if source != "config":
        monkeypatch.setenv(source, str(bundle))
    deployment = Deployment(serve, tls=tls)
    deployment.use_every_route(connect(deployment.app, discover=True, verify=bundle if source == "config" else True))


@pytest.mark.parametrize("fault", ["unknown authority", "wrong name"])
def test_a_bad_certificate_is_final_and_gets_no_request(serve, connect, authority, bundle, fault):
    context = server_context(trustme.CA()) if fault == "unknown authority" else server_context(authority, "other.test")
    server = serve(tls=context)
    with pytest.raises(BraintrustTransportError, match=r"TLS failed.*REQUESTS_CA_BUNDLE") as caught:
        read(connect(server, verify=bundle))
    assert (caught.value.attempts, caught.value.transient, caught.value.request_sent) == (1, False, False)
    assert server.requests == []


def test_a_missing_bundle_is_named(serve, connect, tls, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "no-such.pem")
    with pytest.raises(BraintrustTransportError, match=r"REQUESTS_CA_BUNDLE names no file.*no-such\.pem") as caught:
        read(connect(serve(tls=tls)))
    assert (caught.value.attempts, caught.value.request_sent) == (1, False)
    assert read(connect(serve())) == OK


def test_verification_can_be_turned_off_with_a_warning(serve, connect, tls):
    with pytest.warns(Warning, match="Unverified HTTPS"):
        assert read(connect(serve(tls=tls), verify=False)) == OK


def test_a_session_keeps_its_own_bundle(serve, tls, bundle, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", requests.certs.where())
    with requests.Session() as session:
        session.verify = str(bundle)
        assert read(BraintrustClient(api_key=KEY, api_url=serve(tls=tls).url, session=session)) == OK


def test_a_client_certificate(serve, connect, authority, tls, bundle, tmp_path):
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    server = serve(tls=tls)
    with pytest.raises(BraintrustTransportError):
        unsafe_write(connect(server, verify=bundle))
    assert read(connect(server, verify=bundle, cert=tmp_path / "client.pem")) == OK
    assert len(server.requests) == 1


def damage_a_record(sock, seen):
    os.write(sock.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))


@pytest.mark.parametrize(
    "step",
    [hang_up(), hang_up(reply()[:-3]), pytest.param(damage_a_record, marks=pytest.mark.skipif("os.name == 'nt'"))],
    ids=["closed", "cut", "damaged"],
)
def test_a_tls_connection_that_breaks_is_retried(serve, connect, tls, bundle, step):
    server = serve(step, tls=tls)
    assert read(connect(server, verify=bundle)) == OK
    assert len(server.requests) == 2


def test_a_redirect_to_plain_http_is_not_followed(serve, connect, tls, bundle):
    plain = serve()
    with pytest.raises(BraintrustHTTPError, match="not safe to follow"):
        read(connect(serve(redirect(302, plain.url + "/x"), tls=tls), verify=bundle))
    assert plain.connections == []


@pytest.mark.parametrize("source", ["config", "environment"])
@pytest.mark.parametrize("secure_proxy", [False, True], ids=["http proxy", "https proxy"])
@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.filterwarnings("ignore:Unverified HTTPS")  # `requests` does not verify an HTTPS proxy for an HTTP URL.
def test_a_proxy_carries_every_route(serve, connect, tls, bundle, monkeypatch, scheme, secure_proxy, source):
    proxy = serve(then=proxying, tls=tls if secure_proxy else None)
    url = proxy.url.replace("//", "//me:p%40ss@")
    if source == "environment":
        monkeypatch.setenv(f"{scheme.upper()}_PROXY", url)
    deployment = Deployment(serve, tls=tls if scheme == "https" else None)
    client = connect(deployment.app, discover=True, verify=bundle, proxy=url if source == "config" else None)
    deployment.use_every_route(client)
    login = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert [seen.headers["proxy-authorization"] for seen in proxy.requests] == [login] * 4
    if scheme == "https":
        assert {seen.method for seen in proxy.requests} == {"CONNECT"} and KEY not in repr(proxy.requests)
        assert "proxy-authorization" not in deployment.api.requests[0].headers


def test_a_tunnel_is_reused_and_rebuilt(serve, connect, tls, bundle):
    proxy, server = serve(then=proxying), serve(reply(), reply(headers={"Connection": "close"}), tls=tls)
    client = connect(server, verify=bundle, proxy=proxy.url)
    assert [read(client) for _ in range(3)] == [OK] * 3
    assert [seen.method for seen in proxy.requests] == ["CONNECT"] * 2 and len(server.requests) == 3


def test_no_proxy_is_honoured(serve, connect, monkeypatch):
    proxy = serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "other.test,127.0.0.0/8")
    assert read(connect(serve())) == OK
    assert proxy.connections == []


def test_a_proxy_that_is_down_is_not_bypassed_and_its_password_not_shown(serve, connect):
    server, password = serve(), "hunter" + "2"
    with pytest.raises(BraintrustTransportError, match="could not connect") as caught:
        unsafe_write(connect(server, proxy=f"http://me:{password}@127.0.0.1:{unused_port()}"))
    assert (caught.value.attempts, caught.value.request_sent, server.requests) == (4, False, [])
    assert password not in "".join(traceback.format_exception(caught.value))


def test_a_refused_tunnel_proves_that_the_write_never_left(serve, connect, tls, bundle):
    proxy, server = serve(reply(502), then=proxying), serve(tls=tls)
    assert unsafe_write(connect(server, verify=bundle, proxy=proxy.url)) == OK
    assert (len(proxy.requests), len(server.requests)) == (2, 1)


def test_a_write_that_a_proxy_took_and_dropped_is_not_repeated(serve, connect):
    proxy = serve(reset)
    with pytest.raises(BraintrustTransportError, match="may have taken effect"):
        unsafe_write(connect(serve(), proxy=proxy.url))
    assert len(proxy.requests) == 1
