"""What only the native clients have: the library's own types, arguments, bodies and timeouts."""

import io
import pickle
import subprocess
import sys

import aiohttp
import httpx
import httpx2
import pytest
import requests
import urllib3
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client import CollectorRegistry

from braintrust import resilience
from braintrust.resilience import BraintrustTransportError, CircuitBreaker, call_options
from every_client import NATIVE
from scripted_server import chunked, hang_up, proxying, redirect, reply, silence, unused_port
from transport_calls import waiting_at_most

OK = (200, {"ok": True})
TYPES = [httpx.Client, httpx2.Client, requests.Session, urllib3.PoolManager]
TYPES += [httpx.AsyncClient, httpx2.AsyncClient, aiohttp.ClientSession]
pytestmark = pytest.mark.timeout(60)


@pytest.fixture(params=NATIVE)
def name(request):
    return request.param


def test_it_is_the_librarys_own_class_with_its_arguments_and_a_base_url(serve, connect, name):
    server = serve()
    client = connect("", {"headers": {"Authorization": "Bearer t"}}, base_url=server.url + "/v1/")
    assert type(client.client) is TYPES[NATIVE.index(name)]
    assert client.call(path="/x?to=http://a") == OK
    assert (
        server.requests[0].target.startswith("/v1/x?to=") and server.requests[0].headers["authorization"] == "Bearer t"
    )
    about = resilience.inspect(client.client)
    assert (about.library, about.features["deadline"]) == (client.library, "emulated")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"arguments": {"timeout": 1}}, "owns the timeout argument"),
        ({"max_response_bytes": 1}, "cannot honour ClientConfig.max_response_bytes"),
        ({"policy": {"retry_on": {"too_large"}}}, "never reports"),
        ({"breaker": CircuitBreaker(trip_on={"too_large"})}, "never reports"),
    ],
)
def test_a_setting_that_cannot_work_fails_the_build(connect, settings, message):
    with pytest.raises(ValueError, match=message):
        connect("", **settings)


def test_the_config_can_vouch_for_a_method(serve, connect):
    server = serve(reply(503))
    assert connect(server, idempotent_methods={"put"}).call("PUT", body=b"1") == OK
    assert [request.body for request in server.requests] == [b"1", b"1"]


def test_a_body_that_cannot_be_replayed_is_sent_once(serve, connect):
    async def pieces():
        yield b"data"

    server = serve(reply(503))
    client = connect(server)
    with call_options(idempotent=True):
        body = pieces() if client.is_async else iter([b"data"])
        assert client.call("PUT", body=body, headers={"Content-Length": "4"}).status == 503
    assert len(server.requests) == 1


@pytest.mark.parametrize("name", ["requests", "urllib3"])
def test_a_file_is_replayed_from_where_it_stood(serve, connect):
    server, file = serve(reply(503), redirect(307, "/moved")), io.BytesIO(b"..data")
    file.seek(2)
    with call_options(idempotent=True):
        assert connect(server).call("PUT", body=file, headers={"Content-Length": "4"}) == OK
    assert [request.body for request in server.requests] == [b"data"] * 3


def test_a_post_becomes_a_get_and_leaves_its_credentials_behind(serve, connect):
    other = serve()
    server = serve(redirect(303, other.url + "/result"))
    assert connect(server).call("POST", body=b"1", headers={"Authorization": "a", "Cookie": "b=c"}) == OK
    (request,) = other.requests
    assert (request.method, request.body, {"authorization", "cookie"} & set(request.headers)) == ("GET", b"", set())


def test_a_callers_own_timeout_is_honoured(serve, connect):
    client = connect(serve(then=silence), policy={"timeout": 100, "max_elapsed_time": 200, "max_attempts": 2})
    # A connect has three times as long for all its steps.
    with waiting_at_most(0.15), pytest.raises(client.timeout_error) as caught:
        client.call(timeout=0.05)
    assert caught.value.attempts == 2


@pytest.mark.parametrize("name", [name for name in NATIVE if "httpx" in name])
def test_no_timeout_lifts_a_default_policy_but_not_a_chosen_one(serve, connect):
    server = serve()
    client = connect(server, read_policy=None, deadline_header="x-left")
    client.call()
    client.call(timeout=None)
    client.call("POST", timeout=None)
    assert [int(each.headers["x-left"]) > 3_600_000 for each in server.requests] == [False, True, False]


