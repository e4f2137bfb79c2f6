"""The default wire: urllib3, which `requests` stands on, without the per-call work that `requests` adds."""

import contextlib
import socket
from collections.abc import Iterator
from functools import cached_property
from ssl import SSLContext
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from braintrust._fork import reset_after_fork

from .._messages import Response, Stream
from ..config import DEFAULT_POOL_SIZE, ClientConfig
from . import connections, network
from .exchange import LIBRARY_ERRORS, READ_SIZE, Exchange, TooLargeError, classify, join_within

_NO_RETRIES = urllib3.Retry(total=False)
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *((socket.IPPROTO_TCP, getattr(socket, name), n) for name, n in _KEEP_ALIVE.items() if hasattr(socket, name)),
]
# A parent's pools stay referenced in a forked child: closing them takes locks that its other threads may have held.
_inherited: list[object] = []


class PooledWire:
    def __init__(self, config: ClientConfig) -> None:
        self._config = config
        #: For each origin: its pool, and whether a forwarding proxy needs the whole URL.
        self._routes: dict[str, tuple[urllib3.HTTPConnectionPool, bool]] = {}
        self._proxies: dict[str, str | None] = {}
        reset_after_fork(self)

    def _after_fork(self) -> None:
        _inherited.append(self._routes)
        self._routes = {}

    def can_reach(self, origin: str) -> bool:
        """SOCKS proxies need connection types of their own, and are left to `requests`."""
        return not (self._proxy(origin) or "").startswith("socks")

    def send(self, exchange: Exchange) -> Response:
        connections.current.exchange = exchange
        raw: Any = None
        try:
            pool, forwarded = self._routes.get(exchange.origin) or self._open(exchange)
            raw = pool.urlopen(
                exchange.method,
                exchange.url if forwarded else _path_of(exchange.url),
                exchange.body,
                exchange.headers,
                retries=_NO_RETRIES,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
            )
            if exchange.stream and 200 <= raw.status < 300:
                return Response(raw.status, raw.headers, stream=Stream(_arriving(raw), lambda: interrupt(raw)))
            return Response(raw.status, raw.headers, _whole_body(raw, exchange.max_bytes))
        except BaseException as error:
            if raw is not None:
                interrupt(raw)
            if isinstance(error, LIBRARY_ERRORS):
                raise classify(error, exchange.sent) from error
            raise
        finally:
            if not exchange.stream:
                # The pooled connection still refers to the exchange, and must not keep a large upload alive.
                exchange.body = None

    def close(self) -> None:
        routes, self._routes = self._routes, {}
        for pool, _ in routes.values():
            pool.close()

    @cached_property
    def _tls(self) -> SSLContext:
        return network.tls_context(self._config)

    def _proxy(self, origin: str) -> str | None:
        if origin not in self._proxies:
            self._proxies[origin] = network.proxy_for(origin, self._config)
        return self._proxies[origin]

    def _open(self, exchange: Exchange) -> tuple[urllib3.HTTPConnectionPool, bool]:
        exchange.sent = False
        origin = exchange.origin
        proxy = self._proxy(origin)
        secure = origin.startswith("https:")
        settings: dict[str, Any] = {
            "maxsize": self._config.pool_size or DEFAULT_POOL_SIZE,
            "socket_options": _SOCKET_OPTIONS,
            "timeout": urllib3.Timeout(None),
        }
        if secure:
            settings.update(ssl_context=self._tls, cert_reqs=self._tls.verify_mode)
        if proxy is None:
            manager = urllib3.PoolManager(**settings)
        else:
            parts = urlsplit(proxy)
            if parts.username:
                credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
                settings["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=credentials)
            if parts.scheme == "https":
                settings["proxy_ssl_context"] = self._tls
            manager = urllib3.ProxyManager(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", **settings)
        manager.pool_classes_by_scheme = {"http": connections.Pool, "https": connections.SecurePool}
        route = self._routes.setdefault(origin, (manager.connection_from_url(origin), bool(proxy) and not secure))
        exchange.sent = True
        return route


def _path_of(url: str) -> str:
    start = url.find("/", 8)
    return url[start:] if start > 0 and "?" not in url[:start] else "/?" + url.partition("?")[2]


def _whole_body(raw: Any, limit: int) -> bytes:
    size = raw.length_remaining
    if size is not None and size > limit:
        raise TooLargeError(limit)
    if size is not None and "content-encoding" not in raw.headers:
        body: bytes = raw.read()
        return body
    return join_within(raw.stream(READ_SIZE), limit)


def _arriving(raw: Any) -> Iterator[bytes]:
    try:
        while chunk := raw.read1(READ_SIZE):
            yield chunk
    except LIBRARY_ERRORS as error:
        raise classify(error, sent=True) from error


def interrupt(raw: Any) -> None:
    """End an unfinished response, waking a thread that is blocked on it, and free its place in the pool."""
    with contextlib.suppress(AttributeError, ValueError, RuntimeError, OSError):
        raw.shutdown()
    raw.close()
    raw.release_conn()
