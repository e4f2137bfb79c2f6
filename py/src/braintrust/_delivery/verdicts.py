"""What a failed request means for the rows in it."""

from braintrust.api.errors import BraintrustHTTPError, BraintrustTransportError, is_outage

from .results import BraintrustDeliveryError, RegistrationError
from .tasks import Outcome, Verdict

SUCCESS = Outcome(Verdict.OK)
# These are about the key or the URL, not about what was sent.
_NOT_A_REFUSAL = (401, 404, 405, 407)
# The API host's errors have the first, and the web app's end in the others.
_SIGNATURES = ('"InternalTraceId"', "[timestamp=", "[request_id=")


def judge(error: BaseException, is_about_request: bool) -> Outcome:
    """A failed login is not about the request, and never refuses it."""
    verdict = _verdict(error)
    if not is_about_request and verdict is not Verdict.OUTAGE:
        verdict = Verdict.OUTAGE if verdict is Verdict.FAILED else Verdict.BLOCKED
    if isinstance(error, BraintrustHTTPError):
        return Outcome(verdict, error, error.retry_after or 0.0, was_answered=True)
    return Outcome(verdict, error)


def is_final(error: BraintrustHTTPError) -> bool:
    """Whether it is the service's last word about a route or an object, and no outage, proxy's page or wrong key."""
    return error.status_code != 401 and _verdict(error) not in (Verdict.OUTAGE, Verdict.FAILED)


def _verdict(error: BaseException) -> Verdict:
    if isinstance(error, RegistrationError | BraintrustDeliveryError):
        # The rows of an experiment's dataset are flushed first, and may have been refused.
        return Verdict.OUTAGE if error.transient else Verdict.REFUSED
    if not isinstance(error, BraintrustHTTPError):
        if isinstance(error, BraintrustTransportError) and is_outage(error) and not error.request_sent:
            return Verdict.OUTAGE
        is_unexpected = not isinstance(error, BraintrustTransportError | ValueError)
        return Verdict.FAILED if is_outage(error) or is_unexpected else Verdict.BLOCKED
    status = error.status_code
    if status in (408, 429, 503):
        return Verdict.OUTAGE
    if is_outage(error):
        return Verdict.FAILED
    if status == 403:
        # A proxy's or a firewall's page may be about everything, or about some text in a row.
        is_own = "x-bt-internal-trace-id" in error.response_headers
        return Verdict.FORBIDDEN if is_own or any(s in error.response_body for s in _SIGNATURES) else Verdict.FAILED
    if status in _NOT_A_REFUSAL or not 400 <= status < 500:
        return Verdict.BLOCKED
    return Verdict.TOO_LARGE if status == 413 else Verdict.REFUSED
