"""Wakes a waiting thread, also from a finalizer or a signal handler.

A `threading.Event` could deadlock there. A `queue.SimpleQueue` could not, but before Python 3.13 its `get` waits
without end if the timeout runs out at the wrong moment.
"""

import contextlib
import threading


class Wakeup:
    """Any number of calls to `set` end one wait."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        if self._lock.locked():
            with contextlib.suppress(RuntimeError):  # Another thread has set it meanwhile.
                self._lock.release()

    def wait(self, seconds: float) -> bool:
        return self._lock.acquire(timeout=max(seconds, 0))
