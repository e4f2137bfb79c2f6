"""The default wire: urllib3, which `requests` stands on, without the per-call work that `requests` adds."""

import socket
from ssl import SSLContext
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from braintrust._runtime.process import reset_after_fork
from braintrust.api._http.messages import Response
from braintrust.api.config import DEFAULT_POOL_SIZE, ClientConfig

from . import bodies, connections, network
from .classify import LIBRARY_ERRORS, classify
from .exchange import Exchange

_NO_RETRIES = urllib3.Retry(total=False)
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *((socket.IPPROTO_TCP, getattr(socket, name), n) for name, n in _KEEP_ALIVE.items() if hasattr(socket, name)),
]
# A parent's pools stay referenced in a forked child: closing them takes locks that its other threads may have held.
inherited_pools: list[object] = []


class _NoTimeout(urllib3.Timeout):
    """Our connections keep the time themselves, so there is no state to copy twice for every request."""

    def clone(self) -> urllib3.Timeout:
        return self

    def start_connect(self) -> float:
        return 0.0


_NO_TIMEOUT = _NoTimeout(None)


class PooledWire:
    def __init__(self, config: ClientConfig) -> None:
        self._config = config
        #: For each origin: its pool, and whether a forwarding proxy needs the whole URL.
        self._routes: dict[str, tuple[urllib3.HTTPConnectionPool, bool]] = {}
        self._proxies: dict[str, str | None] = {}
        self._tls: SSLContext | None = None
        reset_after_fork(self)

    def _after_fork(self) -> None:
        inherited_pools.append(self._routes)
        self._routes = {}

    def can_reach(self, origin: str) -> bool:
        """SOCKS proxies need connection types of their own, and are left to `requests`."""
        return not (self._proxy(origin) or "").startswith("socks")

    def send(self, exchange: Exchange, body: bytes | None) -> Response:
        connections.current.exchange = exchange
        try:
            pool, forwarded = self._routes.get(exchange.origin) or self._open(exchange)
            raw = pool.urlopen(
                exchange.method,
                exchange.url if forwarded else _path_of(exchange.url),
                body,
                exchange.headers,
                retries=_NO_RETRIES,
                timeout=_NO_TIMEOUT,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
            )
            if isinstance(raw, urllib3.HTTPResponse):
                chunks = bodies.decoded_chunks(raw, exchange)
            else:  # VCR.py's stand-in, which is already decoded.
                chunks = filter(None, raw.stream(bodies.READ_SIZE))
            return bodies.finish(raw.status, raw.headers, chunks, raw, exchange)
        except LIBRARY_ERRORS as error:
            raise classify(error, exchange.sent) from error

    def close(self) -> None:
        routes, self._routes = self._routes, {}
        for pool, _ in routes.values():
            pool.close()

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
        }
        if secure or (proxy or "").startswith("https:"):
            self._tls = self._tls or network.tls_context(self._config)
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
