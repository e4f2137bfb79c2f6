"""The retry budget, the circuit breaker and the concurrency limit."""

import contextlib
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from braintrust.api import (
    BraintrustAPIError,
    BraintrustCircuitOpenError,
    BraintrustHTTPError,
    BraintrustRetryExhaustedError,
    BraintrustTransportError,
    CircuitBreaker,
    RetryBudget,
    call_options,
)
from scripted_server import chunked, reply, reset, silence
from transport_calls import ingest, invoke, post_read, read, unsafe_write, waiting_at_most

OK = {"ok": True}


def fail(call, client, times=1):
    errors = []
    for _ in range(times):
        with pytest.raises(BraintrustAPIError) as caught:
            call(client)
        errors.append(caught.value)
    return errors


class Gate:
    """A step that holds its request until the block ends."""

    def __init__(self, call, client, server, answer):
        self.arrived, self.opened = threading.Event(), threading.Event()
        server.steps.append(lambda sock, seen: (self.arrived.set(), self.opened.wait(30), answer)[2])
        self.threads = ThreadPoolExecutor(1)
        self.call = self.threads.submit(call, client)

    def __enter__(self):
        assert self.arrived.wait(30)
        return self.call

    def __exit__(self, *exc_info):
        self.opened.set()
        self.threads.shutdown()


@pytest.fixture
def ctrl_c():
    """A step that interrupts the main thread while it waits for the answer."""
    if not hasattr(signal, "pthread_kill") or threading.current_thread() is not threading.main_thread():
        pytest.skip("needs signals and the main thread")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda sock, seen: time.sleep(0.05) or signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("wire", ["urllib3"])
@pytest.mark.parametrize("settings", [{}, {"breaker": None}], ids=["default", "budget alone"])
def test_300_calls_to_a_dead_server_send_at_most_450_requests(serve, connect, settings):
    server = serve(then=reply(503))
    errors = fail(read, connect(server, **settings), 300)
    assert len(server.requests) == sum(error.attempts for error in errors) <= 450
    assert any(("budget" if settings else "recent calls failed") in str(error) for error in errors)


@pytest.mark.parametrize("wire", ["urllib3"])
def test_300_calls_of_which_every_fifth_fails_once_all_succeed(serve, connect):
    server = serve(*[reply(503), *[reply()] * 5] * 60)
    client = connect(server)
    assert all(read(client) == OK for _ in range(300))
    assert len(server.requests) == 360


def test_a_budget_is_shared_by_clients_kept_by_origin_and_earned_back(serve, connect):
    budget = RetryBudget(ratio=0.25, reserve=3)
    dead, other = serve(then=reply(503)), serve(reply(503))
    assert [fail(read, connect(dead, retry_budget=budget))[0].attempts for _ in range(2)] == [4, 1]
    assert read(connect(other, retry_budget=budget)) == OK
    dead.steps.extend([*[reply()] * 3, reply(503), reply()])
    assert all(read(connect(dead, retry_budget=budget)) == OK for _ in range(4))


def test_a_rate_limit_that_names_its_wait_costs_no_budget(serve, connect):
    server = serve(*[reply(429, headers={"Retry-After": "1"}), reply()] * 5)
    client = connect(server, retry_budget=RetryBudget(ratio=0, reserve=1))
    assert all(read(client) == OK for _ in range(5))


@pytest.mark.parametrize("step", [reply(503), reset], ids=["503", "reset"])
def test_five_failed_calls_open_the_circuit_of_one_operation(serve, connect, step):
    server = serve(*[step] * 20)
    client = connect(server)
    *real, refused = fail(read, client, 6)
    assert [error.attempts for error in real] == [4] * 5 and len(server.requests) == 20
    assert isinstance(refused, BraintrustCircuitOpenError) and isinstance(refused, BraintrustTransportError)
    assert refused.__cause__ is real[-1]
    assert (refused.attempts, refused.request_sent, refused.transient) == (0, False, True)
    assert post_read(client) == OK


def test_the_wait_doubles_to_30_seconds_and_a_good_probe_closes_the_circuit(serve, connect, clock):
    server = serve(*[reply(503)] * 10)
    client = connect(server)
    fail(unsafe_write, client, 5)
    for wait in (5, 10, 20, 30, 30):
        clock.skipped += wait - 2
        assert type(fail(unsafe_write, client)[0]) is BraintrustCircuitOpenError
        clock.skipped += 2
        assert type(fail(unsafe_write, client)[0]) is BraintrustHTTPError
    clock.skipped += 30
    assert unsafe_write(client) == unsafe_write(client) == OK
    assert len(server.requests) == 12


