"""The wire of the async clients."""

import asyncio
import logging
import warnings
from collections.abc import AsyncIterator
from functools import partial
from typing import Any
from weakref import WeakSet

import aiohttp
from yarl import URL

from braintrust._runtime.threads import in_background, in_thread
from braintrust.api._http.messages import Response, Stream
from braintrust.resilience import network
from braintrust.resilience.adapters.aiohttp_failures import LIBRARY_ERRORS, classify, send_once, timeouts
from braintrust.resilience.async_engine import GRACE, Timer
from braintrust.resilience.call import MAX_IDLE_AGE_UNSAFE
from braintrust.resilience.classify import classify as classify_setup
from braintrust.resilience.config import ClientConfig
from braintrust.resilience.failures import AttemptError, FailureKind
from braintrust.resilience.headers import as_utf8

from .exchange import Exchange, Wire, WireChoice
from .unpacking import gunzip_within, too_large

# Up to this many compressed bytes, a thread would cost more than the work that it takes off the loop.
_QUICK_TO_UNPACK = 32 * 1024
_UNCLOSED = "An async Braintrust client was not closed. Use `async with`, or `await client.close()`."
_OTHER_LOOP = (
    "This async Braintrust client is in use on another event loop. Make one client for each loop (each "
    "`asyncio.run` is a new one), or `await client.close()` before its loop ends."
)


class AiohttpWire(WireChoice, Wire):
    def __init__(self, config: ClientConfig) -> None:
        #: By the seconds for which each keeps an idle connection, which aiohttp cannot vary between requests.
        self._sessions: dict[float, aiohttp.ClientSession] = {}
        super().__init__(config)
        if config.pool_size is not None:
            raise ValueError("aiohttp cannot honour ClientConfig.pool_size. Use max_concurrency to bound connections.")
        self._loop: asyncio.AbstractEventLoop | None = None
        self._routes: dict[str, asyncio.Future[dict[str, Any]]] = {}
        self._unfinished: WeakSet[aiohttp.ClientResponse] = WeakSet()
        self.is_closed = False

    def choose(self, origin: str) -> tuple[Wire, bool]:
        self._check_loop()
        return self, True

    def _check_loop(self) -> None:
        loop = asyncio.get_running_loop()
        if self._loop is not loop:
            if self._loop is not None:
                raise RuntimeError(_OTHER_LOOP)
            self._loop = loop

    async def send(self, exchange: Exchange, body: bytes | None) -> Response:
        raw = None
        try:
            # aiohttp does not time an upload, so the silence that is allowed bounds the wait for the headers.
            with Timer(min(exchange.time_left(), exchange.connect_timeout + exchange.idle_timeout) + GRACE):
                route = self._routes.get(exchange.origin) or self._find_route(exchange.origin)
                exchange.sent = False
                settings = route.result() if route.done() else await asyncio.shield(route)
                exchange.sent = True
                raw = await self._session(exchange).request(
                    exchange.method,
                    URL(exchange.url, encoded=True),
                    data=body,
                    headers=as_utf8(exchange.headers),
                    allow_redirects=False,
                    timeout=timeouts(exchange),
                    auto_decompress=exchange.stream,
                    **settings,
                )
            if not raw.content.is_eof():
                self._unfinished.add(raw)
                if self.is_closed:
                    raw.close()
            if exchange.stream and 200 <= raw.status < 300:
                return Response(raw.status, raw.headers, stream=Stream(_arriving(raw, exchange), raw.close))
            return Response(raw.status, raw.headers, await _whole_body(raw, exchange))
        except network.TLSSetupError as error:
            self._routes.pop(exchange.origin, None)
            raise classify_setup(error, sent=False) from error
        except BaseException as error:
            if raw is not None:
                raw.close()
                # The status and its Retry-After decide what happens next, whatever became of the explanation.
                if raw.status >= 400 and isinstance(error, (AttemptError, *LIBRARY_ERRORS)):
                    return Response(raw.status, raw.headers)
            if isinstance(error, LIBRARY_ERRORS):
                raise classify(error, in_body=raw is not None, sent=exchange.sent) from error
            raise

    def gunzip(self, packed: bytes, limit: int) -> Any:
        return _gunzip(packed, limit)

    def _find_route(self, origin: str) -> "asyncio.Future[dict[str, Any]]":
        # Loading certificates and asking the system for its proxies would both block the loop.
        route = self._routes[origin] = asyncio.wrap_future(in_background(partial(_route, origin, self._config)))
        return route

    def _session(self, exchange: Exchange) -> aiohttp.ClientSession:
        age = max(exchange.max_idle_age, MAX_IDLE_AGE_UNSAFE)
        if self.is_closed:
            raise AttemptError(FailureKind.CONNECT, "the client was closed", sent=False)
        if age not in self._sessions:
            self._sessions[age] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=age, socket_factory=network.new_socket),
                cookie_jar=aiohttp.DummyCookieJar(),
                middlewares=(send_once,),
            )
        return self._sessions[age]

    async def close(self) -> None:
        if self._loop is not None and not self._loop.is_closed():
            self._check_loop()
        sessions, self._sessions, self._loop, self.is_closed = self._sessions, {}, None, True
        # Closing a session stops the timeouts of its responses, and does not wake their readers.
        for response in self._unfinished:
            response.close()
        for session in sessions.values():
            await session.close()

    def __del__(self) -> None:
        if self._sessions:
            # Python hides a ResourceWarning by default.
            logging.getLogger("braintrust.api").warning(_UNCLOSED)
            for session in self._sessions.values():
                session.detach()
            warnings.warn(_UNCLOSED, ResourceWarning, stacklevel=1, source=self)


def _route(origin: str, config: ClientConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if proxy := network.proxy_for(origin, config):
        if not proxy.startswith("http"):
            raise ValueError("The async client supports only http:// and https:// proxies")
        settings["proxy"] = proxy
    if origin.startswith("https:") or (proxy or "").startswith("https:"):
        settings["ssl"] = network.tls_context(config)
    return settings


async def _whole_body(raw: aiohttp.ClientResponse, exchange: Exchange) -> bytes:
    content, limit = raw.content, exchange.max_bytes
    if content.is_eof():
        body = content.read_nowait()
    elif (raw.content_length or 0) > limit:
        raise too_large(limit)
    else:
        pieces, size = [], 0
        with Timer(exchange.time_left()):
            while size <= limit and (piece := await content.readany()):
                pieces.append(piece)
                size += len(piece)
        body = b"".join(pieces)
    if len(body) > limit:
        raise too_large(limit)
    is_packed = not exchange.stream and raw.headers.get("content-encoding") in ("gzip", "deflate")
    return await _gunzip(body, limit) if is_packed else body


async def _gunzip(packed: bytes, limit: int) -> bytes:
    unpack = partial(gunzip_within, packed, limit)
    return unpack() if len(packed) <= _QUICK_TO_UNPACK else await in_thread(unpack)


async def _arriving(raw: aiohttp.ClientResponse, exchange: Exchange) -> AsyncIterator[bytes]:
    try:
        while True:
            with Timer(exchange.time_left()):
                chunk = await raw.content.readany()
            if not chunk:
                return
            yield chunk
    except LIBRARY_ERRORS as error:
        raise classify(error, in_body=True) from error
