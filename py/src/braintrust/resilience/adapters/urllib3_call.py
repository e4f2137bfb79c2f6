"""What the adapters of urllib3 and of `requests`, which stands on it, share."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import urllib3

from . import urllib3_pools as pools
from .base import NativeCall, Reply
from .urllib3_failures import LIBRARY_ERRORS, classify


def own_timeouts(timeout: Any) -> tuple[float | None, float | None]:
    """The connect and read timeouts in a number, a pair or a `urllib3.Timeout`."""
    if timeout is None:
        return None, None
    if isinstance(timeout, urllib3.Timeout):
        timeout = timeout.clone()
        timeout.start_connect()
        timeout = timeout.connect_timeout, timeout.read_timeout
    connect, read = timeout if isinstance(timeout, tuple) else (timeout, timeout)
    return connect if isinstance(connect, int | float) else None, read if isinstance(read, int | float) else None


class Urllib3Call(NativeCall):
    _in_body = _is_timed = False

    def _keeps_time(self) -> bool:
        """Whether the request will go over one of our connections."""
        return pools.pools_keep_time()

    def _send_and_read(self) -> Reply:
        """Send one request, and set `_in_body` before reading its body."""
        raise NotImplementedError

    def _never_left(self, error: BaseException) -> bool:
        raise NotImplementedError

    def _send(self) -> Reply:
        self._in_body, self._is_timed = False, self._keeps_time()
        try:
            return pools.send_within(self._limits, self._is_timed, self._send_and_read, self._close)
        except LIBRARY_ERRORS as error:
            if not isinstance(error, self._errors.family | TimeoutError):
                raise  # The caller's own mistake, or an error of one of its hooks.
            sent = self._limits.sent and not self._never_left(error)
            raise classify(error, sent=sent, in_body=self._in_body) from error

    def _watch_raw(self, raw: Any) -> None:
        weakref.finalize(raw, self.end_stream).atexit = False
        if isinstance(raw, urllib3.HTTPResponse):
            _WatchedBody(self, raw)


class _WatchedBody:
    """Ends the call when a response is read to its end, breaks or is closed. urllib3 has no hook for that."""

    def __init__(self, call: Urllib3Call, raw: Any) -> None:
        self._call, self._raw = call, raw
        #: A read that fails closes the response before it raises, so only the outermost step may judge.
        self._depth = 0
        for name in ("read", "read1", "close", "release_conn"):
            setattr(raw, name, self._watched(getattr(raw, name), ends=name in ("close", "release_conn")))
        if read_chunked := getattr(raw, "read_chunked", None):
            raw.read_chunked = lambda *args, **kwargs: self._chunks(read_chunked(*args, **kwargs))

    def _chunks(self, source: Iterator[bytes]) -> Iterator[bytes]:
        step = self._watched(next, ends=False)
        while (chunk := step(source, None)) is not None:
            yield chunk

    def _watched(self, method: Callable[..., Any], ends: bool) -> Callable[..., Any]:
        def step(*args: Any, **kwargs: Any) -> Any:
            self._depth += 1
            try:
                return method(*args, **kwargs)
            except urllib3.exceptions.HTTPError as error:
                self._call.fail_stream(classify(error, in_body=True), error)
                raise
            finally:
                self._depth -= 1
                if not self._depth and (ends or self._raw.isclosed()):
                    self._call.end_stream()

        return step
