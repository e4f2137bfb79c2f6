"""A value that takes network calls to find, and is found once however many threads ask."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from braintrust._runtime.process import ForkSafeLock
from braintrust.api.errors import BraintrustTransportError
from braintrust.api.options import time_left

T = TypeVar("T")


class Once(Generic[T]):
    """A failure is not remembered: the next caller tries again."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._lock = ForkSafeLock()
        self.value: T | None = None

    def get(self, find: Callable[[], T]) -> T:
        if self.value is None:
            with self._turn():
                if self.value is None:
                    self.value = find()
        return self.value

    @contextmanager
    def _turn(self) -> Iterator[None]:
        # Waiting for another thread's call counts against this caller's deadline too.
        if not self._lock.acquire(time_left()):
            reason = "the deadline passed while another thread was making this call"
            raise BraintrustTransportError(
                method="Waiting for", url=self._what, attempts=0, retryable=True, request_sent=False, reason=reason
            )
        try:
            yield
        finally:
            self._lock.release()
