"""What the adapters of urllib3 and of `requests`, which stands on it, share."""

import weakref
from collections.abc import Callable
from functools import partial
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
    #: Whether the request will go over one of our connections.
    _keeps_time = staticmethod(pools.pools_keep_time)

    def _send_and_read(self) -> Reply:
        """Send one request, and set `_in_body` before reading its body."""
        raise NotImplementedError

    def _was_sent(self, error: BaseException) -> bool:
        """False only if `error` proves that the request never left."""
        raise NotImplementedError

    def _send(self) -> Reply:
        self._in_body, self._is_timed = False, self._keeps_time()
        try:
            return pools.send_within(self._limits, self._is_timed, self._send_and_read, self._close)
        except LIBRARY_ERRORS as error:
            if not isinstance(error, self._errors.family | TimeoutError):
                raise  # The caller's own mistake, or an error of one of its hooks.
            raise classify(error, sent=self._was_sent(error), in_body=self._in_body) from error

    def _watch_raw(self, raw: Any) -> None:
        weakref.finalize(raw, self.end_stream).atexit = False
        if type(raw) is urllib3.HTTPResponse:
            # Wrappers on the instance would form a cycle, and a dropped response would keep its slot.
            vars(raw)["_call"] = self
            raw.__class__ = _WatchedResponse


class _WatchedResponse(urllib3.HTTPResponse):
    """Ends the call when it is read to its end, breaks or is closed. urllib3 has no hook for that."""

    _call: Urllib3Call
    #: A read that fails closes the response before it raises, so only the outermost step may judge.
    _depth = 0

    def read(self, *args: Any, **kwargs: Any) -> Any:
        return self._step(partial(super().read, *args, **kwargs))

    def read1(self, *args: Any, **kwargs: Any) -> Any:
        return self._step(partial(super().read1, *args, **kwargs))

    def read_chunked(self, *args: Any, **kwargs: Any) -> Any:
        read = partial(next, super().read_chunked(*args, **kwargs), None)
        while (chunk := self._step(read)) is not None:
            yield chunk

    def close(self) -> None:
        self._step(super().close, ends=True)

    def release_conn(self) -> None:
        self._step(super().release_conn, ends=True)

    def _step(self, step: Callable[[], Any], ends: bool = False) -> Any:
        self._depth += 1
        try:
            return step()
        except urllib3.exceptions.HTTPError as error:
            self._call.fail_stream(classify(error, in_body=True), error)
            raise
        finally:
            self._depth -= 1
            if not self._depth and (ends or self.isclosed()):
                self._call.end_stream()
