"""The collector ends a dropped stream's call on whichever thread it interrupts, even inside the engine."""

import sys
from functools import partial

import pytest

from braintrust.resilience.breaker import CircuitBreaker
from braintrust.resilience.failures import AttemptError
from braintrust.resilience.slots import Slots

pytestmark = pytest.mark.timeout(10)


def interrupted(work, finalizer, at):
    """Run `finalizer` at that call or return within `work`. Returns whether there were so many."""
    events = iter(range(1000))
    sys.setprofile(lambda *_: next(events) == at and finalizer())
    try:
        work()
    finally:
        sys.setprofile(None)
    return next(events) > at


def test_a_slot_is_freed_while_another_is_taken():
    for at in range(1000):
        slots = Slots(2)
        if not interrupted(partial(slots.acquire, "origin", 0), slots.acquire("origin", 0), at):
            break
        slots.acquire("origin", 0)
        with pytest.raises(AttemptError, match="all 2 request slots"):
            slots.acquire("origin", 0)
    assert at > 5


def test_the_breaker_hears_of_one_call_while_it_hears_of_another():
    for at in range(1000):
        breaker, key, error = CircuitBreaker(failures=3), ("origin", "operation"), OSError()
        first, stream, last = (breaker.admit(key, 0) for _ in range(3))
        breaker.fail(first, error, 0)
        if not interrupted(partial(breaker.fail, last, error, 0), partial(breaker.succeed, stream), at):
            break
        assert breaker.fail(breaker.admit(key, 0), error, 0) is None
    assert at > 5
