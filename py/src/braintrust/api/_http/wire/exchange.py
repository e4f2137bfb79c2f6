"""What both wires share: the limits of one exchange, and the errors that it ends in."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from braintrust._runtime.threads import in_context, start_thread
from braintrust.api._http.messages import Response

T = TypeVar("T")
#: Sockets and locks refuse much longer timeouts, which people write to mean "never".
LONGEST_WAIT = 2e6


@dataclass(slots=True)
class Exchange:
    """One request and its limits. The body travels beside it, because idle connections still refer to this."""

    method: str
    origin: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    #: A reading of `time.monotonic()`, or infinity.
    deadline: float
    connect_timeout: float
    idle_timeout: float
    #: A pooled connection that has been idle for longer is replaced.
    max_idle_age: float
    max_bytes: int
    stream: bool
    #: Cleared only by a wire that can prove that the request never left.
    sent: bool = True

    @property
    def has_key(self) -> bool:
        """Without the key, the target is not Braintrust and the URL's query may be a credential."""
        return "authorization" in self.headers

    def patience(self, longest: float = LONGEST_WAIT) -> float:
        """How long the next blocking step may take. Raises TimeoutError once the deadline has passed."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        return min(left, longest, LONGEST_WAIT)


class Wire(Protocol):
    def send(self, exchange: Exchange, body: bytes | None) -> Response:
        """Raises WireError, as does a streamed body."""

    def close(self) -> None: ...


class WireError(Exception):
    """No complete response came. `advice` says what the user can do about it."""

    def __init__(self, reason: str, *, transient: bool = False, sent: bool = True, advice: str = "") -> None:
        super().__init__(reason)
        self.transient = transient
        self.sent = sent
        self.advice = advice


class TooLargeError(WireError):
    def __init__(self, limit: int) -> None:
        advice = "Ask for a smaller page, or raise ClientConfig.max_response_bytes"
        super().__init__(f"the response is larger than {limit} bytes", advice=advice)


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
