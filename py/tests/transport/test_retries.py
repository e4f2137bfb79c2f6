"""What is sent again, what is not, and when."""

import socket
import time
from email.utils import formatdate

import pytest

from braintrust.api import (
    BraintrustClient,
    BraintrustHTTPError,
    BraintrustRetryExhaustedError,
    BraintrustTransportError,
    BraintrustTransportRetryExhaustedError,
    RetryPolicy,
    call_options,
)
from braintrust.api.errors import may_have_run
from braintrust.api.options import delivery_options
from braintrust.testing import faults
from scripted_server import hang_up, reply, reset, silence, unused_port
from transport_calls import KEY, idempotent_write, ingest, invoke, post_read, read, store, unsafe_write, waiting_at_most

OK = {"ok": True}


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
@pytest.mark.parametrize("call", [read, post_read, idempotent_write])
def test_a_safe_call_is_sent_again_unchanged(serve, connect, call, status):
    server = serve(reply(status), reset)
    assert call(connect(server)) == OK
    assert server.requests == [server.requests[0]] * 3


@pytest.mark.parametrize("status", [400, 401, 403, 404, 409, 413, 501])
def test_other_statuses_are_final(serve, connect, status):
    server = serve(reply(status, b"why not", {"Retry-After": "1"}))
    with pytest.raises(BraintrustHTTPError) as caught:
        read(connect(server))
    error = caught.value
    assert type(error) is BraintrustHTTPError
    assert (error.status_code, error.response_body) == (status, "why not")
    assert not error.transient and not error.retryable
    assert len(server.requests) == error.attempts == 1


def test_a_read_that_keeps_failing_raises_after_four_attempts(serve, connect, clock):
    server = serve(then=reply(503, b"x" * 5000, {"X-BT-Internal-Trace-Id": "abc", "Set-Cookie": "secret=1"}))
    with pytest.raises(BraintrustRetryExhaustedError, match=r"HTTP 503 \(4 attempts, request id abc\)") as caught:
        read(connect(server))
    assert len(server.requests) == 4
    assert caught.value.response_headers == {"x-bt-internal-trace-id": "abc"}
    assert len(str(caught.value)) < 1300 < len(caught.value.response_body) == 5000
    assert all(top / 2 <= slept <= top for slept, top in zip(clock.sleeps, [0.5, 1, 2], strict=True))


def test_clients_do_not_retry_in_step(serve, connect, clock):
    for _ in range(5):
        read(connect(serve(reply(503))))
    assert len(set(clock.sleeps)) == 5


def test_an_unsafe_write_runs_once_when_its_response_is_lost(backend, connect):
    api = connect(backend).openapi
    project = api.projects.post_project(body={"name": "p"})
    backend.fault("postExperiment", faults.LoseResponse())
    with pytest.raises(BraintrustTransportError, match="may have taken effect") as caught:
        api.experiments.post_experiment(body={"project_id": project["id"]})
    assert may_have_run(caught.value) and caught.value.transient and not caught.value.retryable
    assert len(backend.requests("postExperiment")) == len(backend.objects("experiment")) == 1


@pytest.mark.parametrize(
    ("step", "ambiguous"),
    [(reply(429, headers={"Retry-After": "0.1"}), False), (reply(503), True), (hang_up(reply()[:-3]), True)],
    ids=["429", "503", "cut"],
)
@pytest.mark.parametrize("call", [unsafe_write, invoke, ingest])
def test_unsafe_writes_and_ingestion_are_sent_once(serve, connect, call, step, ambiguous):
    server = serve(step)
    with pytest.raises((BraintrustHTTPError, BraintrustTransportError)) as caught:
        call(connect(server))
    assert caught.value.transient and may_have_run(caught.value) is ambiguous
    assert len(server.requests) == 1


def test_an_unsafe_write_that_was_refused_is_tried_again(serve, connect):
    port, servers = unused_port(), []
    client = connect(f"http://127.0.0.1:{port}")
    client.transport.sleep = lambda seconds: servers.append(serve(port=port))
    assert unsafe_write(client) == OK
    assert [len(server.requests) for server in servers] == [1]


def test_an_unsafe_write_is_tried_again_after_a_dns_failure(serve, connect, monkeypatch):
    server, lookups, resolve = serve(), [], socket.getaddrinfo

    def flaky(host, *args):
        lookups.append(host)
        if len(lookups) < 3:
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return resolve("127.0.0.1", *args)

    monkeypatch.setattr(socket, "getaddrinfo", flaky)
    assert unsafe_write(connect(f"http://api.test:{server.port}")) == OK
    assert (lookups, len(server.requests)) == (["api.test"] * 3, 1)


@pytest.mark.parametrize(("call", "attempts"), [(read, 4), (unsafe_write, 4), (ingest, 1)])
def test_an_unreachable_host_says_what_to_check(connect, call, attempts):
    with pytest.raises(BraintrustTransportError, match=r"could not connect .*Check the network") as caught:
        call(connect(f"http://127.0.0.1:{unused_port()}"))
    assert caught.value.attempts == attempts and not may_have_run(caught.value)
    assert caught.value.__cause__ is not None


