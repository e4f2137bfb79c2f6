"""The adapter for `httpx.Client` and `httpx2.Client`."""

import contextlib
import ipaddress
import socket
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from braintrust.resilience.drivers import run
from braintrust.resilience.engine import Engine
from braintrust.resilience.limits import LONGEST_WAIT, current_limits, run_within

from .base import Reply, origin_for
from .httpx_call import (
    FEATURES as FEATURES,
    OWNED_ARGUMENTS as OWNED_ARGUMENTS,
    HttpxCall,
    WatchedBody,
    as_byte_stream,
    new_client,
)

_SEND_SIZE = 256 * 1024
_CONNECTED = ("connect_tcp.complete", "start_tls.complete")
_Tracer = Callable[[str, dict[str, Any]], object]


def build(httpx: Any, engine: Engine, arguments: dict[str, Any]) -> Any:
    client = new_client(httpx, httpx.Client, engine, arguments)

    # Not a transport: only `send` knows whether the body is a stream, and sees a call's redirects as one.
    def send(request: Any, **settings: Any) -> Any:
        url = str(request.url)
        if (origin := origin_for(url)) is None:
            return httpx.Client.send(client, request, **settings)
        return run(_Call(httpx, client, engine, request, url, origin, settings).run()).response

    client.send = send
    return client


class _Call(HttpxCall):
    def _send(self) -> Reply:
        response = None
        ours, theirs = _tracer(self._httpx), self._original.extensions.get("trace")
        token = current_limits.set(self._limits)
        try:
            response = self._begin_send(trace=partial(_trace_both, theirs, ours) if theirs else ours)
            if not self._stream:
                response.read()
            return self._reply(response)
        except self._httpx.HTTPStatusError as error:
            return self._reply(error.response, error)
        except BaseException as error:
            if response is not None:
                response.close()
            if isinstance(error, self._httpx.RequestError | TimeoutError):
                raise self.classify(error, response is not None) from error
            raise
        finally:
            current_limits.reset(token)

    def _watch(self, reply: Reply) -> None:
        reply.response.stream = as_byte_stream(_Body, self._httpx.SyncByteStream)(self, reply.response.stream)

    def read_chunk(self, chunks: Iterator[bytes]) -> bytes | None:
        token = current_limits.set(self._limits)
        try:
            return next(chunks, None)
        except (self._httpx.RequestError, TimeoutError) as error:
            raise self.fail_stream(self.classify(error, True), error) from error
        finally:
            current_limits.reset(token)


class _Body(WatchedBody):
    def __iter__(self) -> Iterator[bytes]:
        return iter(partial(self._call.read_chunk, iter(self._source)), None)

    def close(self) -> None:
        self._call.end_stream()
        self._source.close()


@cache
def _tracer(httpx: Any) -> _Tracer:
    """From httpx2 2.19 on, one connect timeout covers all of a host's addresses. Before, it starts anew for each."""
    version = tuple(map(int, httpx.__version__.split(".")[:2]))
    return partial(_trace, httpx.__name__ == "httpx" or version < (2, 19))


def _trace(is_timed_by_address: bool, event: str, info: dict[str, Any]) -> None:
    """httpcore's `trace` extension. A socket timeout restarts with every byte, so each new connection is told ours."""
    if event == "http11.send_request_headers.started":
        # The connection stands, and the remaining events would only cost time.
        request = info["request"]
        if request.method != b"CONNECT" and getattr(request.extensions["trace"], "func", None) is _trace:
            request.extensions = {**request.extensions, "trace": None}
    elif event.endswith(_CONNECTED):
        stream = info["return_value"]
        stream.read, stream.write = partial(_read, stream.read), partial(_write, stream.write)
        stream.start_tls = partial(_start_tls, stream.start_tls)
    elif event == "connection.connect_tcp.started":
        _prepare_connect(info, is_timed_by_address)


def _trace_both(theirs: _Tracer, ours: _Tracer, event: str, info: dict[str, Any]) -> None:
    theirs(event, info)
    ours(event, info)


def _prepare_connect(arguments: dict[str, Any], is_timed_by_address: bool) -> None:
    """httpcore's lookup has no timeout, and the addresses that it finds have to share the time that is left."""
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(arguments["host"])
        return
    limits = current_limits.get()
    limits.sent = False
    lookup = partial(socket.getaddrinfo, arguments["host"], arguments["port"], 0, socket.SOCK_STREAM)
    with contextlib.suppress(socket.gaierror):  # httpcore will report it.
        found = run_within(limits.patience(limits.connect_timeout), lookup, lambda _: None)
        shares = max(1, len(found)) if is_timed_by_address else 1
        arguments["timeout"] = min(limits.connect_timeout, limits.patience() / shares)
        if len(found) == 1:
            arguments["host"], arguments["port"] = found[0][4][:2]
    limits.sent = True


def _patience(timeout: float | None) -> float | None:
    limits = current_limits.get(None)
    return timeout if limits is None else limits.patience(timeout or LONGEST_WAIT)


def _start_tls(start: Callable[..., Any], *args: Any, timeout: float | None = None, **kwargs: Any) -> Any:
    return start(*args, timeout=_patience(timeout), **kwargs)


def _read(read: Callable[[int, float | None], bytes], max_bytes: int, timeout: float | None = None) -> bytes:
    return read(max_bytes, _patience(timeout))


def _write(write: Callable[[bytes, float | None], None], buffer: bytes, timeout: float | None = None) -> None:
    if len(buffer) > _SEND_SIZE:
        for start in range(0, len(buffer), _SEND_SIZE):
            _write(write, buffer[start : start + _SEND_SIZE], timeout)
    elif buffer:
        write(buffer, _patience(timeout))
