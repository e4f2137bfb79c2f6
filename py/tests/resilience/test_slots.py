"""The limit on requests in flight, under contention."""

import time

import pytest

from braintrust._runtime.threads import in_background
from braintrust.resilience.failures import AttemptError
from braintrust.resilience.slots import Slots


def test_slots_that_are_freed_together_each_go_to_a_waiter():
    slots = Slots(4)
    held = [slots.acquire("origin", 1) for _ in range(4)]
    waiters = [in_background(lambda: slots.acquire("origin", 60)) for _ in range(4)]
    time.sleep(0.05)
    assert not any(waiter.done() for waiter in waiters)
    for free in held:
        free()
    assert all(waiter.result(10) for waiter in waiters)
    with pytest.raises(AttemptError):
        slots.acquire("origin", 0)
