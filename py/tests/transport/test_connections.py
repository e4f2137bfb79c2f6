"""The pool: reuse, threads, forks, and connections that died while idle."""

import os
import socket
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from braintrust.api import BraintrustTransportError, RetryPolicy, call_options
from braintrust.resilience.adapters import urllib3_pools
from scripted_server import chunked, reply
from transport_calls import invoke, read, unsafe_write, waiting_at_most

OK = {"ok": True}
default_wire_only = pytest.mark.parametrize("wire", ["urllib3"])
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


def echo(sock, seen):
    return reply(body=seen.target.rpartition("/")[2])


def echoes(client, name, count):
    names = [f"{name}-{number}" for number in range(count)]
    return [client.openapi.projects.get_project_id(each) for each in names] == names


def open_connections(client, server, count):
    together = threading.Barrier(count)
    server.steps.extend([lambda sock, seen: (together.wait(30), reply())[1]] * count)
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(read, [client] * count))


def black_hole(server):
    """The connections that exist now swallow whatever is sent on them."""
    dead = list(server.connections)
    server.then = lambda sock, seen: None if sock in dead else reply()


def in_child(work):
    pid = os.fork()
    if pid == 0:
        code = 1
        try:
            code = 0 if work() else 2
        finally:
            os._exit(code)
    return pid


def test_32_threads_open_one_connection_each_and_get_their_own_answers(serve, connect):
    server = serve(then=lambda sock, seen: time.sleep(0.005) or echo(sock, seen))
    client = connect(server)
    with ThreadPoolExecutor(32) as threads:
        assert all(threads.map(lambda number: echoes(client, number, 8), range(32)))
    assert len(server.requests) == 256 and len(server.connections) <= 32


def test_failing_statuses_keep_their_connection(serve, connect):
    server = serve(reply(503), reply(429))
    assert read(connect(server)) == OK
    assert (len(server.requests), len(server.connections)) == (3, 1)


@needs_fork
def test_forked_children_get_their_own_connections_and_answers(serve, connect):
    server = serve(then=echo)
    client = connect(server)
    assert echoes(client, "before", 1)
    children = [in_child(lambda: echoes(client, os.getpid(), 30)) for _ in range(2)]
    assert echoes(client, "parent", 30)
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0]
    assert (len(server.requests), len(server.connections)) == (91, 3)


@needs_fork
def test_a_child_neither_waits_for_the_parents_slot_nor_ends_its_stream(serve, connect):
    server = serve(chunked(b"first"))
    client = connect(server, max_concurrency=1)
    stream = invoke(client, stream=True)
    assert next(stream.chunks) == b"first"

    def child():
        with call_options(deadline=10):
            answer = read(client)
        stream.close()
        return answer == OK

    assert os.waitpid(in_child(child), 0)[1] == 0
    server.connections[0].sendall(b"4\r\nlast\r\n0\r\n\r\n")
    assert list(stream.chunks) == [b"last"]


@pytest.mark.parametrize("call", [read, unsafe_write])
def test_a_connection_closed_while_idle_costs_no_attempt(serve, connect, clock, call):
    server = serve()
    client = connect(server)
    read(client)
    server.hang_up_on_all()
    time.sleep(0.05)
    assert call(client) == OK
    assert (len(server.requests), len(server.connections), clock.sleeps) == (2, 2, [])


def test_a_read_survives_a_black_holed_connection(serve, connect, wire):
    server = serve()
    client = connect(server, read_policy=RetryPolicy(timeout=0.5))
    # The default wire gives up on all its idle connections at once. A session's pool is not ours to judge.
    idle = 5 if wire == "urllib3" else 1
    with call_options(timeout=30):
        open_connections(client, server, idle)
    black_hole(server)
    assert read(client) == OK
    assert len(server.requests) == idle + 2


def test_an_unsafe_write_into_a_black_hole_is_not_repeated(serve, connect):
    server = serve()
    client = connect(server)
    read(client)
    server.then = lambda sock, seen: None
    with (
        waiting_at_most(0.4),
        call_options(timeout=0.4),
        pytest.raises(BraintrustTransportError, match="may have taken effect"),
    ):
        unsafe_write(client)
    assert len(server.requests) == 2


@default_wire_only
@pytest.mark.parametrize(("call", "idle"), [(unsafe_write, 3), (read, 55)])
def test_a_connection_that_has_been_idle_for_long_is_not_trusted(serve, connect, monkeypatch, clock, call, idle):
    server = serve()
    client = connect(server)
    read(client)
    black_hole(server)
    monkeypatch.setattr(urllib3_pools, "time", types.SimpleNamespace(monotonic=lambda: time.monotonic() + idle))
    assert call(client) == OK
    assert (len(server.requests), clock.sleeps) == (2, [])


@default_wire_only
def test_tcp_keep_alive_is_on_and_close_ends_the_connections(serve, connect, monkeypatch):
    server, opened, usual = serve(), [], socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda sock, address: opened.append(sock) or usual(sock, address))
    client = connect(server)
    read(client)
    assert opened[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    client.transport.close()
    assert opened[0].fileno() == -1
    assert read(client) == OK


def test_cookies_are_not_stored(serve, connect):
    server = serve(then=reply(headers={"Set-Cookie": "session=1; Path=/"}))
    client = connect(server)
    assert read(client) == read(client) == OK
    assert "cookie" not in server.requests[1].headers