def test_a_refused_retry_does_not_hide_that_an_earlier_attempt_arrived(serve, connect):
    server = serve(lambda sock, seen: server.close())
    with pytest.raises(BraintrustTransportRetryExhaustedError, match="could not connect") as caught:
        idempotent_write(connect(server))
    assert (caught.value.attempts, len(server.requests), caught.value.request_sent) == (4, 1, True)


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7, 7), ("48.63", 48.63, 48.63), ("0", 0, 0), ("Thu, 01 Jan 1970 00:00:00 GMT", 0, 0)]
    + [(garbage, 0.25, 0.5) for garbage in ("soon", "-1", "nan", "inf", "", "1, 2", "Mon, 99 Foo 99999 0:0:0", "²")],
)
def test_retry_after_is_used_as_given_unless_malformed(serve, connect, clock, header, least, most):
    server = serve(reply(429, headers={"Retry-After": header}))
    assert read(connect(server)) == OK
    assert len(server.requests) == 2
    assert least <= clock.sleeps[0] <= most


def test_retry_after_as_a_date(serve, connect, clock):
    when = int(time.time()) + 40
    server = serve(reply(503, headers={"Retry-After": formatdate(when, usegmt=True)}))
    assert read(connect(server)) == OK
    assert len(server.requests) == 2
    assert when - time.time() <= clock.sleeps[0] <= 40


def test_a_retry_after_of_a_day_raises_at_once(serve, connect, clock):
    server = serve(reply(429, headers={"Retry-After": "86400"}))
    with pytest.raises(BraintrustRetryExhaustedError, match="Retry-After 86400") as caught:
        read(connect(server))
    assert (caught.value.status_code, caught.value.retry_after) == (429, 86400)
    assert (len(server.requests), clock.sleeps) == (1, [])


def test_a_status_counts_even_if_its_body_is_cut(serve, connect, clock):
    server = serve(hang_up(reply(429, headers={"Retry-After": "9"})[:-3]), hang_up(reply(403)[:-3]))
    with pytest.raises(BraintrustHTTPError, match="HTTP 403"):
        read(connect(server))
    assert (len(server.requests), clock.sleeps) == (2, [9])


def test_a_slow_read_can_wait_out_two_rate_limit_windows(serve, connect, clock):
    server = serve(*[reply(429, headers={"Retry-After": "59.5"})] * 2)
    assert post_read(connect(server)) == OK
    assert (len(server.requests), clock.sleeps) == (3, [59.5, 59.5])


def test_a_timeout_leaves_room_for_a_retry(serve, connect):
    server = serve(silence)
    with waiting_at_most(0.5):
        assert read(connect(server, read_policy=RetryPolicy(timeout=0.5, max_elapsed_time=5))) == OK
    assert len(server.requests) == 2


def test_a_long_transfer_that_fails_still_has_its_retries(serve, connect, clock):
    def fail_after_an_hour(sock, seen):
        clock.skipped += 3600
        return reply(503)

    server = serve(fail_after_an_hour)
    store(connect(server)).put(server.url + "/file", b"data")
    assert [seen.body for seen in server.requests] == [b"data"] * 2


def test_the_default_transport_really_waits(serve):
    server = serve(reply(429, headers={"Retry-After": "0.2"}))
    began = time.monotonic()
    with BraintrustClient(api_key=KEY, api_url=server.url) as client:
        assert read(client) == OK
    assert time.monotonic() - began >= 0.19 and len(server.requests) == 2


def test_idempotent_false_stops_retries_of_a_read(serve, connect):
    server = serve(reply(503))
    with call_options(idempotent=False), pytest.raises(BraintrustHTTPError):
        read(connect(server))
    assert len(server.requests) == 1


def test_idempotent_true_allows_retries_of_a_write_but_not_of_ingestion(serve, connect):
    server = serve(reset, reply(), reply(503))
    with call_options(idempotent=True):
        assert unsafe_write(connect(server)) == OK
        with pytest.raises(BraintrustHTTPError):
            ingest(connect(server))
    assert len(server.requests) == 3


def test_delivery_gets_one_attempt_and_none_of_the_surrounding_options(serve, connect):
    server = serve(reply(503))
    with call_options(deadline=1e-9, headers={"x-a": "1"}), delivery_options(), pytest.raises(BraintrustHTTPError):
        read(connect(server))
    assert ["x-a" in seen.headers for seen in server.requests] == [False]


def test_a_policy_sets_attempts_and_statuses(serve, connect):
    server = serve(reply(409), reply(409), reply(503))
    client = connect(server, read_policy=RetryPolicy(max_attempts=2, retryable_statuses={409}))
    for status, attempts in ((409, 2), (503, 1)):
        with pytest.raises(BraintrustHTTPError) as caught:
            read(client)
        assert (caught.value.status_code, caught.value.attempts) == (status, attempts)
