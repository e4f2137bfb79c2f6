"""The optional limit on requests in flight to one origin."""

import itertools
import time
from collections.abc import Callable
from typing import Any

from braintrust._runtime.process import reset_after_fork
from braintrust._runtime.wakeup import Wakeup

from .failures import AttemptError, FailureKind
from .limits import LONGEST_WAIT


class _Semaphore:
    """The collector may free a dropped stream's slot at any moment, which could deadlock a `threading.Semaphore`."""

    def __init__(self, limit: int) -> None:
        self._unused = itertools.repeat(True, limit)
        self._freed: list[bool] = []
        self._wakeup = Wakeup()

    def acquire(self, seconds: float) -> bool:
        until = time.monotonic() + seconds
        while not self._take():
            if not self._wakeup.wait(until - time.monotonic()):
                return False
        if self._freed:
            self._wakeup.set()  # Several releases may have woken only one waiter.
        return True

    def release(self) -> None:
        self._freed.append(True)
        self._wakeup.set()

    def _take(self) -> bool:
        try:
            return self._freed.pop()
        except IndexError:
            return next(self._unused, False)


class Slots:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._by_origin: dict[str, Any] = {}
        reset_after_fork(self)

    def reset(self) -> None:
        self._by_origin = {}

    def _after_fork(self) -> None:
        self.reset()

    def acquire(self, origin: str, seconds: float) -> Any:
        """Wait for a slot, and return the function that frees it."""
        semaphore = self._semaphore(origin, _Semaphore)
        if not semaphore.acquire(min(max(seconds, 0), LONGEST_WAIT)):
            raise self._busy()
        return semaphore.release

    def _semaphore(self, origin: str, make: Callable[[int], object]) -> Any:
        return self._by_origin.get(origin) or self._by_origin.setdefault(origin, make(self._limit))

    def _busy(self) -> AttemptError:
        reason = f"all {self._limit} request slots (ClientConfig.max_concurrency) stayed busy until the deadline"
        return AttemptError(FailureKind.POOL_TIMEOUT, reason, transient=True, sent=False)
