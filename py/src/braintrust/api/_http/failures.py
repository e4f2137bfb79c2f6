"""Turns a failed attempt into the caller's error."""

from braintrust.api import errors
from braintrust.resilience.errors import EXHAUSTED, MAY_HAVE_RUN, transport_error
from braintrust.resilience.failures import AttemptError, FailureKind, causes
from braintrust.resilience.retry import Failure, Stop

from .messages import Request, Response

_STATUS_ADVICE = {401: "Check the API key (BRAINTRUST_API_KEY): the server does not accept it"}
_UNREACHABLE = "Check the network, the proxy settings, and the URL (BRAINTRUST_APP_URL, BRAINTRUST_API_URL)"


def to_error(
    request: Request, outcome: Response | AttemptError, failure: Failure, attempts: int, stop: Stop
) -> errors.BraintrustHTTPError | errors.BraintrustTransportError:
    if isinstance(outcome, Response):
        note = EXHAUSTED.get(stop, "")
        if stop is Stop.UNSAFE and outcome.status >= 500:
            note = MAY_HAVE_RUN
        elif outcome.status < 400:
            note = "This redirect is not safe to follow. Use the service's final URL"
        elif request.api_key:
            note = _STATUS_ADVICE.get(outcome.status, note)
        return (errors.BraintrustRetryExhaustedError if stop in EXHAUSTED else errors.BraintrustHTTPError)(
            **outcome.error_fields(),
            retryable=stop not in (Stop.PERMANENT, Stop.UNSAFE),
            transient=failure.transient,
            retry_after=failure.retry_after,
            note=note,
        )
    outcome.args = (request.redact(str(outcome)),)
    if outcome.transient and outcome.kind in (FailureKind.DNS, FailureKind.CONNECT, FailureKind.CONNECT_TIMEOUT):
        outcome.advice = _UNREACHABLE
    error = transport_error(request.operation.method, request.shown_url, outcome, failure, attempts, stop)
    quotes_key = any(request.redact(text := f"{link} {link!r}") != text for link in causes(outcome.__cause__))
    error.__cause__ = None if quotes_key else outcome.__cause__
    return error


def stream_error(request: Request, broken: AttemptError, attempts: int) -> errors.BraintrustAPIError:
    return to_error(request, broken, Failure(broken.transient, True), attempts, Stop.UNSAFE)