def test_headers_win_from_the_narrowest_setting(serve, connect):
    server = serve()

    def headers(value, names):
        return {f"X-{name}": value for name in names}

    client = connect(
        server,
        {"headers": headers("client", "abcd")},
        headers=headers("config", "abcde"),
        header_providers=[lambda: headers("provider", "abc")],
    )
    with call_options(headers=headers("option", "ab")):
        client.call()
        client.call(headers=headers("request", "a"))
    plain, own = (each.headers for each in server.requests)
    assert [own["x-a"], *(plain[f"x-{n}"] for n in "bcde")] == ["request", "option", "provider", "client", "config"]


@pytest.mark.parametrize("name", ["async aiohttp"])
@pytest.mark.parametrize("form", [dict, aiohttp.FormData, lambda fields: list(fields.items())])
def test_form_fields_are_replayed_in_every_spelling(serve, connect, form):
    server = serve(reply(503))
    with call_options(idempotent=True):
        assert connect(server).call("POST", body=form({"a": ["1", "2"]})) == OK
        server.steps.append(reply(503))
        assert connect(server).call("POST", body=form({"a": io.BytesIO(b"1")})).status == 503
    assert [each.body for each in server.requests[:-1]] == [b"a=1&a=2"] * 2


@pytest.mark.parametrize(("name", "attribute"), [("requests", "response"), ("urllib3", "reason")])
def test_a_pickled_error_keeps_its_notes_and_the_names_of_the_librarys_attributes(connect, attribute):
    with pytest.raises(BraintrustTransportError) as caught:
        connect(f"http://127.0.0.1:{unused_port()}").call()
    caught.value.__notes__ = ["row 7"]
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (getattr(copy, attribute), copy.__notes__, copy.kind, copy.attempts) == (None, ["row 7"], "connect", 3)


def test_a_cut_stream_reaches_the_observers(serve, connect, seen):
    client = connect(serve(hang_up(chunked(b"a"))))
    with pytest.raises(client.family):
        stream = client.stream()
        list(stream)
    stream.close()
    assert [call.failure for call in seen.calls] == ["cut_body"]


@pytest.mark.parametrize("name", ["async aiohttp"])
@pytest.mark.parametrize("again", [reply(body=b"[2]", headers={"ETag": "b"}), reply(404)])
def test_a_body_is_not_joined_to_the_headers_of_another(serve, connect, again):
    server = serve(hang_up(reply(body=b"[1]", headers={"ETag": "a"})[:-1]), again)
    with pytest.raises(BraintrustTransportError, match="broke off"):
        connect(server).call()
    assert len(server.requests) == 2


@pytest.mark.parametrize("name", ["requests", "urllib3"])
def test_a_dropped_stream_frees_its_slot(serve, connect):
    client = connect(serve(chunked(b"a")), max_concurrency=1)
    client.stream()
    with call_options(deadline=10):
        assert client.call() == OK


def test_a_proxy_carries_the_request(serve, connect):
    proxy, server = serve(then=proxying), serve()
    assert connect(server, proxy=proxy.url).call() == OK
    assert (len(proxy.requests), len(server.requests)) == (1, 1)


def test_telemetry_has_one_schema_and_no_secret(serve, connect):
    exporter, provider, registry = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False), CollectorRegistry()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    server = serve(reply(503), redirect(302, "/moved"))
    observers = [resilience.OpenTelemetryObserver(provider), resilience.PrometheusObserver(registry)]
    with call_options(route="/users/{id}"):
        connect(server, observers=observers, service="users").call(path="/users/7?token=secret")
    (span,) = exporter.get_finished_spans()
    assert (span.name, span.attributes["url.full"]) == ("GET /users/{id}", server.url + "/users/7?token=REDACTED")
    assert (span.attributes["server.port"], span.attributes["http.request.resend_count"]) == (server.port, 2)
    assert "traceparent" in server.requests[0].headers

    def sample(metric, **labels):
        labels.update(service="users", operation="/users/{id}", origin=server.url)
        return registry.get_sample_value("braintrust_client_" + metric, labels)

    assert sample("attempts_total", outcome="http_error", status="503", failure="status") == 1
    assert [sample(metric) for metric in ("calls_in_flight", "attempt_seconds_count", "redirects_total")] == [0, 2, 1]


def test_a_library_is_imported_only_when_it_is_asked_for():
    program = """if True:
        import sys
        from braintrust.resilience import *
        build_sync("urllib3")
        print(*{"httpx", "httpx2", "aiohttp", "requests", "braintrust.api"} & set(sys.modules))
    """
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.split() == []
