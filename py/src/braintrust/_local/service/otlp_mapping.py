"""Turns an OpenTelemetry span into a row, by the mapping that Braintrust documents."""

import contextlib
from datetime import datetime, timezone
from typing import Any

from braintrust._local.http_types import Json, decode
from braintrust._rows.otel_attributes import FIELDS, grouped

from .merge import deep_merge
from .otlp_body import Span
from .row_writes import is_number

#: These stay text even if they look like JSON.
_PLAIN = {
    *("braintrust.input", "braintrust.output", "braintrust.expected"),
    *("gen_ai.prompt", "gen_ai.completion", "ai.response.text"),
}
_TOKENS = {
    "input_tokens": "prompt_tokens",
    "prompt_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "completion_tokens": "completion_tokens",
    "total_tokens": "tokens",
}
_TYPES = {"chat": "llm", "execute_tool": "tool"}
_MESSAGE_EVENTS = {
    "gen_ai.system.message": ("input", "system"),
    "gen_ai.user.message": ("input", "user"),
    "gen_ai.tool.message": ("input", "tool"),
    "gen_ai.assistant.message": ("output", "assistant"),
    "gen_ai.choice": ("output", "assistant"),
}


def row_of(span: Span) -> Json:
    known, others = grouped(span.attributes)
    others.pop("braintrust.parent", None)
    if others.pop("braintrust.otel.preserve_attributes", None) in (True, "true"):
        others = dict(span.attributes)
    row: Json = {
        "id": span.span_id,
        "span_id": span.span_id,
        "root_span_id": span.trace_id,
        "span_parents": [span.parent_id] if span.parent_id else None,
        "created": datetime.fromtimestamp(span.start, timezone.utc).isoformat(),
        "span_attributes": {"name": span.name},
        "metrics": {"start": span.start, "end": span.end},
        "metadata": others,
        "error": _error(span),
    }
    _add_type_and_tools(row, span.attributes)
    for name, field in FIELDS.items():
        if name in known:
            value = _CONVERSIONS.get(name, _parsed)(known[name]) if name not in _PLAIN else known[name]
            _add(row, name, field, value)
    return {**row, **_messages(span)}


def _add(row: Json, name: str, field: str, value: Any) -> None:
    if name == "gen_ai.usage.":
        tokens = {_TOKENS[key]: count for key, count in value.items() if key in _TOKENS and is_number(count)}
        row["metadata"].update({name + key: each for key, each in value.items() if _TOKENS.get(key) not in tokens})
        value = {"tokens": sum(tokens.values()), **tokens} if tokens else {}
    if field in ("input", "output", "expected") or (field == "tags" and isinstance(value, list)):
        row[field] = value
    elif field != "tags" and isinstance(value, dict):
        row[field] = deep_merge(row.get(field) or {}, value)
    else:
        row["metadata"][name] = value


def _parsed(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return decode(value)
    return value


def _request(settings: Json) -> Json:
    model = settings.get("model")
    return {**settings, "model": model.split("/", 1)[-1]} if isinstance(model, str) else settings


def _openinference(messages: Any) -> Any:
    if not isinstance(messages, list):
        return messages
    return [each.get("message", each) if isinstance(each, dict) else each for each in messages]


_CONVERSIONS = {
    "gen_ai.request.": _request,
    "llm.input_messages.": _openinference,
    "llm.output_messages.": _openinference,
}


def _add_type_and_tools(row: Json, attributes: Json) -> None:
    tool, tools = attributes.get("gen_ai.tool.name"), _parsed(attributes.get("gen_ai.agent.tools"))
    if type := "tool" if tool else _TYPES.get(str(attributes.get("gen_ai.operation.name"))):
        row["span_attributes"]["type"] = type
    if names := [tool] if tool else tools if isinstance(tools, list) else None:
        row["metadata"]["tools"] = [
            {"type": "function", "function": {"name": name}} if isinstance(name, str) else name for name in names
        ]


def _messages(span: Span) -> Json:
    found: Json = {}
    for name, attributes in span.events:
        if name in _MESSAGE_EVENTS:
            field, role = _MESSAGE_EVENTS[name]
            message = _parsed(attributes.get("message", attributes))
            found.setdefault(field, []).append(
                {"role": role, **(message if isinstance(message, dict) else {"content": message})}
            )
    return found


def _error(span: Span) -> str | None:
    """An exception that was recorded on a span without an error status was handled."""
    if span.failure is None:
        return None
    exception = next((attributes for name, attributes in reversed(span.events) if name == "exception"), {})
    summary = ": ".join(str(exception[key]) for key in ("exception.type", "exception.message") if key in exception)
    return str(exception.get("exception.stacktrace") or span.failure or summary or "The span's status is ERROR")
