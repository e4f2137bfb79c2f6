"""Which redirects a REST call follows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from braintrust._runtime.untraced import untraced
from braintrust.resilience.drivers import Flow
from braintrust.resilience.failures import AttemptError
from braintrust.resilience.redirects import (
    KEEP_METHOD,
    REDIRECT_STATUSES,
    is_downgrade,
    private_headers,
    redirect_target,
    too_many_redirects,
)

from .messages import Response
from .wire.exchange import Exchange, Wire
from .wire.signed import send_signed

_CURSOR = "x-bt-cursor"


def send_following(
    wire: Wire, exchange: Exchange, body: bytes | None, is_read: bool, limit: int, count: Callable[[], None]
) -> Flow[Response]:
    """Send the exchange and follow its redirects. One that is not followed is returned as it is."""
    is_api_call = exchange.has_key
    visited: list[tuple[str, str]] = []
    first = None
    while True:
        try:
            with untraced():
                response: Response
                if exchange.has_key:
                    response = yield partial(wire.send, exchange, body)
                else:
                    response = yield from send_signed(wire, exchange, body)
        except AttemptError as error:
            error.sent |= first is not None  # The first request arrived, whatever became of this one.
            raise
        following = _next_exchange(exchange, response, is_read) if response.status in REDIRECT_STATUSES else None
        if following is None:
            break
        first = first or response
        visited.append((exchange.method, exchange.url))
        if (following.method, following.url) in visited or len(visited) > limit:
            raise too_many_redirects(limit)
        count()
        exchange = following
        if response.status not in KEEP_METHOD:
            body = None
    if first is not None and is_api_call:
        yield from _restore_page(wire, first, response, exchange.max_bytes)
    return response


def _next_exchange(exchange: Exchange, response: Response, is_read: bool) -> Exchange | None:
    status = response.status
    # As a GET, a write would not happen and a moved query would lose its filters, and the 200 would hide it.
    if status not in KEEP_METHOD and (not is_read or (status == 301 and exchange.method != "GET")):
        return None
    target = redirect_target(exchange.url, response.headers.get("location"))
    if target is None:
        return None
    url, origin = target
    if is_downgrade(exchange.origin, origin):
        return None
    headers = dict(exchange.headers)
    if origin != exchange.origin and exchange.has_key:
        if not is_read:
            return None  # Without the key the write cannot succeed, and its body is not for another host.
        for name in private_headers(headers):
            del headers[name]
    method = exchange.method
    if status not in KEEP_METHOD:
        method = "GET"
        headers.pop("content-type", None)
    return replace(exchange, method=method, origin=origin, url=url, headers=headers, sent=True)


def _restore_page(wire: Wire, redirect: Response, page: Response, limit: int) -> Flow[None]:
    """A large page comes from storage as a gzip file, which need not be labelled as one and has no cursor header."""
    if page.body.startswith(b"\x1f\x8b"):
        page.body = yield partial(wire.gunzip, page.body, limit)
    if cursor := redirect.headers.get(_CURSOR):
        page.headers = {_CURSOR: cursor, **{name.lower(): value for name, value in page.headers.items()}}
