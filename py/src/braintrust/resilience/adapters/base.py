"""The part of a native client's call that is the same for every library."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from braintrust.resilience.call import Call
from braintrust.resilience.drivers import Flow
from braintrust.resilience.engine import Engine
from braintrust.resilience.errors import BraintrustAPIError, BraintrustTransportError, transport_error, unsent_error
from braintrust.resilience.failures import AttemptError, FailureKind
from braintrust.resilience.limits import Limits
from braintrust.resilience.options import current_options
from braintrust.resilience.policies import RetryMode, RetryPolicy
from braintrust.resilience.redirects import REDIRECT_STATUSES, is_downgrade, too_many_redirects
from braintrust.resilience.retry import Failure, Stop
from braintrust.resilience.urls import origin_of, redacted_url, request_origin

from .library_errors import in_family

if TYPE_CHECKING:
    from braintrust.resilience.observers import CallInfo

IN_MEMORY = (type(None), bytes, str, bytearray, memoryview)
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# A model's client passes the same long timeout with every call, and building a policy is slow.
_with_timeout = lru_cache(maxsize=32)(RetryPolicy.with_timeout)


@dataclass(slots=True, repr=False)
class Reply:
    status: int
    headers: Mapping[str, str]
    #: The library's own object.
    response: Any
    #: The body has not been read.
    is_open: bool = False
    #: What one of the caller's hooks raised for the status. It is raised again if this reply is the last.
    error: BaseException | None = None


class ErrorTypes(NamedTuple):
    """The library's classes for the failures that the engine reports."""

    family: type[BaseException]
    connection: type[BaseException]
    connect_timeout: type[BaseException]
    read_timeout: type[BaseException]
    redirects: type[BaseException]
    #: What the library wraps every failure in.
    wrappers: tuple[type[BaseException], ...] = ()


