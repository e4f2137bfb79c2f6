"""The thread that gives each driver its turns."""

import threading

from braintrust._delivery.loop import Loop


def test_a_wait_that_runs_out_as_it_begins_does_not_stop_the_turns():
    """It takes many rounds to meet the moment at which a `SimpleQueue` would wait without end."""
    turns, done = iter(range(50_000)), threading.Event()

    class Hurried(Loop):
        def step(self):
            turn = next(turns, None)
            if turn is None:
                done.set()
                return 0.1
            if turn % 2:
                self.wake(object())
            return 1e-9

    loop = Hurried(list)
    try:
        loop.wake(None)
        assert done.wait(60)
    finally:
        loop.stop()
