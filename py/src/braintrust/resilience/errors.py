"""The errors of a call that got no complete answer. `braintrust.api.errors` adds those of the REST client."""

from typing import Any

from .failures import AttemptError, FailureKind
from .retry import Failure, Stop

_BODY_SHOWN = 1000
#: The reasons to stop that mean a retry was wanted, and what an error says of each.
EXHAUSTED = {
    Stop.ATTEMPTS: "",
    Stop.DEADLINE: "The deadline left no time for another attempt",
    Stop.RETRY_AFTER: "The server asks for a longer wait than the deadline leaves",
    Stop.BUDGET: "The retry budget for this server is spent, because many calls to it are failing",
}
MAY_HAVE_RUN = "The request was not sent again, because it may have taken effect: check before you repeat it"


class BraintrustAPIError(Exception):
    """Base of the client's errors."""

    #: The failure is of a kind that passes, such as an outage or a rate limit.
    transient: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        # The default calls the class with `args`, which keyword-only constructors refuse.
        return _restore, (type(self), self.args), self.__dict__

    def as_dict(self) -> dict[str, Any]:
        """The error as JSON-ready data: its type, message and attributes."""
        return {"type": type(self).__name__, "message": str(self), **self.__dict__}


def _restore(cls: type[BraintrustAPIError], args: tuple[Any, ...]) -> BraintrustAPIError:
    error = cls.__new__(cls)
    error.args = args
    return error


class BraintrustTransportError(BraintrustAPIError):
    """No complete answer came. `request_sent` is false only when the request provably never left."""

    def __init__(
        self,
        *,
        method: str,
        url: str,
        attempts: int,
        retryable: bool,
        transient: bool = False,
        request_sent: bool = True,
        reason: str = "no response",
        note: str = "",
        kind: FailureKind | None = None,
    ) -> None:
        self.kind = kind
        self.method = method
        self.url = url
        self.attempts = attempts
        self.retryable = retryable
        self.transient = transient or retryable
        self.request_sent = request_sent
        super().__init__(error_message(f"{method} {url} failed ({count_attempts(attempts)}): {reason}", note))


class BraintrustTransportRetryExhaustedError(BraintrustTransportError):
    """Connection failures or timeouts outlasted the retries."""


class BraintrustCircuitOpenError(BraintrustTransportError):
    """The call was not sent, because the operation has been failing. The cause is the last real failure."""


class BraintrustResponseTooLargeError(BraintrustTransportError):
    """The response is larger than `ClientConfig.max_response_bytes` after decompression."""


def transport_error(
    method: str, url: str, last: AttemptError, failure: Failure, attempts: int, stop: Stop
) -> BraintrustTransportError:
    """The caller's error for a call whose `last` attempt got no complete response."""
    error_type = BraintrustTransportRetryExhaustedError if stop in EXHAUSTED else BraintrustTransportError
    note = MAY_HAVE_RUN if stop is Stop.UNSAFE else EXHAUSTED.get(stop, "")
    return (BraintrustResponseTooLargeError if last.kind is FailureKind.TOO_LARGE else error_type)(
        method=method,
        url=url,
        attempts=attempts,
        retryable=stop not in (Stop.PERMANENT, Stop.UNSAFE),
        transient=failure.transient,
        request_sent=failure.sent,
        reason=str(last),
        note=". ".join(filter(None, (note, last.advice))),
        kind=last.kind,
    )


def unsent_error(
    error_type: type[BraintrustTransportError], method: str, url: str, reason: str, retryable: bool = True, **more: Any
) -> BraintrustTransportError:
    """The caller's error for a call that made no attempt."""
    return error_type(
        method=method, url=url, attempts=0, retryable=retryable, request_sent=False, reason=reason, **more
    )


def count_attempts(count: int) -> str:
    return "1 attempt" if count == 1 else f"{count} attempts"


def error_message(head: str, note: str, body: str = "") -> str:
    message = f"{head}. {note}." if note else f"{head}."
    if len(body) > _BODY_SHOWN:
        body = f"{body[:_BODY_SHOWN]}... ({len(body)} characters)"
    return f"{message} The server said: {body.strip()}" if body.strip() else message
