"""One suite of faults on real sockets, for all seven native clients and both REST clients."""

import asyncio
import contextlib
import gzip
import logging
import pickle
import random
import socket
import ssl
import threading
import time
import zlib

import pytest
import trustme

from braintrust.resilience import (
    BraintrustCircuitOpenError,
    BraintrustTransportError,
    CircuitBreaker,
    RetryBudget,
    call_options,
)
from every_client import EVERY
from scripted_server import chunked, drip, hang_up, redirect, reply, reset, silence, unused_port
from transport_calls import waiting_at_most

OK = (200, {"ok": True})
LONG = reply(body=b" " * 5000)
EVENT, DONE = b"data: 1\n\n", b"event: done\ndata: 2\n\n"
BREAKS = {
    "reset": (reset, "reset"),
    "hang-up": (hang_up(), "reset"),
    "cut body": (hang_up(reply()[:-3]), "cut_body"),
    "cut chunks": (hang_up(chunked(b'{"ok"')), "cut_body"),
    "not HTTP": (hang_up(b"\x00\xffgarbage\r\n\r\n"), "protocol"),
}
# Each lasts far longer than a test may take, and ends in a success or never.
STALLS = {
    "silence": silence,
    "headers": drip(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x" * 5000),
    "body": drip(LONG[:-5000], LONG[-5000:]),
}
only_async = pytest.mark.parametrize("name", [name for name in EVERY if name.startswith("async")])
pytestmark = pytest.mark.timeout(60)


@contextlib.contextmanager
def deadline(seconds):
    with waiting_at_most(seconds), call_options(deadline=seconds):
        yield


def failure(client, *args, **settings):
    with pytest.raises(BraintrustTransportError) as caught:
        client.call(*args, **settings)
    error = caught.value
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(error, client.family) and (type(copy), str(copy)) == (type(error), str(error))
    return error


@pytest.mark.parametrize("fault", BREAKS)
def test_a_break_is_retried_for_a_read_and_not_for_a_write(serve, connect, seen, fault):
    step, kind = BREAKS[fault]
    whole = chunked(b'{"ok":true}', b"") if fault == "cut chunks" else reply()
    server = serve(step, whole, step, step)
    client = connect(server)
    assert client.call() == OK
    for method in ("POST", "PUT"):
        error = failure(client, method, body=b"{}")
        assert (error.kind, error.attempts, error.request_sent) == (kind, 1, True)
    assert (len(server.requests), seen.attempts) == (4, [kind, None, kind, kind])


def test_the_last_failing_status_comes_back(serve, connect, seen):
    server = serve(then=reply(503))
    client = connect(server)
    assert (client.call().status, len(server.requests)) == (503, 3)
    assert (client.call("POST").status, len(server.requests)) == (503, 4)
    assert [(call.failure, call.retry_skipped) for call in seen.calls] == [("status", "attempts"), ("status", "unsafe")]


def test_a_caller_can_vouch_for_a_write_or_forbid_retries(serve, connect):
    server = serve(reply(503), reply(), reply(503))
    client = connect(server)
    with call_options(idempotent=True):
        assert client.call("POST", body=b"[1]") == OK
    with call_options(idempotent=False):
        assert client.call().status == 503
    assert [request.body for request in server.requests] == [b"[1]", b"[1]", b""]


def test_a_wait_that_does_not_fit_ends_the_call(serve, connect, seen):
    server = serve(reply(429, headers={"Retry-After": "3600"}))
    assert connect(server).call().status == 429
    assert (len(server.requests), seen.calls[0].retry_skipped) == (1, "retry_after")


def test_a_write_that_never_left_is_tried_again(connect):
    error = failure(connect(f"http://127.0.0.1:{unused_port()}"), "POST", body=b"{}")
    assert (error.kind, error.attempts, error.request_sent) == ("connect", 3, False)


def test_a_name_that_does_not_resolve(connect, monkeypatch):
    def refuse(*args, **kwargs):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    error = failure(connect("http://api.test"), "POST")
    assert (error.kind, error.attempts, error.request_sent) == ("dns", 3, False)


def test_the_deadline_covers_name_resolution(connect, monkeypatch, cleanup):
    client, over = connect("http://api.test"), threading.Event()
    cleanup.callback(over.set)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: over.wait(100) and [])
    with deadline(0.1):
        assert failure(client).kind == "deadline"


