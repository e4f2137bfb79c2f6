"""Finds the kind of a failure in the socket's own error, which every library wraps in layers of its own."""

import socket
import ssl
import traceback

from .failures import TIMEOUTS, AttemptError, FailureKind, caused_by, causes
from .urls import hide_queries

_CUT = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError, ConnectionError, TimeoutError)
# OpenSSL's names for damage to one connection, as opposed to a fault in the setup.
_DAMAGED_TLS = ("BAD_RECORD_MAC", "RECORD_LAYER_FAILURE", "UNEXPECTED_EOF", "ALERT_INTERNAL_ERROR")
_TLS_ADVICE = "For a private certificate authority, set REQUESTS_CA_BUNDLE or ClientConfig.verify"


def classify(
    error: BaseException, hint: FailureKind | None = None, *, sent: bool = True, in_body: bool = False
) -> AttemptError:
    """`hint` is the kind that the library's own error type names. `in_body` says that the headers had come."""
    detail = _detail(error)
    is_timeout = hint in TIMEOUTS or caused_by(error, TimeoutError)
    is_tls = hint is FailureKind.TLS or caused_by(error, ssl.SSLError)
    if is_tls and not (is_timeout or caused_by(error, *_CUT) or any(name in detail for name in _DAMAGED_TLS)):
        return AttemptError(FailureKind.TLS, f"TLS failed ({detail})", sent=sent, advice=_TLS_ADVICE)
    if hint is FailureKind.INVALID_REQUEST:
        return AttemptError(hint, f"a URL, proxy URL or header is not valid ({type(error).__name__})", sent=sent)
    if not sent:
        kind = FailureKind.CONNECT_TIMEOUT if is_timeout else FailureKind.CONNECT
        if hint is FailureKind.DNS or caused_by(error, socket.gaierror):
            kind = FailureKind.DNS
        detail = "timed out" if is_timeout else detail
        return AttemptError(kind, f"could not connect ({detail})", transient=True, sent=False)
    if is_timeout:
        return AttemptError(
            hint if hint and hint in TIMEOUTS else FailureKind.READ_TIMEOUT, "timed out", transient=True
        )
    kind = FailureKind.CUT_BODY if in_body else hint if hint is FailureKind.PROTOCOL else FailureKind.RESET
    return AttemptError(kind, f"the connection broke ({detail})", transient=True)


def undecodable(error: BaseException) -> AttemptError:
    return AttemptError(FailureKind.PROTOCOL, f"the response could not be decompressed ({_detail(error)})")


def _detail(error: BaseException) -> str:
    chain = list(causes(error))
    for link in chain:
        # Their frames hold the request's headers, and pytest and error trackers print the variables of frames.
        traceback.clear_frames(link.__traceback__)
    return hide_queries(str(chain[-1])) or type(chain[-1]).__name__
