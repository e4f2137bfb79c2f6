"""Reads the objects of client libraries as plain data.

Not with `model_dump`: its first use builds a schema, which takes up to 200 ms, and it warns about any value that the
library's types do not expect.
"""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, ValuesView
from functools import lru_cache
from math import isfinite
from typing import Any

import msgspec

from braintrust._rows.capture import Captured, capture
from braintrust._rows.credentials import REDACTED, are_harmless
from braintrust._rows.plain import plain_keys
from braintrust._rows.values import Snapshot
from braintrust.tracing.attachments import BaseAttachment

from .endpoint import Fields
from .media import MEDIA_KEYS, with_attachments

#: Any other model is the user's own. It may hide fields, so it is left to the usual rules for logged values.
_LIBRARIES = ("openai.", "anthropic.", "litellm.", "google.genai.", "langchain_core.")
_SCALARS = frozenset({str, int, bool})
_MCP_SECRETS = frozenset({"authorization", "headers"})
_SPECIAL_KEYS = MEDIA_KEYS | _MCP_SECRETS
_NOT_GIVEN = frozenset({"NotGiven", "Omit"})


def fields(value: Any) -> Fields:
    """The fields of a model or dict, not copied. Anything else has none."""
    if type(value) is dict:
        return value
    if value is None:
        return {}
    extra = getattr(value, "__pydantic_extra__", None)
    if extra:
        return {**value.__dict__, **extra}
    own: Fields | None = getattr(value, "__dict__", None)
    return own or (dict(value) if isinstance(value, Mapping) else {})


def is_given(value: Any) -> bool:
    return type(value).__name__ not in _NOT_GIVEN


def plain(value: Any, nulls: bool = False) -> Any:
    """A copy in which models are dicts and inline media are attachments. `nulls` keeps a model's empty fields."""
    kind: type = type(value)
    if kind is list or kind is tuple:
        return [item if type(item) is str else plain(item, nulls) for item in value]
    if kind is dict:
        own, keeps_nulls = value, True
    elif kind in _SCALARS or value is None:
        return value
    elif kind is float:
        return value if isfinite(value) else Snapshot().copy(value)  # A log probability may be minus infinity.
    elif is_library_model(kind):
        own, keeps_nulls = fields(value), nulls
    else:
        return _other(value, nulls)
    copy: Fields = {}
    needs_a_look = False
    for key, item in own.items():
        if item is None:
            if keeps_nulls:
                copy[key] = None
            continue
        if type(item) in _SCALARS:
            copy[key] = item
        elif type(item).__name__ not in _NOT_GIVEN:
            copy[key] = plain(item, nulls)
        if key in _SPECIAL_KEYS:
            needs_a_look = True
    if not needs_a_look:
        return copy
    if copy.get("type") == "mcp":
        # A remote tool server's headers may have any name.
        copy.update(dict.fromkeys(copy.keys() & _MCP_SECRETS, REDACTED))
    return with_attachments(copy)


@lru_cache(maxsize=2048)
def is_library_model(kind: type) -> bool:
    return str(kind.__module__).startswith(_LIBRARIES) and hasattr(kind, "model_dump")


def _other(value: Any, nulls: bool) -> Any:
    if isinstance(value, str | bytes | BaseAttachment):
        return value
    if isinstance(value, Mapping):
        return plain(dict(value), nulls)
    return plain(list(value), nulls) if isinstance(value, list | deque | ValuesView) else Captured(value)


def logged(value: Any) -> Any:
    """A part of a request, without credentials and with attachments. It is not copied if that would change nothing."""
    keys = plain_keys(value)
    if keys is not None and _SPECIAL_KEYS.isdisjoint(keys) and are_harmless(keys):
        return value
    return capture(plain(value))


def reusable(value: Any) -> Any:
    """The argument with lists in place of iterators, so that both the span and the provider get their items."""
    if type(value) is not list:
        if type(value) is str or not (isinstance(value, tuple) or _may_run_out(value)):
            return value
        value = value if isinstance(value, tuple) else list(value)
    copy = None
    for index, item in enumerate(value):
        if type(item) is dict and (type(item.get("content")) is not str or "tool_calls" in item):
            for key in ("content", "tool_calls"):
                inner = item.get(key)
                if inner is not None and type(inner) is not str and (listed := reusable(inner)) is not inner:
                    copy = copy or list(value)
                    copy[index] = {**copy[index], key: listed}
    return copy or value


def _may_run_out(value: Any) -> bool:
    """An object that only has `__iter__` may hand out the same iterator each time."""
    return isinstance(value, Iterable) and not isinstance(value, Collection) and not hasattr(value, "model_dump")


def schema_format(format: Any) -> Any:
    """A pydantic class as the response format that it stands for."""
    if isinstance(format, type) and hasattr(format, "model_json_schema"):
        return {"type": "json_schema", "json_schema": {"name": format.__name__, "schema": format.model_json_schema()}}
    return format


class Text(list[str]):
    """A string that is still arriving. Adding to a string each time would take quadratic time."""


def joined(value: Any) -> Any:
    """A copy with a string for each `Text`."""
    kind = type(value)
    if kind is Text:
        return "".join(value)
    if kind is dict:
        return {key: joined(item) for key, item in value.items()}
    return [joined(item) for item in value] if kind is list else value


def append_text(target: Fields, key: str, text: str) -> None:
    so_far = target.get(key)
    if type(so_far) is Text:
        so_far.append(text)
    else:
        target[key] = Text((so_far or "", text))


def json_or_text(text: Any) -> Any:
    """A tool's arguments, which a model may have cut short or got wrong."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, TypeError, msgspec.DecodeError):
        return text