def test_only_a_trusted_certificate_gets_the_request(serve, connect, authority):
    good, bad = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(good)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(bad)
    assert connect(serve(tls=good)).call() == OK
    server = serve(tls=bad)
    error = failure(connect(server))
    assert (error.kind, error.attempts, error.request_sent, server.requests) == ("tls", 1, False, [])


@pytest.mark.parametrize("stall", STALLS)
def test_the_deadline_ends_a_stall(serve, connect, seen, stall):
    client = connect(serve(then=STALLS[stall]), policy={"timeout": 100, "max_elapsed_time": 200})
    with deadline(0.15):
        error = failure(client)
    assert (error.kind, error.attempts, len(seen.calls)) == ("deadline", 1, 1)
    assert isinstance(error, client.timeout_error)


def test_the_deadline_covers_redirects_together(serve, connect):
    server = serve(then=lambda sock, request: time.sleep(0.06) or redirect(302, request.target + "x"))
    client = connect(server)
    with deadline(0.15):
        assert failure(client).kind == "deadline"
    assert len(server.requests) <= 3


def test_redirects_are_limited_and_counted(serve, connect, seen):
    server = serve(then=lambda sock, request: redirect(302, request.target + "x"))
    assert failure(connect(server, max_redirects=2)).kind == "too_many_redirects"
    assert (len(server.requests), seen.calls[0].redirects) == (3, 2)


def test_no_credential_follows_a_redirect_to_another_origin_or_back(serve, connect):
    home = serve(redirect(302, "/next"))
    other = serve(redirect(307, home.url + "/back"))
    home.steps.append(redirect(302, other.url + "/away"))
    client = connect(home, headers={"x-static": "1"}, header_providers=[lambda: {"x-provided": "1"}])
    with call_options(headers={"x-option": "1"}):
        assert client.call(headers={"x-api-key": "1"}) == OK
    secret = {"x-static", "x-provided", "x-option", "x-api-key"}
    assert [secret & set(each.headers) for each in home.requests + other.requests] == [secret, secret, set(), set()]


def test_a_write_is_not_repeated_when_its_redirect_is_refused(serve, connect):
    def redirect_and_stop(sock, request):
        server.stop_listening()
        return redirect(307, "/moved", {"Connection": "close"})

    server = serve(redirect_and_stop)
    error = failure(connect(server), "POST", body=b"{}")
    assert (error.attempts, error.request_sent) == (1, True)


def test_the_breaker_opens_and_the_budget_runs_out(serve, connect):
    server = serve(then=reply(503))
    client = connect(server, breaker=CircuitBreaker(failures=2), retry_budget=RetryBudget(ratio=0, reserve=2))
    assert [client.call().status for _ in range(2)] == [503, 503]
    assert isinstance(failure(client), BraintrustCircuitOpenError)
    with call_options(route="/other/{id}"):
        assert client.call().status == 503
    assert len(server.requests) == 3 + 1 + 0 + 1


def test_kinds_select_what_is_retried_and_what_trips(serve, connect):
    server = serve(reset, reply(503), reset)
    client = connect(server, policy={"retry_on": {"connect"}}, breaker=CircuitBreaker(failures=1, trip_on={"status"}))
    assert failure(client).kind == "reset"
    assert client.call().status == 503
    assert isinstance(failure(client), BraintrustCircuitOpenError) and len(server.requests) == 2


def test_an_ambient_deadline_is_kept_and_passed_on(serve, connect):
    server, left = serve(), [15.0]
    client = connect(server, deadline_source=lambda: left[0], deadline_header="X-Time-Left")
    assert client.call() == OK
    assert 1000 < int(server.requests[0].headers["x-time-left"]) <= 15_000
    left[0] = -1
    assert (failure(client).attempts, len(server.requests)) == (0, 1)


