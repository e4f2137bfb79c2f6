"""urllib3 connections that keep to a wall-clock deadline.

A socket timeout restarts with every byte, so a peer that drips outlasts it. These connections set the timeout
to the time that is left before every read and write instead.
"""

import http.client
import io
import socket
import threading
import time
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from urllib3.connectionpool import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.exceptions import ConnectTimeoutError

from .exchange import Exchange, run_within

if TYPE_CHECKING:
    from urllib3.connection import HTTPConnection as _Base
else:
    _Base = object

_SEND_SIZE = 256 * 1024
# A connect may spend its timeout on this many steps, so a dead IPv6 address leaves time for the next one.
_CONNECT_STEPS = 3


class _Current(threading.local):
    exchange: Exchange


#: urllib3 picks the connection, so the exchange reaches it through the thread.
current = _Current()


class _DeadlineReader(io.RawIOBase):
    """Stands in for the socket that a response is read from, and is the file that it makes."""

    def __init__(self, sock: socket.socket, exchange: Exchange) -> None:
        self._raw = sock.makefile("rb", buffering=0)
        self._sock = sock
        self._exchange = exchange

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._sock.settimeout(self._exchange.patience(self._exchange.idle_timeout))
        return self._raw.readinto(buffer) or 0

    def fileno(self) -> int:
        return self._sock.fileno()

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Deadlines(_Base):
    _exchange: Exchange
    _last_used = 0.0

    @property
    def is_connected(self) -> bool:
        # An idle connection may have been dropped by a NAT, or be closing just now, without any sign of it.
        return time.monotonic() - self._last_used < current.exchange.max_idle_age and super().is_connected

    def connect(self) -> None:
        exchange = self._exchange = current.exchange
        exchange.sent = False
        try:
            self.timeout = exchange.patience(exchange.connect_timeout)
            # Name resolution has no timeout, and the socket's starts anew for each address and each handshake.
            whole = exchange.patience(_CONNECT_STEPS * exchange.connect_timeout)
            run_within(whole, super().connect, lambda _: self.close())
        except TimeoutError as error:
            raise ConnectTimeoutError(f"Connecting to {self.host} timed out") from error

    def request(self, *args: Any, **kwargs: Any) -> None:
        exchange = self._exchange = current.exchange
        if self.sock is None:
            self.connect()
        exchange.sent = True
        super().request(*args, **kwargs)

    def send(self, data: Any) -> None:
        exchange = self._exchange
        view = memoryview(data)
        for start in range(0, len(view), _SEND_SIZE):
            self.sock.settimeout(exchange.patience(exchange.idle_timeout))
            super().send(view[start : start + _SEND_SIZE])

    def response_class(self, sock: socket.socket, *args: Any, **kwargs: Any) -> http.client.HTTPResponse:  # type: ignore[override]
        reader: Any = _DeadlineReader(sock, self._exchange)
        return http.client.HTTPResponse(reader, *args, **kwargs)

    def getresponse(self) -> Any:
        response = super().getresponse()
        self._last_used = time.monotonic()
        return response


@lru_cache(maxsize=8)
def _with_deadlines(usual: Any) -> Any:
    # VCR.py puts its own socketless type on urllib3's pools, which has to be used as it is.
    return type(usual.__name__, (_Deadlines, usual), {}) if usual.__module__ == "urllib3.connection" else usual


class Pool(HTTPConnectionPool):
    @property
    def ConnectionCls(self) -> Any:  # type: ignore[override]
        return _with_deadlines(HTTPConnectionPool.ConnectionCls)


class SecurePool(HTTPSConnectionPool):
    @property
    def ConnectionCls(self) -> Any:  # type: ignore[override]
        return _with_deadlines(HTTPSConnectionPool.ConnectionCls)
