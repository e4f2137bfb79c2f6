"""What both wires share: the limits of one exchange, and how its failures are classified."""

import contextvars
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Protocol, TypeVar

from urllib3 import exceptions

from .._messages import Response

T = TypeVar("T")
READ_SIZE = 1 << 20


@dataclass(slots=True)
class Exchange:
    method: str
    origin: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    body: bytes | None = field(repr=False)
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

    def patience(self, longest: float) -> float:
        """How long the next blocking step may take. Raises TimeoutError once the deadline has passed."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        return left if left < longest else longest


class Wire(Protocol):
    def send(self, exchange: Exchange) -> Response:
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


#: What the HTTP libraries raise. `requests` errors are OSErrors, and a bad URL or header is a ValueError.
LIBRARY_ERRORS = (exceptions.HTTPError, HTTPException, OSError, ValueError)
_UNREACHABLE = "Check the network, the proxy settings, and the URL (BRAINTRUST_APP_URL, BRAINTRUST_API_URL)"
_CUT_TLS = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError)


def classify(error: BaseException, sent: bool) -> WireError:
    """Both libraries wrap the real cause in several layers, so the whole chain is read."""
    chain = list(causes(error))
    detail = str(chain[-1]) or type(chain[-1]).__name__

    def has(*kinds: type[BaseException]) -> bool:
        return any(isinstance(link, kinds) for link in chain)

    if has(exceptions.DecodeError):
        return WireError(f"the response could not be decompressed ({detail})", sent=sent)
    if has(ssl.SSLError, exceptions.SSLError) and not has(*_CUT_TLS, ConnectionError, TimeoutError):
        advice = "For a private certificate authority, set REQUESTS_CA_BUNDLE or ClientConfig.verify"
        return WireError(f"TLS failed ({detail})", sent=sent, advice=advice)
    # A body cut inside a chunk header is a ValueError too, but under a ProtocolError.
    if has(ValueError, exceptions.InvalidHeader) and not has(exceptions.ProtocolError, exceptions.ProxyError):
        return WireError(f"a URL or header is not valid ({type(error).__name__})", sent=sent)
    if not sent:
        return WireError(f"could not connect ({detail})", transient=True, sent=False, advice=_UNREACHABLE)
    if has(TimeoutError, exceptions.ReadTimeoutError):
        return WireError("timed out", transient=True)
    return WireError(f"the connection broke ({detail})", transient=True)


def causes(error: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        wrapped = (getattr(link, "reason", None), link.__cause__, *link.args)
        link = next((inner for inner in wrapped if isinstance(inner, BaseException)), None)


def join_within(chunks: Iterable[bytes], limit: int) -> bytes:
    parts = []
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > limit:
            raise TooLargeError(limit)
        parts.append(chunk)
    return b"".join(parts)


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

    try:
        threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    except RuntimeError:  # No thread can start while the interpreter exits.
        return work()
    try:
        finished.wait(min(seconds, threading.TIMEOUT_MAX))
    finally:
        abandoned = claim.acquire(blocking=False)
    if abandoned:
        raise TimeoutError("timed out")
    if errors:
        raise errors.pop()
    return results[0]
