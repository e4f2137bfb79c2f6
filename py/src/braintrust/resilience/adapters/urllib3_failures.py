"""Reads what urllib3 raises, also from inside the errors of `requests`."""

import ssl
from http.client import HTTPException, IncompleteRead

from urllib3 import exceptions

from braintrust.resilience import classify as common
from braintrust.resilience.failures import AttemptError, FailureKind, caused_by, causes
from braintrust.resilience.network import TLSSetupError

#: `requests` errors are OSErrors, and a bad URL or header is a ValueError.
LIBRARY_ERRORS = (exceptions.HTTPError, HTTPException, OSError, ValueError)
_BEFORE_SENDING = (exceptions.ConnectTimeoutError, ssl.SSLCertVerificationError, TLSSetupError)


class WriteTimeoutError(TimeoutError):
    """urllib3 has no error of its own for this."""


def classify(error: BaseException, *, sent: bool = True, in_body: bool = False) -> AttemptError:
    if caused_by(error, exceptions.DecodeError):
        return common.undecodable(error)
    return common.classify(error, _hint(error), sent=sent, in_body=in_body or caused_by(error, IncompleteRead))


def came_before_sending(error: BaseException) -> bool:
    # urllib3's ProxyError is no proof: it also wraps a connection that was reset after the request.
    return caused_by(error, *_BEFORE_SENDING) or any(
        type(link) is OSError and str(link).startswith("Tunnel connection failed") for link in causes(error)
    )


def _hint(error: BaseException) -> FailureKind | None:
    if caused_by(error, exceptions.SSLError):
        return FailureKind.TLS
    if caused_by(error, WriteTimeoutError):
        return FailureKind.WRITE_TIMEOUT
    if caused_by(error, exceptions.NewConnectionError):  # It is a ConnectTimeoutError, although nothing timed out.
        return None
    if caused_by(error, exceptions.TimeoutError):
        return FailureKind.READ_TIMEOUT
    # A body cut inside a chunk header is a ValueError too, but under a ProtocolError.
    is_invalid = caused_by(error, ValueError, exceptions.InvalidHeader)
    if is_invalid and not caused_by(error, exceptions.ProtocolError, exceptions.ProxyError):
        return FailureKind.INVALID_REQUEST
    return FailureKind.PROTOCOL if caused_by(error, HTTPException) and not caused_by(error, ConnectionError) else None
