"""No peer can hold a call past its deadline. Each stall would last a minute or more."""

import contextlib
import socket
import sys
import threading
import time

import pytest

from braintrust.api import BraintrustRetryExhaustedError, BraintrustTransportError, RetryPolicy, call_options
from braintrust.api.options import time_left
from scripted_server import chunked, drip, redirect, reply, silence, stalled_port
from transport_calls import invoke, read, store, unsafe_write, waiting_at_most

LONG = reply(body=b" " * 5000)
STALLS = {
    "silence": silence,
    "status line": drip(b"HTTP/1.1 200 ", b"O" * 5000),
    "headers": drip(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x" * 5000),
    "body": drip(LONG[:-5000], LONG[-5000:]),
    "chunks": drip(chunked(), b"1\r\n \r\n" * 1000),
    "continues": drip(b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 3000, 0.001),
}
# Only for a call that never ends. `times_out` checks how long each of its waits was allowed to be.
pytestmark = pytest.mark.timeout(15)
needs_backlog = pytest.mark.skipif(sys.platform != "linux", reason="only Linux stalls a connect to a full backlog")


@contextlib.contextmanager
def times_out(within):
    with waiting_at_most(within), pytest.raises(BraintrustTransportError, match=r"timed out|deadline") as caught:
        yield caught
    assert caught.value.transient


@pytest.mark.parametrize("stall", STALLS)
def test_the_deadline_ends_a_stalled_response(serve, connect, stall):
    server = serve(then=STALLS[stall])
    client = connect(server)
    with times_out(0.15) as caught, call_options(deadline=0.15):
        read(client)
    assert caught.value.attempts == 1


def test_a_dripping_body_meets_the_attempt_timeout_and_is_retried(serve, connect):
    server = serve(STALLS["body"])
    with waiting_at_most(0.5):
        assert read(connect(server, read_policy=RetryPolicy(timeout=0.5))) == {"ok": True}
    assert len(server.requests) == 2


def test_an_upload_that_nobody_reads_times_out(connect):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = connect(f"http://127.0.0.1:{listener.getsockname()[1]}")
        with times_out(0.3) as caught, call_options(timeout=0.3):
            client.openapi.projects.patch_project_id("p", body=b" " * 30_000_000)
    assert (caught.value.attempts, caught.value.request_sent) == (1, True)


def test_a_stalled_tls_handshake_times_out(connect, wire):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = connect(f"https://127.0.0.1:{listener.getsockname()[1]}", connect_timeout=0.05)
        with times_out(0.15 if wire == "urllib3" else 60) as caught:
            unsafe_write(client)
    # `requests` reports it as a read timeout, which proves nothing.
    assert (caught.value.attempts, caught.value.request_sent) == ((4, False) if wire == "urllib3" else (1, True))


@needs_backlog
def test_a_connect_timeout_proves_that_an_unsafe_write_never_left(connect, wire):
    # A session's connect runs on another thread, which the caller waits for as long as for the whole attempt.
    with stalled_port() as port, times_out(0.15 if wire == "urllib3" else 60) as caught:
        unsafe_write(connect(f"http://127.0.0.1:{port}", connect_timeout=0.05))
    assert (caught.value.attempts, caught.value.request_sent) == (4, False)


@needs_backlog
def test_a_dead_first_address_leaves_time_for_the_second(serve, connect, clock, monkeypatch):
    server = serve()
    with stalled_port() as port:
        addresses = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", each)) for each in (port, server.port)]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *args: addresses)
        assert read(connect("http://api.test", connect_timeout=0.5)) == {"ok": True}
    assert clock.sleeps == []


def test_the_deadline_covers_name_resolution(connect, monkeypatch, cleanup):
    over = threading.Event()
    cleanup.callback(over.set)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args: over.wait(60) and [])
    with times_out(0.2), call_options(deadline=0.2):
        read(connect("http://api.test"))


def test_the_deadline_covers_redirects_together(serve, connect):
    server = serve(then=lambda sock, seen: time.sleep(0.15) or redirect(302, seen.target + "x"))
    with times_out(0.4), call_options(deadline=0.4):
        read(connect(server))
    assert len(server.requests) <= 3


def test_each_attempt_gets_only_what_is_left_of_the_deadline(serve, connect, clock):
    def slow_failure(sock, seen):
        clock.skipped += 190
        return reply(503, headers={"Retry-After": "0"})

    server = serve(slow_failure, slow_failure, silence)
    client = connect(server, read_policy=RetryPolicy(timeout=200, max_elapsed_time=900), deadline_header="x-left")
    with call_options(deadline=300), pytest.raises(BraintrustRetryExhaustedError):
        read(client)
    assert [round(int(seen.headers["x-left"]), -4) for seen in server.requests] == [200_000, 110_000]


def test_the_deadline_covers_sleeps(serve, connect, clock):
    server = serve(then=reply(503, headers={"Retry-After": "20"}))
    with call_options(deadline=30), pytest.raises(BraintrustRetryExhaustedError):
        read(connect(server))
    assert (len(server.requests), clock.sleeps) == (2, [20])


def test_a_passed_deadline_sends_nothing(serve, connect):
    server = serve()
    with times_out(0) as caught, call_options(deadline=0.001):
        time.sleep(0.02)
        unsafe_write(connect(server))
    assert (server.connections, caught.value.request_sent) == ([], False)


def test_nested_deadlines_only_shrink():
    with call_options(deadline=100):
        with call_options(deadline=1000):
            assert time_left() <= 100
        with call_options(deadline=1):
            assert time_left() <= 1
        assert time_left() > 1
    assert time_left() is None


@pytest.mark.parametrize("seconds", [61, 100, 120, 1e9, 1e30])
def test_any_long_timeout_works(serve, connect, seconds):
    client = connect(serve(), max_concurrency=1)
    with call_options(timeout=seconds, deadline=seconds):
        assert unsafe_write(client) == read(client) == invoke(client) == {"ok": True}


def test_a_transfer_lasts_as_long_as_it_makes_progress(serve, connect):
    whole = reply(body=b"x" * 45)
    server = serve(drip(whole[:-45], whole[-45:]))
    with call_options(timeout=0.6):
        assert store(connect(server)).get(server.url + "/file") == b"x" * 45
    assert len(server.requests) == 1


def test_a_silent_stream_meets_its_idle_timeout(serve, connect):
    server = serve(chunked(b"first"))
    stream = invoke(connect(server), stream=True, idle_timeout=0.5)
    assert next(stream.chunks) == b"first"
    with times_out(0.5):
        next(stream.chunks)
    assert len(server.requests) == 1


def test_a_deadline_ends_a_stream_that_drips(serve, connect):
    with times_out(0.15), call_options(deadline=0.15):
        list(invoke(connect(serve(STALLS["chunks"])), stream=True).chunks)