@pytest.mark.parametrize(("call", "status"), [(read, 403), (unsafe_write, 429), (invoke, 500), (ingest, 503)])
def test_what_never_opens_the_circuit(serve, connect, call, status):
    server = serve(then=reply(status))
    fail(call, connect(server), 8)
    assert len(server.requests) == 8


def test_a_success_resets_the_count(serve, connect):
    server = serve(*[*[reply(503)] * 4, reply()] * 3)
    client = connect(server)
    for _ in range(15):
        with contextlib.suppress(BraintrustHTTPError):
            unsafe_write(client)
    assert len(server.requests) == 15


def test_clients_can_share_a_breaker(serve, connect):
    breaker, dead = CircuitBreaker(failures=1), serve(then=reply(503))
    kinds = [type(fail(read, connect(dead, breaker=breaker))[0]) for _ in range(2)]
    assert kinds == [BraintrustRetryExhaustedError, BraintrustCircuitOpenError]
    assert read(connect(serve(), breaker=breaker)) == OK


def test_only_one_call_probes_and_a_straggler_is_no_probe(serve, connect, clock):
    server = serve(then=reply(503))
    client = connect(server)
    with Gate(unsafe_write, client, server, reply()) as straggler:
        fail(unsafe_write, client, 5)
    assert straggler.result() == OK
    assert "next probe is in" in str(fail(unsafe_write, client)[0])
    clock.skipped += 5
    with Gate(unsafe_write, client, server, reply()) as probe:
        assert "a probe is under way" in str(fail(unsafe_write, client)[0])
    assert probe.result() == OK and len(server.requests) == 7


def test_an_interrupted_probe_lets_the_next_call_probe(serve, connect, clock, ctrl_c):
    server = serve(*[reply(503)] * 5, ctrl_c)
    client = connect(server)
    fail(unsafe_write, client, 5)
    clock.skipped += 5
    with pytest.raises(KeyboardInterrupt):
        unsafe_write(client)
    assert unsafe_write(client) == OK and len(server.requests) == 7


def test_an_interrupted_call_frees_its_slot_and_its_late_answer_reaches_nobody(serve, connect, ctrl_c):
    server = serve(lambda sock, seen: ctrl_c(sock, seen) or time.sleep(0.5) or reply(body={"late": True}))
    client = connect(server, max_concurrency=1)
    with pytest.raises(KeyboardInterrupt):
        read(client)
        time.sleep(10)  # On a very busy machine the answer can overtake the signal.
    with call_options(deadline=10):
        assert read(client) == OK
    assert len(server.requests) == 2


def test_the_limit_bounds_the_requests_in_flight(serve, connect):
    active, peaks = [], []

    def count(sock, seen):
        active.append(1)
        time.sleep(0.01)
        peaks.append(len(active))
        active.pop()
        return reply()

    client = connect(serve(then=count), max_concurrency=3)
    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(read, [client] * 48)) == [OK] * 48
    assert 1 < max(peaks) <= 3


def test_waiting_for_a_slot_ends_at_the_deadline_and_trips_no_breaker(serve, connect):
    server, other = serve(), serve()
    client = connect(server, max_concurrency=1, breaker=CircuitBreaker(failures=1))
    with Gate(read, client, server, reply()):
        with waiting_at_most(0.1), call_options(deadline=0.1):
            (caught,) = fail(unsafe_write, client, 1)
        assert client.attachments.download(other.url + "/file")
    assert "slots" in str(caught) and not caught.request_sent
    assert unsafe_write(client) == OK and len(server.requests) == 2


@pytest.mark.parametrize("end", ["close", "drop"])
def test_a_stream_holds_its_slot_until_it_is_closed_or_dropped(serve, connect, end):
    client = connect(serve(chunked(b"first")), max_concurrency=1)
    stream = invoke(client, stream=True)
    with waiting_at_most(0.1), call_options(deadline=0.1), pytest.raises(BraintrustTransportError, match="slots"):
        read(client)
    if end == "close":
        stream.close()
        stream.close()
    else:
        del stream
    with call_options(deadline=10):
        assert read(client) == OK


def test_timeouts_open_the_circuit(serve, connect):
    client = connect(serve(then=silence), breaker=CircuitBreaker(failures=1))
    with waiting_at_most(0.1), call_options(timeout=0.1):
        assert type(fail(unsafe_write, client, 2)[1]) is BraintrustCircuitOpenError
