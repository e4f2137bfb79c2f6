"""Errors of the REST client.

BraintrustAPIError
├── BraintrustHTTPError                     the server answered with a failing status
│   ├── BraintrustRetryExhaustedError       ... and no retry was left
│   └── BraintrustLoginError                ... and refused the key at login
├── BraintrustTransportError                no complete answer came
│   ├── BraintrustTransportRetryExhaustedError
│   ├── BraintrustCircuitOpenError          not sent: the operation has been failing
│   └── BraintrustResponseTooLargeError
├── BraintrustJSONDecodeError               a success whose body is not what the API sends
├── BraintrustOrganizationError             the key does not belong to the organization
└── BraintrustPaginationError               the pages cannot be followed to their end (in `pagination`)
"""

from collections.abc import Mapping

from braintrust.resilience.errors import (
    BraintrustAPIError as BraintrustAPIError,
    BraintrustCircuitOpenError as BraintrustCircuitOpenError,
    BraintrustResponseTooLargeError as BraintrustResponseTooLargeError,
    BraintrustTransportError as BraintrustTransportError,
    BraintrustTransportRetryExhaustedError as BraintrustTransportRetryExhaustedError,
    count_attempts,
    error_message,
)

REQUEST_ID_HEADERS = ("x-bt-internal-trace-id", "x-vercel-id", "x-request-id", "request-id")
KEPT_HEADERS = ("content-type", "retry-after", *REQUEST_ID_HEADERS)


class AugmentedHTTPError(Exception):
    """Base of every error that stands for an HTTP status."""


class BraintrustHTTPError(BraintrustAPIError, AugmentedHTTPError):
    """The server answered with a failing status. `retryable` says that sending again is safe and may help."""

    def __init__(
        self,
        *,
        method: str,
        url: str,
        status_code: int,
        response_body: str,
        response_headers: Mapping[str, str],
        attempts: int,
        retryable: bool,
        transient: bool = False,
        retry_after: float | None = None,
        note: str = "",
    ) -> None:
        self.method = method
        self.url = url
        self.status_code = status_code
        self.response_body = response_body
        self.response_headers = dict(response_headers)
        self.request_id_header = next((name for name in REQUEST_ID_HEADERS if name in response_headers), None)
        self.request_id = response_headers.get(self.request_id_header or "")
        self.attempts = attempts
        self.retryable = retryable
        self.transient = transient or retryable
        self.retry_after = retry_after
        self.retry_after_header = response_headers.get("retry-after")
        details = count_attempts(attempts)
        if self.request_id:
            details += f", request id {self.request_id}"
        if self.retry_after_header:
            details += f", Retry-After {self.retry_after_header}"
        super().__init__(
            error_message(f"{method} {url} failed with HTTP {status_code} ({details})", note, response_body)
        )


class BraintrustRetryExhaustedError(BraintrustHTTPError):
    """A status that is retried kept coming, or the wait that it asked for did not fit the deadline."""


class BraintrustLoginError(BraintrustHTTPError, ValueError):
    """Login refused the API key."""


class BraintrustJSONDecodeError(BraintrustAPIError):
    """The status says success, but the body is not the JSON that the API sends."""

    def __init__(
        self,
        *,
        method: str,
        url: str,
        status_code: int,
        response_body: str,
        response_headers: Mapping[str, str],
        attempts: int,
        expected: str = "JSON",
    ) -> None:
        self.method = method
        self.url = url
        self.status_code = status_code
        self.response_body = response_body
        self.response_headers = dict(response_headers)
        self.attempts = attempts
        note = "Check the URL, and whether a proxy or sign-in page answers in the service's place"
        super().__init__(
            error_message(f"{method} {url} gave HTTP {status_code} but not {expected}", note, response_body)
        )


class BraintrustOrganizationError(BraintrustAPIError, ValueError):
    """Login found no usable organization for the key."""


def is_outage(error: BaseException) -> bool:
    """Whether `error` may pass with time. Gateways have 5xx statuses and pages of their own, which are not retried."""
    if isinstance(error, BraintrustHTTPError) and error.status_code >= 500:
        return error.status_code != 501
    return getattr(error, "transient", False) or isinstance(error, BraintrustJSONDecodeError | TimeoutError)


def may_have_run(error: BaseException) -> bool:
    """Whether the server may have done the work of the call that raised `error`."""
    if isinstance(error, BraintrustTransportError):
        return error.request_sent
    return not (isinstance(error, BraintrustHTTPError) and 400 <= error.status_code < 500)
