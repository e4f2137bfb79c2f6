"""Follows the `httpx.Response` behind a stream or a raw response, without reading it."""

import weakref
from typing import Any, NamedTuple

import msgspec

from braintrust._runtime import env
from braintrust.tracing.streams import Ending

from .call import Call
from .endpoint import Collector
from .media import AGENT_AUDIO
from .streams import follow

_EVENT_STREAM = "text/event-stream"


class Binary(NamedTuple):
    """A reply that is neither JSON nor text."""

    data: bytes
    content_type: str


def end_with_body(call: Call, response: Any) -> None:
    """For a response that has been read."""
    content_type = _content_type(response)
    if content_type != _EVENT_STREAM:
        return call.end(_decoded(response.content, content_type))
    call.start_stream(_Events(call.endpoint.collector()))(response.content + b"\n")
    call.end()


def end_when_closed(call: Call, response: Any, reader: Any) -> None:
    """Every way of closing a stream closes its response."""
    _hook_close(call, response, [weakref.ref(reader)])


def follow_body(call: Call, response: Any) -> None:
    """Watch the bytes go by, however the caller reads them: parsed, whole, as lines or into a file."""
    content_type = _content_type(response)
    is_events = content_type == _EVENT_STREAM
    call.start_stream(_Events(call.endpoint.collector()) if is_events else _Body(content_type))
    readers: list[weakref.ref[Any]] = []

    def following(method: Any) -> Any:
        def iterate(*args: Any, **kwargs: Any) -> Any:
            reader = follow(call, method(*args, **kwargs))
            readers.append(weakref.ref(reader))
            return reader

        return iterate

    _replace(call, response, iter_bytes=following(response.iter_bytes), aiter_bytes=following(response.aiter_bytes))
    _hook_close(call, response, readers)
    Ending(response, call.end_stream)


def _hook_close(call: Call, response: Any, readers: list[weakref.ref[Any]]) -> None:
    def hooked(close: Any) -> Any:
        def wrapper() -> Any:
            # A response also closes itself during a read, before its last chunks or its error come out.
            if not any(_is_running(reader()) for reader in readers):
                call.end()
            return close()

        return wrapper

    _replace(call, response, close=hooked(response.close), aclose=hooked(response.aclose))


def _replace(call: Call, response: Any, **methods: Any) -> None:
    """Until the call ends: an error holds its response, and must still pickle."""
    own = vars(response)
    before = {name: own[name] for name in methods if name in own}
    own.update(methods)
    reference = weakref.ref(response)

    def restore() -> None:
        own = getattr(reference(), "__dict__", {})
        for name in names:
            own.pop(name, None)
        own.update(before)

    names = list(methods)
    call.on_end.append(restore)


def _is_running(generator: Any) -> bool:
    return getattr(generator, "gi_running", False) or getattr(generator, "ag_running", False)


def _content_type(response: Any) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip()


def _decoded(body: bytes, content_type: str) -> Any:
    if content_type.endswith("json"):
        return msgspec.json.decode(body)
    return body.decode(errors="replace") if content_type.startswith("text/") else Binary(body, content_type)


class _Body(Collector):
    def __init__(self, content_type: str) -> None:
        self._content_type = content_type
        self._is_kept = content_type.endswith("json") or content_type.startswith("text/") or env.flag(AGENT_AUDIO)
        self._parts: list[bytes] = []

    def add(self, chunk: bytes) -> bool:
        if self._is_kept:
            self._parts.append(chunk)
        return True

    def reply(self) -> Any:
        try:
            return _decoded(b"".join(self._parts), self._content_type)
        except msgspec.DecodeError:
            return None  # The caller did not read all of it.


class _Events(Collector):
    """Model providers put each event's JSON on one line."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._line = bytearray()

    def add(self, chunk: bytes) -> bool:
        self._line += chunk
        if b"\n" not in chunk:
            return False
        *lines, self._line = self._line.split(b"\n")
        has_content = False
        for line in lines:
            if line.startswith(b"data:") and line[5:].lstrip().startswith(b"{"):
                has_content |= self._collector.add(msgspec.json.decode(line[5:]))
        return has_content

    def reply(self) -> Any:
        return self._collector.reply()
