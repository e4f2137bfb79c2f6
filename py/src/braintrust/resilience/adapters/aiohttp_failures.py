"""Reads what aiohttp raises."""

import asyncio
from functools import lru_cache

import aiohttp
from aiohttp.http_exceptions import ContentEncodingError

from braintrust.resilience import classify as common
from braintrust.resilience.failures import AttemptError, FailureKind, caused_by
from braintrust.resilience.limits import LONGEST_WAIT, Limits

LIBRARY_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError, asyncio.TimeoutError)
_BEFORE_SENDING = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


def classify(error: BaseException, in_body: bool = False, sent: bool = True) -> AttemptError:
    if caused_by(error, ContentEncodingError):
        return common.undecodable(error)
    hint = None
    if isinstance(error, asyncio.TimeoutError):
        hint = FailureKind.READ_TIMEOUT
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        hint = FailureKind.DNS
    elif isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
        hint = FailureKind.INVALID_REQUEST
    elif isinstance(error, aiohttp.ClientResponseError):
        hint = FailureKind.PROTOCOL
    return common.classify(error, hint, sent=sent and not isinstance(error, _BEFORE_SENDING), in_body=in_body)


async def send_once(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """A middleware. On these errors aiohttp would silently send the request again, even a PUT or a DELETE."""
    try:
        return await handler(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise classify(error) from error


def timeouts(limits: Limits, total: float | None = None) -> aiohttp.ClientTimeout:
    return _timeouts(total, limits.patience(limits.connect_timeout), min(limits.idle_timeout, LONGEST_WAIT))


@lru_cache(maxsize=16)
def _timeouts(total: float | None, connect: float, idle: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total, connect, idle, ceil_threshold=LONGEST_WAIT)
