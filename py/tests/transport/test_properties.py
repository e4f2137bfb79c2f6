"""The pure policies, for any sequence of outcomes on a fake clock."""

import math

from hypothesis import given, settings, strategies as st

from braintrust.api import CircuitBreaker, RetryBudget, RetryMode, RetryPolicy
from braintrust.resilience.breaker import Ticket
from braintrust.resilience.retry import Failure, Stop, backoff, decide, parse_retry_after

draws = st.floats(0, 1, exclude_max=True)
seconds = st.floats(0.001, 100)
waits = st.none() | st.floats(0, 5) | st.floats(0, 1e5)
failures = st.builds(Failure, st.sampled_from([True, True, True, False]), st.booleans(), waits)
histories = st.lists(st.tuples(failures, st.floats(0, 3), draws), min_size=9, max_size=9)


@st.composite
def policies(draw):
    timeout = draw(seconds)
    return RetryPolicy(draw(st.integers(1, 8)), timeout + draw(seconds), timeout, backoff_factor=draw(st.floats(0, 2)))


@settings(max_examples=150)
@given(st.sampled_from(RetryMode), policies(), histories)
def test_no_sequence_of_failures_breaks_a_rule(mode, policy, history):
    now = 0.0
    for attempt, (failure, duration, draw) in enumerate(history, 1):
        assert attempt <= policy.max_attempts and now <= policy.max_elapsed_time
        now += duration
        delay = decide(mode, policy, failure, attempt, policy.max_elapsed_time - now, draw)
        if isinstance(delay, Stop):
            break
        assert failure.transient and mode is not RetryMode.LOG_INGESTION
        assert not (mode is RetryMode.NONE and failure.sent)
        assert delay >= (failure.retry_after or 0)
        now += delay


@given(st.sampled_from([RetryMode.SAFE_READ, RetryMode.IDEMPOTENT_WRITE]), st.booleans(), st.booleans(), draws)
def test_the_default_policies_retry_after_a_whole_timeout(mode, slow, sent, draw):
    policy = RetryPolicy.for_mode(mode, slow=slow)
    left = policy.max_elapsed_time - policy.timeout
    assert not isinstance(decide(mode, policy, Failure(True, sent), 1, left, draw), Stop)


@given(st.integers(1, 10_000), seconds, seconds)
def test_backoff_is_bounded_and_keeps_its_jitter(count, first, longest):
    assert 0 < backoff(count, first, longest, 0) < backoff(count, first, longest, 0.999) <= longest


dates = st.builds(
    "Mon, {} Feb {} {}:00:00 {:+}".format, st.integers(0, 99), st.integers(0), st.integers(0, 99), st.integers()
)


@given(st.text("0123456789.-+eE naif,:") | dates)
def test_any_retry_after_gives_a_usable_wait_or_none(header):
    wait = parse_retry_after(header, 1.7e9)
    assert wait is None or 0 <= wait < math.inf


@given(st.lists(st.integers(0, 3), max_size=200), st.floats(0, 1), st.integers(1, 10))
def test_retries_never_exceed_the_reserve_and_what_calls_earned(wanted, ratio, reserve):
    budget, granted = RetryBudget(ratio, reserve), 0
    for calls, retries in enumerate(wanted, 1):
        budget.earn("origin")
        granted += sum(budget.spend("origin") for _ in range(retries))
        assert granted <= reserve + ratio * calls + 1e-6


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(["fail", "fail", "succeed", "abandon"]), st.integers(0, 3), st.floats(0, 6))))
def test_a_breaker_has_one_probe_at_most_and_always_recovers(steps):
    breaker, key, now, running = CircuitBreaker(failures=2), ("origin", "operation"), 0.0, []
    opened_at = None
    for ending, arrivals, pause in steps:
        now += pause
        admitted = [ticket for _ in range(arrivals) if isinstance(ticket := breaker.admit(key, now), Ticket)]
        running += admitted
        assert sum(ticket.is_probe for ticket in running) <= 1
        if opened_at is None:
            assert len(admitted) == arrivals
        else:
            assert all(ticket.is_probe and now >= opened_at + 5 for ticket in admitted)
        if running:
            ticket = running.pop(arrivals % len(running))
            state = breaker.fail(ticket, OSError(), now) if ending == "fail" else getattr(breaker, ending)(ticket)
            assert state is None or opened_at is None or ticket.is_probe
            opened_at = {"open": now, "closed": None, None: opened_at}[state]
    for ticket in running:
        breaker.abandon(ticket)
    assert isinstance(breaker.admit(key, now + 30), Ticket)
