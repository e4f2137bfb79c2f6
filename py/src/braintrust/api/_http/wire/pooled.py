"""The default wire: urllib3, which `requests` stands on, without the per-call work that `requests` adds."""

import socket
from functools import partial
from typing import TYPE_CHECKING, Any

import urllib3

from braintrust._runtime.process import reset_after_fork
from braintrust.api._http.messages import Response
from braintrust.resilience import network
from braintrust.resilience.adapters import urllib3_pools as pools
from braintrust.resilience.adapters.urllib3_failures import LIBRARY_ERRORS, came_before_sending, classify
from braintrust.resilience.config import DEFAULT_POOL_SIZE, ClientConfig

from . import bodies
from .exchange import Exchange, Wire

if TYPE_CHECKING:
    from ssl import SSLContext


class PooledWire(Wire):
    def __init__(self, config: ClientConfig) -> None:
        self._config = config
        #: For each origin: its pool, and whether a forwarding proxy needs the whole URL.
        self._routes: dict[str, tuple[urllib3.HTTPConnectionPool, bool]] = {}
        self._proxies: dict[str, str | None] = {}
        self._tls: SSLContext | None = None
        self._socket_type = socket.socket
        reset_after_fork(self)

    def _after_fork(self) -> None:
        pools.inherited_pools.append(self._routes)
        self._routes = {}

    def can_reach(self, origin: str) -> bool:
        """SOCKS proxies need connection types of their own, and are left to `requests`."""
        return not (self._proxy(origin) or "").startswith("socks")

    def send(self, exchange: Exchange, body: bytes | None) -> Response:
        if self._socket_type is not socket.socket:
            # gevent or eventlet has patched the process, and what was made before would block all their tasks.
            self._socket_type, self._routes, self._tls = socket.socket, {}, None
        keeps_time = pools.pools_keep_time()
        try:
            return pools.send_within(
                exchange, keeps_time, partial(self._send, exchange, body, keeps_time), bodies.discard
            )
        except LIBRARY_ERRORS as error:
            raise classify(error, sent=exchange.sent and not came_before_sending(error)) from error

    def _send(self, exchange: Exchange, body: bytes | None, keeps_time: bool) -> Response:
        pool, forwarded = self._routes.get(exchange.origin) or self._open(exchange)
        raw = pool.urlopen(
            exchange.method,
            exchange.url if forwarded else _path_of(exchange.url),
            body,
            exchange.headers,
            retries=pools.NO_RETRIES,
            timeout=pools.urllib3_timeout(exchange, keeps_time),
            redirect=False,
            assert_same_host=False,
            preload_content=False,
        )
        if keeps_time and bodies.is_plain_success(raw, exchange):
            return bodies.read_at_once(raw)
        if isinstance(raw, urllib3.HTTPResponse):
            chunks = bodies.decoded_chunks(raw, exchange, keeps_time)
        else:  # VCR.py's stand-in, which is already decoded.
            chunks = filter(None, raw.stream(bodies.READ_SIZE))
        return bodies.finish(raw.status, raw.headers, chunks, raw, exchange)

    def drop_connections(self) -> None:
        """Unlike `close`, it is safe during a call: a pool closes itself when its last user lets go."""
        self._routes = {}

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
            "socket_options": network.SOCKET_OPTIONS,
        }
        if secure or (proxy or "").startswith("https:"):
            self._tls = self._tls or network.tls_context(self._config)
            settings.update(ssl_context=self._tls, cert_reqs=self._tls.verify_mode)
        manager = pools.pool_manager(proxy, **settings)
        route = self._routes.setdefault(origin, (manager.connection_from_url(origin), bool(proxy) and not secure))
        exchange.sent = True
        return route


def _path_of(url: str) -> str:
    start = url.find("/", 8)
    return url[start:] if start > 0 and "?" not in url[:start] else "/?" + url.partition("?")[2]
