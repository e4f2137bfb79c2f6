"""Which redirects are followed, and what may travel with them."""

from dataclasses import replace
from urllib.parse import urldefrag, urljoin

from braintrust._runtime.untraced import untraced

from .messages import Response
from .routing import origin_of
from .wire.bodies import READ_SIZE, gunzip, join_within
from .wire.exchange import Exchange, Wire, WireError
from .wire.signed import send_signed

MAX_REDIRECTS = 10
_KEEP_METHOD = (307, 308)
_STATUSES = (301, 302, 303, *_KEEP_METHOD)
# Everything else may be a credential: the key, static headers and what providers add.
_CROSS_ORIGIN_HEADERS = ("accept", "accept-encoding", "content-type", "user-agent")
_CURSOR = "x-bt-cursor"


def send_following(wire: Wire, exchange: Exchange, body: bytes | None, is_read: bool) -> Response:
    """Send the exchange and follow its redirects. One that is not followed is returned as it is."""
    first = response = _send(wire, exchange, body)
    if response.status not in _STATUSES:
        return response
    is_api_call = exchange.has_key
    visited = {(exchange.method, exchange.url)}
    while following := _next_exchange(exchange, response, is_read):
        if (following.method, following.url) in visited or len(visited) > MAX_REDIRECTS:
            raise WireError(f"redirected in a loop or more than {MAX_REDIRECTS} times")
        exchange = following
        visited.add((exchange.method, exchange.url))
        if response.status not in _KEEP_METHOD:
            body = None
        try:
            response = _send(wire, exchange, body)
        except WireError as error:
            error.sent = True  # The first request arrived, whatever became of this one.
            raise
    if is_api_call:
        _restore_page(first, response, exchange.max_bytes)
    return response


def _send(wire: Wire, exchange: Exchange, body: bytes | None) -> Response:
    with untraced():
        return wire.send(exchange, body) if exchange.has_key else send_signed(wire, exchange, body)


def _next_exchange(exchange: Exchange, response: Response, is_read: bool) -> Exchange | None:
    status, location = response.status, response.headers.get("location")
    if status not in _STATUSES or not location:
        return None
    # As a GET, a write would not happen and a moved query would lose its filters, and the 200 would hide it.
    if status not in _KEEP_METHOD and (not is_read or (status == 301 and exchange.method != "GET")):
        return None
    try:
        url = urldefrag(urljoin(exchange.url, location)).url
    except ValueError:
        return None
    origin = origin_of(url)
    if origin is None or (exchange.origin.startswith("https:") and not origin.startswith("https:")):
        return None
    headers = dict(exchange.headers)
    if origin != exchange.origin and exchange.has_key:
        if not is_read:
            return None  # Without the key the write cannot succeed, and its body is not for another host.
        headers = {name: headers[name] for name in _CROSS_ORIGIN_HEADERS if name in headers}
    method = exchange.method
    if status not in _KEEP_METHOD:
        method = "GET"
        headers.pop("content-type", None)
    return replace(exchange, method=method, origin=origin, url=url, headers=headers, sent=True)


def _restore_page(redirect: Response, page: Response, limit: int) -> None:
    """A large page comes from storage as a gzip file, which need not be labelled as one and has no cursor header."""
    body = page.body
    if body.startswith(b"\x1f\x8b"):
        pieces = (body[start : start + READ_SIZE] for start in range(0, len(body), READ_SIZE))
        page.body = join_within(gunzip(pieces), limit)
    if cursor := redirect.headers.get(_CURSOR):
        page.headers = {_CURSOR: cursor, **{name.lower(): value for name, value in page.headers.items()}}
