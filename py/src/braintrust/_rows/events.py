"""Checks the fields of what is logged. Every fault is a ValueError that names the field."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

from .ids import new_uuid, timestamp
from .values import Snapshot

#: A cosine of equal vectors can exceed 1 by a few steps of a 32-bit float.
_ROUNDING = 1e-6
_AUDIT_SOURCES = ("external", "app", "api")
# They would move the row to another object or trace.
_RESERVED = ("experiment_id", "dataset_id", "project_id", "prompt_session_id", "log_id", "span_id", "root_span_id")


def checked(event: Mapping[str, Any]) -> dict[str, Any]:
    """A copy without the fields that are None, in which the fields that have rules follow them."""
    row = {}
    for field, value in event.items():
        if value is not None:
            check = _CHECKS.get(field)
            row[field] = value if check is None else check(value)
    return row


def row_id(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError(f"id must be a string that is not empty, got {value!r}")
    return str.__str__(value)


def feedback_rows(
    id: str, fields: dict[str, Any], comment: str | None, metadata: object, source: str | None, now: float
) -> list[dict[str, Any]]:
    source = source or "external"
    if source not in _AUDIT_SOURCES:
        raise ValueError(f"source must be one of {', '.join(_AUDIT_SOURCES)}, got {source!r}")
    id, fields = row_id(id), checked(fields)
    if not fields and comment is None:
        raise ValueError("Feedback needs at least one of scores, expected, tags and comment")
    audit = {"_audit_source": source, "_audit_metadata": None if metadata is None else _metadata(metadata)}
    rows = [{"id": id, **fields, **audit, "_is_merge": True}] if fields else []
    if comment is not None:
        note = {"id": new_uuid(), "created": timestamp(now), "origin": {"id": id}, "comment": {"text": comment}}
        rows.append({**note, **audit})
    return rows


def _named(field: str, value: object) -> Mapping[str, Any]:
    if type(value) is not dict and not isinstance(value, Mapping):
        raise ValueError(f"{field} must be a dict, got {type(value).__name__}")
    for name in value:
        if not isinstance(name, str):
            raise ValueError(f"The keys of {field} must be strings, got {name!r}")
    return value


def _number(value: Any) -> float | None:
    """The value as a plain number, or None if it is no number. Decimals and the scalars of NumPy and PyTorch count."""
    if type(value) is float or type(value) is int:
        return value
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        return None
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None  # An array of several numbers, for one.


def checked_score(name: str, value: Any) -> float | None:
    """The score as a plain number from 0 to 1. None and booleans stay as they are."""
    if (type(value) is float and 0.0 <= value <= 1.0) or value is None or value is True or value is False:
        return value
    score = _number(value)
    if score is None or not -_ROUNDING <= score <= 1 + _ROUNDING:
        raise ValueError(f"The score {name!r} must be None or a number from 0 to 1, got {value!r:.200}")
    return 0.0 if score < 0 else 1.0 if score > 1 else score


def _scores(scores: object) -> dict[str, float | None]:
    result = {}
    for name, value in _named("scores", scores).items():
        result[name] = int(value) if type(value) is bool else checked_score(name, value)
    return result


def _metrics(metrics: object) -> dict[str, float]:
    """Providers give None for what they did not count, and tables give NaN. Neither is a measurement."""
    result = {}
    for name, value in _named("metrics", metrics).items():
        if value is None:
            continue
        number = _number(value)
        if number is None:
            raise ValueError(f"The metric {name!r} must be a number, got {value!r:.200}")
        if -math.inf < number < math.inf:
            result[name] = number
    return result


def _metadata(metadata: object) -> object:
    if type(metadata) is not dict and not isinstance(metadata, Mapping):
        plain = Snapshot(keep_attachments=True).copy(metadata)
        metadata = plain if isinstance(plain, dict) else metadata
    return _named("metadata", metadata)


def _tags(tags: object) -> list[str]:
    if not isinstance(tags, list | tuple | set | frozenset) or not all(isinstance(tag, str) for tag in tags):
        raise ValueError(f"tags must be a list, tuple or set of strings, got {tags!r}")
    if len(set(tags)) < len(tags):
        raise ValueError(f"tags must be distinct, got {tags!r}")
    return list(tags)


def _merge_paths(paths: Any) -> list[list[str]]:
    is_valid = isinstance(paths, list | tuple) and all(
        isinstance(path, list | tuple) and all(isinstance(key, str) for key in path) for path in paths
    )
    if not is_valid:
        raise ValueError(f"_merge_paths must be a list of lists of strings, got {paths!r}")
    return [list(path) for path in paths]


def _refuse(field: str) -> Callable[[object], None]:
    def refuse(_: object) -> None:
        raise ValueError(f"{field} is set by the SDK and cannot be logged. Put it in metadata instead.")

    return refuse


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "id": row_id,
    "scores": _scores,
    "metrics": _metrics,
    "metadata": _metadata,
    "tags": _tags,
    "span_attributes": lambda value: _named("span_attributes", value),
    "_merge_paths": _merge_paths,
    **{field: _refuse(field) for field in (*_RESERVED, "span_parents", "_is_merge", "_array_delete")},
}
