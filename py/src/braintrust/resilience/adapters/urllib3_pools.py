"""urllib3 connections that keep to a wall-clock deadline.

A socket timeout restarts with every byte, so a peer that drips outlasts it. These connections set the timeout
to the time that is left before every read and write instead. Where the connections are not ours to time, `send_within`
keeps the deadline from outside.
"""

import http.client
import math
import select
import socket
import time
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.connectionpool import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.exceptions import ConnectTimeoutError
from urllib3.poolmanager import key_fn_by_scheme

from braintrust.resilience.limits import Limits, current_limits, run_within

from .timed_response import TimedResponse, set_timeout
from .urllib3_failures import WriteTimeoutError

if TYPE_CHECKING:
    from urllib3.connection import HTTPConnection as _Base
else:
    _Base = object

_SEND_SIZE = 256 * 1024
# A connect may spend its timeout on this many steps, so a dead IPv6 address leaves time for the next one.
_CONNECT_STEPS = 3


T = TypeVar("T")
NO_RETRIES = urllib3.Retry(total=False)
# A parent's pools stay referenced in a forked child: closing them takes locks that its other threads may have held.
inherited_pools: list[object] = []


class _Deadlines(_Base):
    """Without current limits it is a plain connection: a caller may use a client's pool or adapter directly."""

    _limits: Limits | None = None
    _last_used = 0.0

    @property
    def is_connected(self) -> bool:
        # An idle connection may have been dropped by a NAT, or be closing just now, without any sign of it.
        limits = current_limits.get(None)
        if limits is not None and time.monotonic() - self._last_used >= limits.max_idle_age:
            return False
        if hasattr(select, "poll") or self.sock is None:
            return super().is_connected
        # eventlet removes `poll`, which urllib3 may have chosen before that.
        return not select.select([self.sock], [], [], 0)[0]

    def connect(self) -> None:
        limits = self._limits = current_limits.get(None)
        if limits is None:
            return super().connect()
        limits.sent = False
        try:
            self.timeout = limits.patience(limits.connect_timeout)
            # Name resolution has no timeout, and the socket's starts anew for each address and each handshake.
            whole = limits.patience(_CONNECT_STEPS * limits.connect_timeout)
            run_within(whole, super().connect, lambda _: self.close())
        except TimeoutError as error:
            raise ConnectTimeoutError(f"Connecting to {self.host} timed out") from error

    def request(self, *args: Any, **kwargs: Any) -> None:
        limits = self._limits = current_limits.get(None)
        if limits is not None:
            if self.sock is None:
                self.connect()
            self.timeout = limits.patience(limits.idle_timeout)
            limits.sent = True
        super().request(*args, **kwargs)

    def send(self, data: Any) -> None:
        if (limits := self._limits) is None:
            return super().send(data)
        if len(data) > _SEND_SIZE:
            for start in range(0, len(data), _SEND_SIZE):
                self.send(memoryview(data)[start : start + _SEND_SIZE])
            return
        set_timeout(self.sock, limits)
        try:
            super().send(data)
        except TimeoutError as error:
            raise WriteTimeoutError("timed out") from error

    def response_class(self, sock: "socket.socket", *args: Any, **kwargs: Any) -> http.client.HTTPResponse:  # type: ignore[override]
        if self._limits is None:
            return http.client.HTTPResponse(sock, *args, **kwargs)
        return TimedResponse(sock, self._limits, *args, **kwargs)

    def getresponse(self) -> Any:
        if self._limits is not None:
            self.timeout = self.sock.gettimeout() if self.sock else None
        response = super().getresponse()
        self._last_used = time.monotonic()
        return response


@lru_cache(maxsize=8)
def _is_plain(connection_type: Any) -> bool:
    """Whether it is the class that `_Deadlines` was written for. VCR.py and urllib3-future have their own."""
    return connection_type.__module__ == "urllib3.connection" and issubclass(
        connection_type, http.client.HTTPConnection
    )


@lru_cache(maxsize=8)
def _with_deadlines(usual: Any) -> Any:
    return type(usual.__name__, (_Deadlines, usual), {}) if _is_plain(usual) else usual


class Pool(HTTPConnectionPool):
    @property
    def ConnectionCls(self) -> Any:  # type: ignore[override]
        return _with_deadlines(HTTPConnectionPool.ConnectionCls)


class SecurePool(HTTPSConnectionPool):
    @property
    def ConnectionCls(self) -> Any:  # type: ignore[override]
        return _with_deadlines(HTTPSConnectionPool.ConnectionCls)


def use_timed_pools(manager: urllib3.PoolManager) -> None:
    manager.pool_classes_by_scheme = {"http": Pool, "https": SecurePool}
    manager.key_fn_by_scheme = {scheme: _remembering(make) for scheme, make in key_fn_by_scheme.items()}


def _remembering(make_key: Callable[[dict[str, Any]], Any]) -> Any:
    """urllib3 works out a pool's key from thirty settings for every request, and mostly from the same ones."""
    cached = lru_cache(maxsize=32)(lambda settings: make_key(dict(settings)))

    def key(settings: dict[str, Any]) -> Any:
        try:
            return cached(tuple(settings.items()))
        except TypeError:  # Such as a proxy's headers, which cannot be hashed.
            return make_key(settings)

    return key


def pool_manager(proxy: str | None, **settings: Any) -> urllib3.PoolManager:
    if proxy is None:
        manager = urllib3.PoolManager(**settings)
    else:
        parts = urlsplit(proxy)
        if parts.username:
            credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            settings["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=credentials)
        if parts.scheme == "https":
            settings["proxy_ssl_context"] = settings.get("ssl_context")
        manager = urllib3.ProxyManager(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", **settings)
    use_timed_pools(manager)
    return manager


def forget_connections(manager: urllib3.PoolManager) -> None:
    """For a forked child: keep the manager's settings, and start with no connections."""
    inherited_pools.append(manager.pools)
    manager.pools = type(manager.pools)()


def pools_keep_time() -> bool:
    """Whether the connections that `Pool` and `SecurePool` would make now keep to the current limits."""
    return _is_plain(HTTPConnectionPool.ConnectionCls) and _is_plain(HTTPSConnectionPool.ConnectionCls)


def timeouts(limits: Limits) -> tuple[float, float]:
    """The library's connect and read timeouts, which every kind of connection honours."""
    return limits.patience(limits.connect_timeout), limits.patience(limits.idle_timeout)


class _NoTimeout(urllib3.Timeout):
    """Our connections keep the time themselves, so there is no state to copy twice for every request."""

    def clone(self) -> urllib3.Timeout:
        return self

    def start_connect(self) -> float:
        return 0.0


_NO_TIMEOUT = _NoTimeout(None)


def urllib3_timeout(limits: Limits, keeps_time: bool) -> urllib3.Timeout:
    return _NO_TIMEOUT if keeps_time else urllib3.Timeout(None, *timeouts(limits))


def send_within(limits: Limits, keeps_time: bool, send: Callable[[], T], discard: Callable[[T], None]) -> T:
    """Run `send` until the deadline at most: on this thread if its connection `keeps_time`, else on another."""
    token = current_limits.set(limits)
    try:
        if keeps_time or limits.deadline == math.inf:
            return send()
        return run_within(limits.patience(), send, discard)
    finally:
        current_limits.reset(token)
