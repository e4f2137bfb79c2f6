"""The optional limit on requests in flight to one origin."""

import contextlib
import itertools
import queue
from collections.abc import Callable
from typing import Any

from braintrust._runtime.process import reset_after_fork

from .failures import AttemptError, FailureKind
from .limits import LONGEST_WAIT


class _Semaphore:
    """The collector may free a dropped stream's slot at any moment, which could deadlock a `threading.Semaphore`."""

    def __init__(self, limit: int) -> None:
        self._unused = itertools.repeat(True, limit)
        self._freed: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def acquire(self, seconds: float) -> bool:
        try:
            return self._freed.get_nowait()
        except queue.Empty:
            with contextlib.suppress(queue.Empty):
                return next(self._unused, False) or self._freed.get(timeout=seconds)
        return False

    def release(self) -> None:
        self._freed.put(True)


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
