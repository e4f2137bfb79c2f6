"""Which redirects are followed, and what may travel with them."""

import gzip
import io
import zlib
from dataclasses import replace
from urllib.parse import urldefrag, urljoin

from ._messages import Response
from ._routing import origin_of
from ._wire.exchange import READ_SIZE, Exchange, Wire, WireError, join_within

MAX_REDIRECTS = 10
_KEEP_METHOD = (307, 308)
_STATUSES = (301, 302, 303, *_KEEP_METHOD)
# Everything else may be a credential: the key, static headers and what providers add.
_CROSS_ORIGIN_HEADERS = ("accept", "accept-encoding", "content-type", "user-agent")


def send_following(wire: Wire, exchange: Exchange, is_read: bool) -> Response:
    """Send the exchange and follow its redirects. One that is not followed is returned as it is."""
    body = exchange.body
    response = wire.send(exchange)
    if response.status not in _STATUSES:
        return response
    first_origin = exchange.origin
    visited = {(exchange.method, exchange.url)}
    while following := _next_exchange(exchange, body, response, is_read):
        exchange, body = following, following.body
        if (exchange.method, exchange.url) in visited or len(visited) > MAX_REDIRECTS:
            raise WireError(f"redirected in a loop or more than {MAX_REDIRECTS} times")
        visited.add((exchange.method, exchange.url))
        try:
            response = wire.send(exchange)
        except WireError as error:
            error.sent = True  # The first request arrived, whatever became of this one.
            raise
    # Large pages are stored as gzip files, which need not be labelled as an encoding.
    is_api_call = exchange.headers.get("accept") == "application/json"
    if is_api_call and exchange.origin != first_origin and response.body.startswith(b"\x1f\x8b"):
        response.body = _gunzip(response.body, exchange.max_bytes)
    return response


def _next_exchange(exchange: Exchange, body: bytes | None, response: Response, is_read: bool) -> Exchange | None:
    location = response.headers.get("location")
    if response.status not in _STATUSES or not location:
        return None
    # A 301 or 302 would turn a write into a GET, whose 200 would pass for the write's success.
    if not is_read and response.status not in _KEEP_METHOD:
        return None
    try:
        url = urldefrag(urljoin(exchange.url, location)).url
    except ValueError:
        return None
    origin = origin_of(url)
    if origin is None or (exchange.origin.startswith("https:") and not origin.startswith("https:")):
        return None
    headers = dict(exchange.headers)
    if origin != exchange.origin:
        headers = {name: headers[name] for name in _CROSS_ORIGIN_HEADERS if name in headers}
    method = exchange.method
    if response.status not in _KEEP_METHOD:
        method, body = "GET", None
        headers.pop("content-type", None)
    return replace(exchange, method=method, origin=origin, url=url, headers=headers, body=body, sent=True)


def _gunzip(data: bytes, limit: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            return join_within(iter(lambda: file.read(READ_SIZE), b""), limit)
    except (OSError, EOFError, zlib.error) as error:
        raise WireError(f"the response could not be decompressed ({error})") from error
