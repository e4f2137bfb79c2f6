"""Reads the body of an OTLP trace request, in protobuf or JSON, into spans with plain values."""

import base64
import math
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from braintrust._local.http_types import Json, Refusal

from .validation import items, optional, parse_object

#: The fields of each protobuf message that the mapping uses: their JSON names and types. `*` marks a repeated one.
_MESSAGES = {
    "Request": {1: "resourceSpans *ResourceSpans"},
    "ResourceSpans": {2: "scopeSpans *ScopeSpans"},
    "ScopeSpans": {2: "spans *Span"},
    "Span": {
        1: "traceId id",
        2: "spanId id",
        4: "parentSpanId id",
        5: "name text",
        7: "startTimeUnixNano fixed",
        8: "endTimeUnixNano fixed",
        9: "attributes *KeyValue",
        11: "events *Event",
        15: "status Status",
    },
    "Event": {2: "name text", 3: "attributes *KeyValue"},
    "Status": {2: "message text", 3: "code int"},
    "KeyValue": {1: "key text", 2: "value Value"},
    "Value": {
        1: "stringValue text",
        2: "boolValue int",
        3: "intValue int",
        4: "doubleValue double",
        5: "arrayValue Array",
        6: "kvlistValue Map",
        7: "bytesValue bytes",
    },
    "Array": {1: "values *Value"},
    "Map": {1: "values *KeyValue"},
}
_SCALARS: dict[str, Any] = {
    "id": bytes.hex,
    "text": bytes.decode,
    "bytes": lambda data: base64.b64encode(data).decode(),
    "int": lambda number: number - 2**64 if number >= 2**63 else number,
    "fixed": lambda data: struct.unpack("<Q", data)[0],
    "double": lambda data: struct.unpack("<d", data)[0],
}


class Span(NamedTuple):
    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start: float
    end: float
    attributes: Json
    events: list[tuple[str, Json]]
    #: The description of an error status. None for any other status.
    failure: str | None


def read_spans(body: bytes, is_json: bool) -> list[Span]:
    try:
        request = parse_object(body) if is_json else _message("Request", body)
        scopes = [scope for resource in items(request, "resourceSpans") for scope in items(resource, "scopeSpans")]
        return [_span(span) for scope in scopes for span in items(scope, "spans")]
    except (ValueError, TypeError, IndexError, OverflowError, struct.error) as error:
        raise Refusal(400, f"The body is not an OTLP trace request: {error}") from None


def _message(name: str, data: bytes) -> Json:
    """A protobuf message, in the form that OTLP gives it in JSON."""
    message: Json = {}
    for number, raw in _fields(data):
        if number in _MESSAGES[name]:
            key, kind = _MESSAGES[name][number].split()
            if kind[0] == "*":
                message.setdefault(key, []).append(_message(kind[1:], raw))
            else:
                message[key] = _SCALARS[kind](raw) if kind in _SCALARS else _message(kind, raw)
    return message


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == 0:
            value, at = _varint(data, at)
            yield number, value
            continue
        size, at = _varint(data, at) if wire_type == 2 else ({1: 8, 5: 4}.get(wire_type, -1), at)
        if not 0 <= size <= len(data) - at:
            raise ValueError("a field is cut short or of an unknown type")
        yield number, data[at : at + size]
        at += size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for count in range(10):
        number |= (data[at + count] & 127) << 7 * count
        if data[at + count] < 128:
            return number, at + count + 1
    raise ValueError("a number is too long")


def _span(span: Json) -> Span:
    status = optional(span, "status", dict) or {}
    return Span(
        _id(span, "traceId", 32),
        _id(span, "spanId", 16),
        _id(span, "parentSpanId", 16) if (optional(span, "parentSpanId") or "").strip("0") else None,
        optional(span, "name") or "",
        _seconds(span, "startTimeUnixNano"),
        _seconds(span, "endTimeUnixNano"),
        _attributes(span, "attributes"),
        [(optional(event, "name") or "", _attributes(event, "attributes")) for event in items(span, "events")],
        (optional(status, "message") or "") if status.get("code") in (2, "STATUS_CODE_ERROR") else None,
    )


def _id(span: Json, name: str, digits: int) -> str:
    id: str = optional(span, name) or ""
    if not re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", id):
        raise ValueError(f"{name} must have {digits} hexadecimal digits, not {id[:40]!r}")
    return id.lower()


def _seconds(span: Json, name: str) -> float:
    nanoseconds = int(span.get(name) or 0)
    if not 0 <= nanoseconds < 2**64:
        raise ValueError(f"{name} is out of range")
    return nanoseconds / 10**9


def _attributes(source: Json, name: str) -> Json:
    return {optional(pair, "key") or "": _value(optional(pair, "value", dict) or {}) for pair in items(source, name)}


def _value(value: Json) -> Any:
    if "arrayValue" in value:
        return [_value(each) for each in items(optional(value, "arrayValue", dict) or {}, "values")]
    if "kvlistValue" in value:
        return _attributes(optional(value, "kvlistValue", dict) or {}, "values")
    if "doubleValue" in value:
        number = float(value["doubleValue"])
        return number if math.isfinite(number) else {"inf": "Infinity", "-inf": "-Infinity"}.get(str(number), "NaN")
    if "intValue" in value:
        return int(value["intValue"])
    if "boolValue" in value:
        return bool(value["boolValue"])
    return optional(value, "stringValue" if "stringValue" in value else "bytesValue")
