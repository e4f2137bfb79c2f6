"""Applies the user's masking function to a span.

The function was written for rows. So it is given what the service would make of the attributes: JSON text is parsed,
flattened messages are put together, and attributes without a field of their own come as one object, like `metadata`.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from braintrust._rows.masking import Mask, masked
from braintrust._rows.otel_attributes import FIELDS, OBJECT_FIELDS, grouped
from braintrust._rows.values import Snapshot

from .routes import PARENT

# The service needs these to place a span and to give it a type.
_UNMASKED = (PARENT, "braintrust.otel.preserve_attributes", "gen_ai.operation.name")
_TYPES: dict[str, Any] = {**dict.fromkeys((*OBJECT_FIELDS, "context"), dict), "tags": list | tuple}
_ERRORS = ("exception.message", "exception.stacktrace")


def rebuilt(span: ReadableSpan, attributes: Mapping[str, Any], mask: Mask | None = None) -> ReadableSpan:
    """A copy of the span with other attributes, masked but for its resource and scope."""
    name, events, links, status = span.name, span.events, span.links, span.status
    if mask is not None:
        name = _masked("span_attributes", {"name": name}, mask)["name"]
        attributes = masked_attributes(attributes, mask)
        events = [Event(each.name, masked_attributes(each.attributes, mask), each.timestamp) for each in events]
        links = [Link(each.context, masked_attributes(each.attributes, mask)) for each in links]
        if status.description:
            status = Status(status.status_code, str(_masked("error", status.description, mask)))
    return ReadableSpan(
        name,
        span.context,
        span.parent,
        span.resource,
        attributes,
        events,
        links,
        span.kind,
        status=status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def masked_attributes(attributes: Mapping[str, Any] | None, mask: Mask) -> dict[str, Any]:
    known, others = grouped(attributes or {})
    kept = {key: others.pop(key) for key in _UNMASKED if key in others}
    result = {key: _masked("error", others.pop(key), mask) for key in _ERRORS if key in others}
    if others:
        parsed = {key: _parsed(value, "{[") for key, value in others.items()}
        changed = _masked("metadata", parsed, mask)
        for key, value in (changed or {}).items():
            result[key] = _restored(value, parsed[key], others[key]) if key in others else value
    for name, value in known.items():
        if name.endswith("."):
            result.update(_flattened(name[:-1], _masked(FIELDS[name], value, mask)))
        else:
            parsed = _parsed(value, '{["' if name.endswith("_json") else "{[")
            result[name] = _restored(_masked(FIELDS[name], parsed, mask), parsed, value)
    return {key: value for key, value in {**result, **kept}.items() if value is not None}


def _masked(field: str, value: Any, mask: Mask) -> Any:
    """Scores and metrics that could not be masked give way to the message that says so."""
    if not _fits(field, value):
        field = "input"  # That may be anything.
    row = masked({field: value}, mask)
    return Snapshot().copy(row.get(field, row.get("error")))


def _fits(field: str, value: Any) -> bool:
    """Rows are checked before they are masked, and attributes are not."""
    if field in ("scores", "metrics"):
        return isinstance(value, dict) and all(isinstance(each, int | float) for each in value.values())
    return isinstance(value, _TYPES.get(field, object))


def _parsed(value: Any, openers: str) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(tuple(openers)):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def _restored(value: Any, parsed: Any, original: Any) -> Any:
    """What came as JSON text goes back as JSON text."""
    if parsed is original or value is None:
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _flattened(f"{name}.{key}", each)
    elif isinstance(value, list) and any(isinstance(each, dict) for each in value):
        yield from _flattened(name, dict(enumerate(value)))
    else:
        yield name, value
