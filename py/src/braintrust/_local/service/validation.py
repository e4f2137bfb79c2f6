"""Reads the fields of a request, and answers 400 for one of the wrong type."""

import re
from typing import Any

from braintrust._local.http_types import Json, Refusal, decode, encode
from braintrust._rows.xact_ids import load_pretty_xact

_TYPE_NAMES = {str: "a string", int: "an integer", bool: "true or false", list: "an array", dict: "an object"}


def optional(source: Json, name: str, kind: type = str) -> Any:
    value = source.get(name)
    if value is not None and type(value) is not kind:
        raise Refusal(400, f"{name} must be {_TYPE_NAMES[kind]}, not {encode(value)[:80]}")
    return value


def required(source: Json, name: str, kind: type = str) -> Any:
    value = optional(source, name, kind)
    if value is None or value == "":
        raise Refusal(400, f"{name} is required")
    return value


def items(source: Json, name: str, kind: type = dict) -> list[Any]:
    """An optional array whose items all have one type."""
    values: list[Any] = optional(source, name, list) or []
    if any(type(value) is not kind for value in values):
        raise Refusal(400, f"Each item of {name} must be {_TYPE_NAMES[kind]}")
    return values


def parse_object(data: bytes) -> Json:
    try:
        body = decode(data.decode() or "{}")
    except ValueError as error:
        raise Refusal(400, f"The body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise Refusal(400, "The body must be a JSON object")
    return body


def parse_count(value: Any, name: str, default: int | None) -> int | None:
    if value is None:
        return default
    if not re.fullmatch("[0-9]{1,18}", str(value)):
        raise Refusal(400, f"{name} must be a whole number, 0 or more, not {value!r}")
    return int(value)


def parse_version(version: Any) -> int:
    """A transaction id, from its decimal or its 16-digit hexadecimal form."""
    text = str(version)
    if re.fullmatch("[0-9a-fA-F]{16}", text):
        return min(int(load_pretty_xact(text)), 2**63 - 1)
    if not re.fullmatch("[0-9]{1,20}", text):
        raise Refusal(400, f"Invalid version {text!r}: expected a transaction id")
    return min(int(text), 2**63 - 1)