def test_retries_are_logged_without_an_observer(serve, connect, caplog):
    caplog.set_level(logging.DEBUG, "braintrust.api")
    connect(serve(reply(503)), observers=[]).call(path="/private-id")
    (message,) = [record.message for record in caplog.records if record.name == "braintrust.api"]
    assert "attempt 1 failed (HTTP 503); retrying in" in message and "private-id" not in message


def test_a_stream_is_not_buffered_and_holds_its_slot(serve, connect):
    server = serve(chunked(EVENT))
    client = connect(server, max_concurrency=1)
    stream = client.stream()
    assert next(stream) == EVENT
    with deadline(0.05):
        assert failure(client).kind == "pool_timeout"
    stream.close()
    assert client.call() == OK and len(server.requests) == 2


def test_a_stream_outlasts_the_attempt_timeout_and_ends_in_silence(serve, connect):
    def trickle(sock, request):
        sock.sendall(chunked())
        for _ in range(30):
            sock.sendall(b"9\r\n" + EVENT + b"\r\n")
            time.sleep(0.02)

    server, received = serve(trickle), []
    client = connect(server, connect_timeout=0.5)
    with waiting_at_most(1.5), call_options(timeout=0.5), pytest.raises(client.family):
        received.extend(client.stream())
    assert (b"".join(received), len(server.requests)) == (EVENT * 30, 1)


def test_the_callers_deadline_ends_a_stream(serve, connect):
    client = connect(serve(drip(chunked(), b"1\r\n\n\r\n" * 5000)))
    with deadline(0.15), pytest.raises(client.family):
        list(client.stream())


def test_a_cut_stream_raises_and_a_whole_one_frees_its_slot(serve, connect):
    server = serve(chunked(EVENT), chunked(EVENT, DONE, b""))
    client = connect(server, max_concurrency=1)
    stream = client.stream()
    next(stream)
    server.hang_up_on_all()
    with pytest.raises(client.family):
        next(stream)
    stream.close()
    assert b"data: 2" in b"".join(client.stream())
    assert client.call() == OK and len(server.requests) == 3


@only_async
@pytest.mark.parametrize("stall", [silence, reply()[:-3]], ids=["headers", "body"])
def test_cancelling_frees_the_connection_the_slot_and_the_probe(serve, connect, stall):
    server = serve(reply(503), stall)
    client = connect(server, max_concurrency=1, breaker=CircuitBreaker(failures=1, open_for=1e-6))

    async def cancel():
        task = asyncio.ensure_future(client.acall("POST"))
        while len(server.requests) < 2:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        while server.connections[-1].fileno() != -1:
            await asyncio.sleep(0.01)
        return task.cancelled()

    assert client.call("POST").status == 503
    assert client.wait(cancel())
    assert client.call("POST") == OK and len(server.requests) == 3


@only_async
def test_a_deadline_is_still_a_timeout_in_a_task_that_was_cancelled_before(serve, connect):
    client = connect(serve(silence))

    async def clean_up():
        asyncio.current_task().cancel()
        with pytest.raises(asyncio.CancelledError):
            await asyncio.sleep(0)
        with deadline(0.05), pytest.raises(BraintrustTransportError) as caught:
            await client.acall()
        return caught.value.kind

    assert client.wait(clean_up()) == "deadline"


@pytest.mark.parametrize("name", ["async rest"])
@pytest.mark.parametrize("from_storage", [False, True])
def test_a_large_body_is_not_unpacked_on_the_loop(serve, connect, monkeypatch, from_storage):
    text, threads, inflater = random.Random(0).randbytes(100_000).hex(), [], zlib.decompressobj
    page = reply(body=gzip.compress(f'"{text}"'.encode()), headers={} if from_storage else {"Content-Encoding": "gzip"})
    server = serve(redirect(303, serve(page).url + "/page") if from_storage else page)
    monkeypatch.setattr(zlib, "decompressobj", lambda *a: threads.append(threading.current_thread()) or inflater(*a))
    assert connect(server).call() == (200, text)
    assert threads and threading.current_thread() not in threads
