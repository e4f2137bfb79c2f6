"""Reads a response's body, whole or as a stream, and notices when it is incomplete or too large."""

import contextlib
import math
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from urllib3 import HTTPResponse

from braintrust.api._http.messages import Response, Stream
from braintrust.resilience.adapters.urllib3_failures import LIBRARY_ERRORS, classify
from braintrust.resilience.failures import AttemptError, FailureKind

from .exchange import Exchange
from .unpacking import READ_SIZE as READ_SIZE, gunzip, join_within, too_large


def finish(status: int, headers: Mapping[str, str], chunks: Iterator[bytes], raw: Any, exchange: Exchange) -> Response:
    """The response whose body is `chunks`. `raw` is the library's object, which holds the connection."""
    if exchange.stream and 200 <= status < 300:
        arriving = _Arriving(chunks, raw)
        return Response(status, headers, stream=Stream(arriving.chunks(), arriving.close))
    try:
        return Response(status, headers, join_within(chunks, exchange.max_bytes))
    except BaseException as error:
        _release(raw)
        # The status and its Retry-After decide what happens next, whatever became of the explanation.
        if status >= 400 and isinstance(error, (AttemptError, *LIBRARY_ERRORS)):
            return Response(status, headers)
        if isinstance(error, LIBRARY_ERRORS):
            raise classify(error, in_body=True) from error
        raise


def is_plain_success(raw: Any, exchange: Exchange) -> bool:
    """Whether the caller wants the whole body as it is, and its length is known and allowed."""
    if raw.status != 200 or exchange.stream or type(raw) is not HTTPResponse:
        return False
    return 0 < (raw.length_remaining or 0) <= exchange.max_bytes and "content-encoding" not in raw.headers


def read_at_once(raw: Any) -> Response:
    """Only for a connection that keeps the deadline itself. urllib3 closes it if the read fails."""
    try:
        return Response(raw.status, raw.headers, raw.read(decode_content=False))
    except LIBRARY_ERRORS as error:
        raise classify(error, in_body=True) from error


def discard(response: Response) -> None:
    """Let go of a response that came after its caller had stopped waiting."""
    if response.stream:
        response.stream.close()


def decoded_chunks(raw: HTTPResponse, exchange: Exchange, is_timed: bool = False) -> Iterator[bytes]:
    """`is_timed` says that the connection is ours, whose `read1` gives all the chunks that have arrived."""
    encoding = raw.headers.get("content-encoding")
    if encoding == "gzip":
        return gunzip(_read(raw, exchange, False))
    # For small events this is twice as fast as a plain `read1`, but it blocks for a whole chunk and checks no deadline.
    is_unbounded = exchange.stream and exchange.deadline == math.inf
    if is_unbounded and not is_timed and raw.chunked and raw.supports_chunked_reads():
        return raw.read_chunked(READ_SIZE, decode_content=True)
    return _read(raw, exchange, encoding is not None)


def _read(raw: HTTPResponse, exchange: Exchange, decode: bool) -> Iterator[bytes]:
    length = raw.length_remaining
    if length is not None and length > exchange.max_bytes and not exchange.stream:
        raise too_large(exchange.max_bytes)
    # Unlike `read`, this returns what has arrived, so events come at once and a drip meets the deadline.
    while chunk := raw.read1(READ_SIZE, decode_content=decode):
        yield chunk
        if not raw.closed:
            exchange.patience()
        elif not decode:
            return
    # http.client takes the end of the connection for the end of the headers, which leaves an empty success.
    is_framed = length is not None or raw.chunked or raw.version != 11 or "close" in raw.headers.get("connection", "")
    if not is_framed and not raw.tell():
        raise AttemptError(FailureKind.RESET, "the connection broke (inside the response's headers)", transient=True)


class _Arriving:
    """A streamed body. Only one thread at a time touches it, or its connection could enter the pool twice."""

    def __init__(self, source: Iterator[bytes], raw: Any) -> None:
        self._source = source
        self._raw = raw
        self._in_use = threading.Lock()
        self._closed = False
        self._pid = os.getpid()

    def chunks(self) -> Iterator[bytes]:
        try:
            while True:
                with self._in_use:
                    chunk = None if self._closed else next(self._source, None)
                if chunk is None:
                    return
                yield chunk
        except AttemptError:
            if not self._closed:
                raise
        except LIBRARY_ERRORS as error:
            if not self._closed:
                raise classify(error, in_body=True) from error
        finally:
            self.close()

    def close(self) -> None:
        self._closed = True
        if os.getpid() != self._pid:
            return  # The socket is shared with the parent process, which may still be reading.
        if self._in_use.acquire(blocking=False):
            try:
                _release(self._raw)
            finally:
                self._in_use.release()
        else:
            # This wakes the reader, which then closes.
            with contextlib.suppress(AttributeError, ValueError, RuntimeError, OSError):
                self._raw.shutdown()


def _release(raw: Any) -> None:
    """Drop an unfinished response's connection, and free its place in the pool. An adapter's `raw` may be anything."""
    for step in ("close", "release_conn"):
        if hasattr(raw, step):
            getattr(raw, step)()
