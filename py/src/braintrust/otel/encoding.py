"""Writes one span as an OTLP `ExportTraceServiceRequest`.

A span is encoded when it ends, on the program's own thread, so this writes protobuf's wire format directly: building
message objects first takes several times as long. Each tag is a field's number times 8, plus its wire type.
"""

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status

_SMALL = 2**14
_times = struct.Struct("<BQBQ").pack
_fixed64 = struct.Struct("<BQ").pack
_fixed32 = struct.Struct("<I").pack
_double = struct.Struct("<Bd").pack
_NO_PARENT = b"\x85\x01" + _fixed32(0x100)


class _Varints(dict[int, bytes]):
    """Most numbers are small sizes, and looking one up is far cheaper than a call."""

    def __missing__(self, number: int) -> bytes:
        digits, rest = bytearray(), number
        while rest > 127:
            digits.append(rest & 127 | 128)
            rest >>= 7
        digits.append(rest)
        return self.setdefault(number, bytes(digits)) if number < _SMALL else bytes(digits)


_varints = _Varints()


def encode_source(resource: Resource, attributes: Mapping[str, Any]) -> bytes:
    """The fields of `ResourceSpans` that all spans of a tracer provider share."""
    return _field(b"\x0a", _attributes(b"\x0a", attributes)) + _text(b"\x1a", resource.schema_url)


def encode_scope(scope: InstrumentationScope | None, attributes: Mapping[str, Any] | None) -> bytes:
    """The fields of `ScopeSpans` that all spans of a tracer share."""
    if scope is None:
        return b""
    named = _text(b"\x0a", scope.name) + _text(b"\x12", scope.version) + _attributes(b"\x1a", attributes)
    return _field(b"\x0a", named) + _text(b"\x1a", scope.schema_url)


def encode_request(source: bytes, scope: bytes, span: ReadableSpan, attributes: Mapping[str, Any]) -> bytes:
    """`attributes` are written in place of the span's own."""
    parent, status = span.parent, span.status
    parts = [
        b"",
        _ids(span.context),
        b"\x22\x08%b\x85\x01%b" % (parent.span_id.to_bytes(8, "big"), _flags(parent)) if parent else _NO_PARENT,
        _name_and_kind(span.name, span.kind._value_),
        _times(0x39, span.start_time or 0, 0x41, span.end_time or 0),
        b"\x7a\x00" if status.is_unset else _status(status),
    ]
    _add_attributes(parts, b"\x4a", attributes)
    if dropped := span.dropped_attributes:
        parts.append(_number(b"\x50", dropped))
    if events := span.events:
        parts += (*map(_event, events), _number(b"\x60", span.dropped_events))
    if links := span.links:
        parts += (*map(_link, links), _number(b"\x70", span.dropped_links))
    # The messages around the span go in front of it, so that its text is copied only once.
    size = sum(map(len, parts))
    head = scope + b"\x12" + _varints[size]
    head = source + b"\x12" + _varints[len(head) + size] + head
    parts[0] = b"\x0a" + _varints[len(head) + size] + head
    return b"".join(parts)


@lru_cache(maxsize=512)
def _name_and_kind(name: str, kind: int) -> bytes:
    """OTLP counts the kinds from 1."""
    return _text(b"\x2a", name) + _number(b"\x30", kind + 1)


def _ids(context: SpanContext) -> bytes:
    ids = b"\x0a\x10%b\x12\x08%b" % (context.trace_id.to_bytes(16, "big"), context.span_id.to_bytes(8, "big"))
    return ids + _text(b"\x1a", context.trace_state.to_header()) if context.trace_state else ids


def _flags(context: SpanContext | None) -> bytes:
    """Bit 8 says that bit 9 is known, and bit 9 that the span is in another process."""
    return _fixed32(0x300 if context and context.is_remote else 0x100)


def _event(event: Event) -> bytes:
    body = _fixed64(0x09, event.timestamp) + _text(b"\x12", event.name) + _attributes(b"\x1a", event.attributes)
    return _field(b"\x5a", body + _dropped(b"\x20", event))


def _link(link: Link) -> bytes:
    body = _ids(link.context) + _attributes(b"\x22", link.attributes) + _dropped(b"\x28", link)
    return _field(b"\x6a", body + b"\x35" + _flags(link.context))


def _dropped(tag: bytes, part: Event | Link) -> bytes:
    """OpenTelemetry 1.25 does not tell how many attributes it left out."""
    return _number(tag, getattr(part, "dropped_attributes", 0))


def _status(status: Status) -> bytes:
    return _field(b"\x7a", _text(b"\x12", status.description) + _number(b"\x18", status.status_code.value))


def _attributes(tag: bytes, attributes: Mapping[str, Any] | None) -> bytes:
    parts: list[bytes] = []
    _add_attributes(parts, tag, attributes or {})
    return b"".join(parts)


def _add_attributes(parts: list[bytes], tag: bytes, attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        kind = type(value)
        if kind is str:
            data = value.encode("utf-8", "backslashreplace")
        else:
            data = b"\x18" + _varints[value] if kind is int and 0 <= value < _SMALL else _value(value)
        parts += (_before_value(tag, key, kind is str, len(data)), data)


@lru_cache(maxsize=4096)
def _before_value(tag: bytes, key: str, is_text: bool, size: int) -> bytes:
    """All of an attribute but the last `size` bytes. Most have the same size from span to span."""
    start = b"\x0a" + _varints[size] if is_text else b""
    head = _text(b"\x0a", str(key)) + b"\x12" + _varints[len(start) + size] + start
    return tag + _varints[len(head) + size] + head


def _value(value: Any) -> bytes:
    if isinstance(value, str):
        return _field(b"\x0a", value.encode("utf-8", "backslashreplace"))
    if isinstance(value, bool):
        return b"\x10" + _varints[int(value)]
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return b"\x18" + _varints[value % 2**64]
    if isinstance(value, float):
        return _double(0x21, value)
    if isinstance(value, bytes):
        return _field(b"\x3a", value)
    if isinstance(value, Sequence):
        return _field(b"\x2a", b"".join([_field(b"\x0a", _value(each)) for each in value]))
    if isinstance(value, Mapping):
        return _field(b"\x32", _attributes(b"\x0a", value))
    return b"" if value is None else _value(str(value))


def _text(tag: bytes, text: str | None) -> bytes:
    return _field(tag, text.encode("utf-8", "backslashreplace")) if text else b""


def _number(tag: bytes, number: int) -> bytes:
    return tag + _varints[number] if number else b""


def _field(tag: bytes, data: bytes) -> bytes:
    return tag + _varints[len(data)] + data