class NativeCall(Call[Reply]):
    """An adapter subclasses this. In an async adapter, `_send` and `_close` are coroutines."""

    _errors: ErrorTypes
    _limits: Limits
    #: The caller reads the body, so it is bounded by silence and by the caller's own deadline only.
    _stream = False
    _follows = True
    #: Redirects followed in this attempt, and whether one of them went to another origin.
    _hops = 0
    _left_origin = False
    #: Where the last of those redirects led.
    _hop_origin = ""

    def __init__(
        self,
        engine: Engine,
        method: str,
        url: str,
        origin: str,
        rewind: Callable[[], object] | None,
        timeouts: tuple[float | None, float | None],
    ) -> None:
        """`rewind` readies the body for sending again, if that can be done. `timeouts` are the caller's own."""
        options = current_options.get()
        mode = RetryMode.NONE
        if method in _SAFE_METHODS:
            mode = RetryMode.SAFE_READ
        elif options.idempotent or method in engine.config.idempotent_methods:
            mode = RetryMode.IDEMPOTENT_WRITE
        policy = engine.policies[mode]
        self._connect_timeout, self._read_timeout = timeouts
        if self._read_timeout and self._read_timeout > policy.timeout and engine.chosen_policies[mode] is None:
            # A default must not cut short a call whose caller expects it to be slow, such as a model's.
            policy = _with_timeout(policy, self._read_timeout)
        self._url, self._rewind = url, rewind
        super().__init__(
            engine, options, options.route or method, method, origin, mode if rewind else RetryMode.NONE, policy
        )

    def _start(self, headers: dict[str, str]) -> None:
        """Ready the caller's request for an attempt, with those of `headers` that it does not set itself."""
        raise NotImplementedError

    def _send(self) -> Any:
        """Send the request within `_limits` and return a Reply, with its body read unless `_stream` is set."""
        raise NotImplementedError

    def _redirect(self, reply: Reply) -> bool:
        """Make the request that a redirect asks for the next to send, unless there is none or `_may_follow` refuses."""
        raise NotImplementedError

    def _close(self, reply: Reply) -> Any:
        return reply.response.close()

    def _watch(self, reply: Reply) -> None:
        """Arrange for `end_stream` to be called when an open body ends, fails, is closed or is dropped."""
        raise NotImplementedError

    def _decorate(self, error: Any) -> None:
        """Set the attributes that users expect of the library's errors."""

    def _exchange(self) -> Flow[Reply]:
        limits = self._limits = Limits(*self._attempt_limits(), True)
        if self._connect_timeout is not None:
            limits.connect_timeout = self._connect_timeout
        if self._read_timeout is not None:
            limits.idle_timeout = min(limits.idle_timeout, self._read_timeout)
        if self._attempts > 1:
            self._hops, self._left_origin = 0, False
            if self._rewind:
                self._rewind()
        self._start(self._attempt_headers(limits.deadline, allow_authorization=True))
        while True:
            try:
                reply: Reply = yield self._send
            except AttemptError as error:
                error.sent |= self._hops > 0  # The first request arrived, whatever became of this one.
                raise
            if reply.status not in REDIRECT_STATUSES or not self._follows or reply.error:
                return reply
            try:
                if not self._redirect(reply):
                    return reply
            except AttemptError:
                yield from self._discard(reply)
                raise
            yield from self._discard(reply)

    def _may_follow(self, url: str, keeps_body: bool) -> bool:
        """Count a redirect to `url`, and note whether it leaves the origin."""
        origin = origin_for(url)
        if origin is None or (keeps_body and self._rewind is None):
            return False
        if is_downgrade(self._hop_origin if self._hops else self._origin, origin):
            advice = f"To use {origin} without TLS, call it directly"
            raise AttemptError(FailureKind.PROTOCOL, "refused a redirect from HTTPS to HTTP", advice=advice)
        limit = self._engine.config.max_redirects
        if self._hops >= limit:
            raise too_many_redirects(limit)
        self._hops, self._hop_origin = self._hops + 1, origin
        self._redirects += 1
        self._left_origin |= origin != self._origin
        return True

    def _discard(self, reply: Reply) -> Flow[None]:
        if reply.is_open:
            yield partial(self._close, reply)

    def _accept(self, reply: Reply) -> Reply:
        if not reply.is_open:
            self._finish()
        elif self._ticket is not None and self._ticket.is_probe:
            self._tell_breaker(None)  # Other calls must not be refused for as long as a stream lasts.
        return self._hand_over(reply)

    def _give_up(self, outcome: Reply | AttemptError, failure: Failure, stop: Stop) -> Reply:
        if isinstance(outcome, Reply):
            self._finish(BraintrustAPIError(f"{self._method} {redacted_url(self._url)} gave HTTP {outcome.status}"))
            return self._hand_over(outcome)
        error = self._error(outcome, failure, stop)
        self._finish(error)
        raise error from error.__cause__

    def _hand_over(self, reply: Reply) -> Reply:
        if reply.error is not None:
            raise reply.error
        if reply.is_open:
            self._attempt_deadline = self._limits.deadline
            self._limits.deadline = time.monotonic() + self._caller_deadline - self._engine.clock()
            self._watch(reply)
        return reply

    def end_stream(self) -> None:
        self._finish()

    def fail_stream(self, broken: AttemptError, cause: BaseException | None) -> BaseException:
        """End the call with a body that broke in the caller's hands, and return the error for it."""
        broken.__cause__ = cause
        if self._limits.time_left() <= 0:
            broken.kind = FailureKind.DEADLINE
        stop = Stop.UNSAFE if self._mode is RetryMode.NONE else Stop.DISABLED
        error = self._error(broken, self._note_failure(broken), stop)
        self._finish(error)
        return error

    def _error(self, last: AttemptError, failure: Failure, stop: Stop) -> BaseException:
        plain = transport_error(self._method, redacted_url(self._url), last, failure, self._attempts, stop)
        return self._in_family(plain, last.__cause__)

    def _unsent(self, error_type: type[BraintrustTransportError], reason: str, **fields: Any) -> BaseException:
        return self._in_family(unsent_error(error_type, self._method, redacted_url(self._url), reason, **fields), None)

    def _in_family(self, plain: BraintrustTransportError, cause: BaseException | None) -> BaseException:
        errors, kind = self._errors, plain.kind
        original = cause if isinstance(cause, errors.family) else None
        general = errors.family if original else errors.connection
        if kind is FailureKind.TOO_MANY_REDIRECTS:
            general = errors.redirects
        elif kind in (FailureKind.CONNECT_TIMEOUT, FailureKind.POOL_TIMEOUT):
            general = errors.connect_timeout
        elif kind in (FailureKind.READ_TIMEOUT, FailureKind.WRITE_TIMEOUT, FailureKind.DEADLINE):
            general = errors.read_timeout
        error = in_family(plain, (type(original) if original else general, general, *errors.wrappers), original)
        error.__cause__ = cause
        self._decorate(error)
        return error

    def _describe(self) -> "CallInfo":
        from braintrust.resilience.observers import CallInfo

        service, route = self._engine.config.service or "", self._options.route
        return CallInfo(self._operation, self._method, self._origin, service, route, redacted_url(self._url))


def origin_for(url: str) -> str | None:
    """None for what is no HTTP URL. Such a request is left to the library, which knows how to refuse it."""
    try:
        return request_origin(url) or origin_of(redacted_url(url))
    except ValueError:
        return None


def absolute_url(engine: Engine, url: Any) -> Any:
    base = engine.config.base_url
    if base is None or "://" in str(url).partition("?")[0][:10]:
        return url
    return f"{base}/{str(url).lstrip('/')}"


def unless_set(headers: dict[str, str], request: Mapping[str, str], client: Mapping[str, str]) -> dict[str, str]:
    """Those of `headers` that the request lacks, or has only from the client's defaults."""
    return {name: value for name, value in headers.items() if request.get(name) in (None, client.get(name))}


def nothing_to_rewind() -> None:
    """For a body that is held in memory."""


def rewinder(body: Any) -> Callable[[], object] | None:
    """What readies a body of bytes, text or a file for sending again. None for one that can be read only once."""
    if isinstance(body, IN_MEMORY):
        return nothing_to_rewind
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if body.seekable():
            return partial(body.seek, body.tell())
    return None
