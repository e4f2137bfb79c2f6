"""Reads what the HTTP libraries raise, and decides whether another attempt could help."""

import ssl
import traceback
from collections.abc import Iterator
from http.client import HTTPException

from urllib3 import exceptions

from .exchange import WireError

#: `requests` errors are OSErrors, and a bad URL or header is a ValueError.
LIBRARY_ERRORS = (exceptions.HTTPError, HTTPException, OSError, ValueError)
_UNREACHABLE = "Check the network, the proxy settings, and the URL (BRAINTRUST_APP_URL, BRAINTRUST_API_URL)"
_CUT = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError, ConnectionError, TimeoutError)
# OpenSSL's names for damage to one connection, as opposed to a fault in the setup.
_DAMAGED_TLS = ("BAD_RECORD_MAC", "RECORD_LAYER_FAILURE", "UNEXPECTED_EOF", "ALERT_INTERNAL_ERROR")


def classify(error: BaseException, sent: bool) -> WireError:
    """Both libraries wrap the real cause in several layers, so the whole chain is read."""
    chain = list(causes(error))
    detail = str(chain[-1]) or type(chain[-1]).__name__
    for link in chain:
        # Their frames hold the request's headers, and pytest and error trackers print the variables of frames.
        traceback.clear_frames(link.__traceback__)

    def has(*kinds: type[BaseException]) -> bool:
        return any(isinstance(link, kinds) for link in chain)

    if has(exceptions.DecodeError):
        return WireError(f"the response could not be decompressed ({detail})")
    if has(ssl.SSLError, exceptions.SSLError) and not has(*_CUT) and not any(name in detail for name in _DAMAGED_TLS):
        advice = "For a private certificate authority, set REQUESTS_CA_BUNDLE or ClientConfig.verify"
        return WireError(f"TLS failed ({detail})", sent=sent, advice=advice)
    # A body cut inside a chunk header is a ValueError too, but under a ProtocolError.
    if has(ValueError, exceptions.InvalidHeader) and not has(exceptions.ProtocolError, exceptions.ProxyError):
        return WireError(f"a URL, proxy URL or header is not valid ({type(error).__name__})", sent=sent)
    if not sent:
        return WireError(f"could not connect ({detail})", transient=True, sent=False, advice=_UNREACHABLE)
    if has(TimeoutError, exceptions.ReadTimeoutError):
        return WireError("timed out", transient=True)
    return WireError(f"the connection broke ({detail})", transient=True)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error` and what it wraps, outermost first."""
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        wrapped = (getattr(error, "reason", None), error.__cause__, *error.args)
        error = next((inner for inner in wrapped if isinstance(inner, BaseException)), None)
