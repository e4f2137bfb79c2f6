"""Turns a failed attempt into the facts that the retry decision needs, and into the caller's error."""

import time
import weakref
from collections.abc import Callable, Iterator

from braintrust.api import errors
from braintrust.api.policies import RetryPolicy

from .messages import Request, Response, Stream
from .retry import Failure, Stop, parse_retry_after
from .wire.classify import causes
from .wire.exchange import TooLargeError, WireError

_EXHAUSTED = {
    Stop.ATTEMPTS: "",
    Stop.DEADLINE: "The deadline left no time for another attempt",
    Stop.RETRY_AFTER: "The server asks for a longer wait than the deadline leaves",
    Stop.BUDGET: "The retry budget for this server is spent, because many calls to it are failing",
}
_STATUS_ADVICE = {401: "Check the API key (BRAINTRUST_API_KEY): the server does not accept it"}
_MAY_HAVE_RUN = "The request was not sent again, because it may have taken effect: check before you repeat it"


def describe(request: Request, outcome: Response | WireError, policy: RetryPolicy) -> Failure:
    if isinstance(outcome, WireError):
        return Failure(outcome.transient, outcome.sent)
    operation = request.operation
    statuses = policy.retryable_statuses if operation.retryable_statuses is None else operation.retryable_statuses
    transient = outcome.status in statuses and not (operation.runs_user_code and outcome.status == 500)
    return Failure(transient, True, parse_retry_after(outcome.headers.get("retry-after"), time.time()))


def to_error(
    request: Request, outcome: Response | WireError, failure: Failure, attempts: int, stop: Stop
) -> errors.BraintrustHTTPError | errors.BraintrustTransportError:
    exhausted = stop in _EXHAUSTED
    retryable = stop not in (Stop.PERMANENT, Stop.UNSAFE)
    note = _EXHAUSTED.get(stop, "")
    if isinstance(outcome, Response):
        if stop is Stop.UNSAFE and outcome.status >= 500:
            note = _MAY_HAVE_RUN
        elif outcome.status < 400:
            note = "This redirect is not safe to follow. Use the service's final URL"
        elif request.api_key:
            note = _STATUS_ADVICE.get(outcome.status, note)
        return (errors.BraintrustRetryExhaustedError if exhausted else errors.BraintrustHTTPError)(
            **outcome.error_fields(),
            retryable=retryable,
            transient=failure.transient,
            retry_after=failure.retry_after,
            note=note,
        )
    kind = errors.BraintrustTransportRetryExhaustedError if exhausted else errors.BraintrustTransportError
    error = (errors.BraintrustResponseTooLargeError if isinstance(outcome, TooLargeError) else kind)(
        method=request.operation.method,
        url=request.shown_url,
        attempts=attempts,
        retryable=retryable,
        transient=failure.transient,
        request_sent=failure.sent,
        reason=request.redact(str(outcome)),
        note=". ".join(filter(None, (_MAY_HAVE_RUN if stop is Stop.UNSAFE else note, outcome.advice))),
    )
    quotes_key = any(request.redact(text := str(link)) != text for link in causes(outcome.__cause__))
    error.__cause__ = None if quotes_key else outcome.__cause__
    return error


def guard_stream(request: Request, stream: Stream, attempts: int) -> Stream:
    """The stream with the client's own errors, closed when it ends, fails or is dropped."""

    def chunks(source: Iterator[bytes], close: Callable[[], None]) -> Iterator[bytes]:
        try:
            yield from source
        except WireError as broken:
            error = to_error(request, broken, Failure(broken.transient, True), attempts, Stop.UNSAFE)
            raise error from error.__cause__
        finally:
            close()

    guarded = chunks(*stream)
    weakref.finalize(guarded, stream.close).atexit = False
    return Stream(guarded, stream.close)
