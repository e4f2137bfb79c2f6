"""An `http.client` response whose every read keeps to a wall-clock deadline."""

import http.client
import math
import re
import socket
from typing import Any

from braintrust.resilience.limits import Limits

#: The end of one chunk and the size of the next. The last chunk, and any with extensions, are left to `http.client`.
_NEXT_CHUNK = re.compile(rb"\r\n(0*[1-9A-Fa-f][0-9A-Fa-f]*)\r\n").match


def set_timeout(sock: "socket.socket", limits: Limits) -> None:
    """Setting it is a system call, so one that is right to a few milliseconds stays."""
    seconds = limits.patience(limits.idle_timeout)
    if not 0 <= (sock.gettimeout() or math.inf) - seconds < 0.005:
        sock.settimeout(seconds)


class _Reader:
    __slots__ = ("_limits", "_sock", "is_paused")

    def __init__(self, sock: "socket.socket", limits: Limits) -> None:
        self._sock, self._limits = sock, limits
        #: While it is set, a read finds nothing instead of waiting.
        self.is_paused = False

    def readinto(self, buffer: Any) -> int | None:
        if self.is_paused:
            return None
        set_timeout(self._sock, self._limits)
        return self._sock.recv_into(buffer)


class TimedResponse(http.client.HTTPResponse):
    def __init__(self, sock: "socket.socket", limits: Limits, debuglevel: int = 0, method: str | None = None) -> None:
        super().__init__(sock, debuglevel, method)
        self._reader = _Reader(sock, limits)
        self.fp.raw.readinto = self._reader.readinto  # type: ignore[method-assign]

    def read1(self, n: int = -1) -> bytes:
        """All the whole chunks that have arrived, where `http.client` gives one. A model sends one for each token."""
        first = super().read1(n)
        if self.chunk_left != 0 or not first:
            return first
        self._reader.is_paused = True
        try:
            arrived = self.fp.peek()
        finally:
            self._reader.is_paused = False
        room = len(arrived) if n < 0 else min(len(arrived), n - len(first))
        pieces, taken = [first], 0
        while (size := _NEXT_CHUNK(arrived, taken)) and (end := size.end() + int(size[1], 16)) <= room:
            pieces.append(arrived[size.end() : end])
            taken = end
        self.fp.read(taken)
        return b"".join(pieces)
