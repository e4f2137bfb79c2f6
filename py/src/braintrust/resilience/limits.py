"""The time limits of one attempt, and a way to keep them around a step that has no timeout of its own."""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from braintrust._runtime.threads import in_context, start_thread

T = TypeVar("T")
#: Sockets and locks refuse much longer timeouts, which people write to mean "never".
LONGEST_WAIT = 2e6


@dataclass(slots=True, eq=False, repr=False)
class Limits:
    #: A reading of `time.monotonic()`, or infinity.
    deadline: float
    connect_timeout: float
    idle_timeout: float
    #: A pooled connection that has been idle for longer is replaced.
    max_idle_age: float
    #: Cleared only by an adapter that can prove that the request never left.
    sent: bool

    def time_left(self) -> float:
        return self.deadline - time.monotonic()

    def patience(self, longest: float = LONGEST_WAIT) -> float:
        """How long the next blocking step may take. Raises TimeoutError once the deadline has passed."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        # This runs for every read and write, and `min` takes several times as long.
        seconds = left if left < longest else longest
        return seconds if seconds < LONGEST_WAIT else LONGEST_WAIT


#: The library picks the connection, so an attempt's limits reach it through the context.
current_limits: ContextVar[Limits] = ContextVar("braintrust_limits")


def run_within(seconds: float, work: Callable[[], T], discard: Callable[[T], None]) -> T:
    """Run a step that no socket timeout bounds. A result that comes after the TimeoutError goes to `discard`."""
    results: list[T] = []
    errors: list[BaseException] = []
    finished = threading.Event()
    # Whoever takes this first decides: the worker hands its result over, or the caller gives up on it.
    claim = threading.Lock()

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        if not claim.acquire(blocking=False) and results:
            discard(results[0])
        finished.set()

    if start_thread(in_context(run), "http") is None:
        return work()
    try:
        finished.wait(seconds)
    finally:
        abandoned = claim.acquire(blocking=False)
    if abandoned:
        raise TimeoutError("timed out")
    if errors:
        raise errors.pop()
    return results[0]
