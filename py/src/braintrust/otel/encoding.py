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

_ONE_BYTE = [bytes([number]) for number in range(128)]
_kind_and_times = struct.Struct("<BBBQBQ").pack
_fixed64 = struct.Struct("<BQ").pack
_fixed32 = struct.Struct("<I").pack
_double = struct.Struct("<Bd").pack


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
    parent = span.parent
    parts = [
        _ids(span.context),
        b"\x22\x08" + parent.span_id.to_bytes(8, "big") if parent else b"",
        _text(b"\x2a", span.name),
        # OTLP counts the kinds from 1.
        _kind_and_times(0x30, span.kind.value + 1, 0x39, span.start_time or 0, 0x41, span.end_time or 0),
        _attributes(b"\x4a", attributes),
        _number(b"\x50", span.dropped_attributes),
        *map(_event, span.events),
        _number(b"\x60", span.dropped_events),
        *map(_link, span.links),
        _number(b"\x70", span.dropped_links),
        _status(span.status),
        b"\x85\x01" + _flags(parent),
    ]
    return _field(b"\x0a", source + _field(b"\x12", scope + _field(b"\x12", b"".join(parts))))


def _ids(context: SpanContext) -> bytes:
    ids = b"\x0a\x10%b\x12\x08%b" % (context.trace_id.to_bytes(16, "big"), context.span_id.to_bytes(8, "big"))
    return ids + _text(b"\x1a", context.trace_state.to_header()) if context.trace_state else ids


def _flags(context: SpanContext | None) -> bytes:
    """Bit 8 says that bit 9 is known, and bit 9 that the span is in another process."""
    return _fixed32(0x300 if context and context.is_remote else 0x100)


def _event(event: Event) -> bytes:
    body = _fixed64(0x09, event.timestamp) + _text(b"\x12", event.name) + _attributes(b"\x1a", event.attributes)
    return _field(b"\x5a", body + _number(b"\x20", event.dropped_attributes))


def _link(link: Link) -> bytes:
    body = _ids(link.context) + _attributes(b"\x22", link.attributes) + _number(b"\x28", link.dropped_attributes)
    return _field(b"\x6a", body + b"\x35" + _flags(link.context))


def _status(status: Status) -> bytes:
    return _field(b"\x7a", _text(b"\x12", status.description) + _number(b"\x18", status.status_code.value))


def _attributes(tag: bytes, attributes: Mapping[str, Any] | None) -> bytes:
    parts = []
    for key, value in attributes.items() if attributes else ():
        kind = type(value)
        is_short = len(value) <= 256 if kind is str else kind is int or kind is bool
        parts.append((_known_pair if is_short else _pair)(tag, key, value))
    return b"".join(parts)


def _pair(tag: bytes, key: str, value: Any) -> bytes:
    return _field(tag, _key(key) + _field(b"\x12", _value(value)))


#: Model names, operations and the like recur in every span. `typed` keeps 1 and True apart.
_known_pair = lru_cache(maxsize=1024, typed=True)(_pair)


@lru_cache(maxsize=1024)
def _key(key: str) -> bytes:
    return _text(b"\x0a", str(key))


def _value(value: Any) -> bytes:
    if isinstance(value, str):
        return _field(b"\x0a", value.encode("utf-8", "backslashreplace"))
    if isinstance(value, bool):
        return b"\x10" + _ONE_BYTE[value]
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return b"\x18" + _varint(value % 2**64)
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
    return tag + _varint(number) if number else b""


def _field(tag: bytes, data: bytes) -> bytes:
    size = len(data)
    return tag + (_ONE_BYTE[size] if size < 128 else _varint(size)) + data


def _varint(number: int) -> bytes:
    if 128 <= number < 16384:
        return bytes((number & 127 | 128, number >> 7))
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    digits.append(number)
    return bytes(digits)
