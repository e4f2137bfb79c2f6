"""Applies the user's masking function to a row, or to the fields of an experiment or a dataset."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

from .events import checked
from .values import Snapshot

Mask = Callable[[Any], Any]
#: They place a row or direct its merge. Every other field is masked, also one that the SDK does not know.
_STRUCTURE = {
    *("id", "span_id", "root_span_id", "span_parents", "created", "origin", "dataset_record_id"),
    *("_is_merge", "_merge_paths", "_object_delete", "_array_delete", "_parent_id", "_audit_source"),
}
#: The service and the evals read these, and they hold none of the user's text.
_OWN_ATTRIBUTES = ("type", "purpose", "exec_counter", "log_level")
_TIMES = ("start", "end")


def masked(row: dict[str, Any], mask: Mask) -> dict[str, Any]:
    """A masked copy, in which every field has a type that the service accepts.

    The function gets plain data of its own, so changing it in place harms nothing.
    """
    result: dict[str, Any] = {}
    failures: list[str] = []
    for field, value in row.items():
        if value is None or field in _STRUCTURE:
            result[field] = value
        elif field in ("scores", "metrics"):
            result[field] = _numbers(field, value, mask, failures)
        else:
            result[field] = _MASKERS.get(field, _anything)(field, value, mask)
    for field in row:
        # In a merge, a null would wipe what an earlier write had put there.
        if result[field] is None and row[field] is not None:
            del result[field]
    if failures:
        result["error"] = "; ".join([str(result["error"]), *failures] if result.get("error") else failures)
    return result


def masked_settings(fields: dict[str, Any], mask: Mask | None) -> dict[str, Any]:
    """For an experiment, a dataset or a function's call. Its name and links identify it, and so stay."""
    if mask is None:
        return fields
    texts: dict[str, Any] = {name: fields[name] for name in ("metadata", "description", "tags") if name in fields}
    return {**{name: value for name, value in fields.items() if name not in texts}, **masked(texts, mask)}


class _Withheld(str):
    """The message that takes the place of a value which could not be masked. It never quotes the value."""


def _anything(field: str, value: Any, mask: Mask) -> Any:
    try:
        return mask(Snapshot(keep_attachments=True).copy(value))
    except Exception as error:
        return _Withheld(f"ERROR: Failed to mask field '{field}' - {type(error).__name__}")


def _wrong_type(field: str, result: object) -> str:
    return f"ERROR: Failed to mask field '{field}' - got {type(result).__name__}"


def _text(field: str, value: Any, mask: Mask) -> str:
    result = _anything(field, value, mask)
    return str.__str__(result) if isinstance(result, str) else _wrong_type(field, result)


def _object(field: str, value: Any, mask: Mask) -> dict[str, Any] | None:
    result = _anything(field, value, mask)
    if result is None or type(result) is dict:
        return result
    plain = Snapshot(keep_attachments=True).copy(result)
    if type(plain) is dict:
        return plain
    return {"error": plain if type(result) is _Withheld else _wrong_type(field, result)}


def _error(field: str, value: Any, mask: Mask) -> Any:
    # Without an error the span would pass for a success.
    return _anything(field, value, mask) or (value and "<masked>")


def _tags(field: str, tags: list[str], mask: Mask) -> list[str]:
    results = (_anything(field, tag, mask) for tag in tags)
    texts = (tag if isinstance(tag, str) else _wrong_type(field, tag) for tag in results if tag is not None)
    return list(dict.fromkeys(map(str.__str__, texts)))


def _attributes(field: str, attributes: dict[str, Any], mask: Mask) -> dict[str, Any]:
    others = dict(attributes)
    own = {name: others.pop(name) for name in _OWN_ATTRIBUTES if name in others}
    if (name := others.pop("name", None)) is not None:
        own["name"] = _text("name", name, mask)
    return {**((others and _object(field, others, mask)) or {}), **own}


def _comment(field: str, comment: Any, mask: Mask) -> dict[str, str]:
    return {"text": _text(field, comment.get("text") if type(comment) is dict else comment, mask)}


def _classifications(field: str, value: Any, mask: Mask) -> Any:
    result = _object(field, value, mask)
    return result if result and all(isinstance(items, list) for items in result.values()) else _dropped(field)


def _numbers(field: str, numbers: dict[str, Any], mask: Mask, failures: list[str]) -> dict[str, Any] | None:
    """Scores or metrics. Whatever the function does, a span keeps its times, without which it would never end."""
    times = {name: numbers[name] for name in _TIMES if name in numbers and field == "metrics"}
    if len(times) == len(numbers):
        return numbers
    result = _anything(field, numbers, mask)
    if type(result) is _Withheld:
        failures.append(result)
        return times or None
    try:
        return {**checked({field: result}).get(field, {}), **times} or None
    except ValueError:
        # A function that is written for text. Only the names here are text, so it is asked about each of them.
        kept = {name: number for name, number in numbers.items() if name in times or _text(field, name, mask) == name}
        if len(kept) < len(numbers):
            _dropped(field)
        return kept or None


@cache
def _dropped(field: str) -> None:
    """Warns once for each field."""
    logging.getLogger("braintrust").warning("The masking function's result for %s is not valid, and is left out", field)


_MASKERS: dict[str, Callable[[str, Any, Mask], Any]] = {
    "metadata": _object,
    "context": _object,
    "_audit_metadata": lambda field, value, mask: _object("metadata", value, mask),
    "error": _error,
    "tags": _tags,
    "span_attributes": _attributes,
    "classifications": _classifications,
    "description": _text,
    "comment": _comment,
}
