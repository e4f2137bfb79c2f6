"""Turns any Python value into JSON. No value makes it fail."""

import dataclasses
import datetime
import enum
import json
import sys
from collections.abc import Mapping
from typing import Any

import msgspec

from .uploads import Upload

MAX_DEPTH = 96
#: A value that refers to the same containers over and over can be exponentially large as JSON.
MAX_CONTAINERS = 5_000_000
_LARGEST = sys.float_info.max
_encode = msgspec.json.encode


class Snapshot:
    """Copies values as plain JSON data, and collects the attachments in them.

    A type may say how it is logged with a `_logged_value()` method.
    """

    __slots__ = ("_ancestors", "_containers", "_keep_attachments", "attachments")

    def __init__(self, keep_attachments: bool = False) -> None:
        self.attachments: list[Any] = []
        self._keep_attachments = keep_attachments
        self._ancestors: set[int] = set()
        self._containers = 0

    def row(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The row itself is no level of nesting, and is never replaced by a placeholder."""
        return self._dict(fields.copy())

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is str or value is None or kind is bool:
            return value
        if kind is float or kind is int:
            return value if -_LARGEST <= value <= _LARGEST else _out_of_range(value)
        ancestors, identity = self._ancestors, id(value)
        if identity in ancestors:
            return "<circular reference>"
        if len(ancestors) >= MAX_DEPTH:
            return "<max depth exceeded>"
        self._containers += 1
        if self._containers > MAX_CONTAINERS:
            return "<max size exceeded>"
        ancestors.add(identity)
        try:
            if kind is dict:
                return self._dict(value.copy())
            return self._list(value) if kind is list or kind is tuple else self._other(value)
        except Exception as error:
            return f"<{kind.__name__} could not be logged: {type(error).__name__}>"
        finally:
            ancestors.discard(identity)

    def _dict(self, own: dict[Any, Any]) -> dict[str, Any]:
        has_odd_keys = False
        for key, item in own.items():
            if type(item) is not str:
                own[key] = self.copy(item)
            if type(key) is not str:
                has_odd_keys = True
        return {self._key(key): item for key, item in own.items()} if has_odd_keys else own

    def _list(self, items: Any) -> list[Any]:
        copy = self.copy
        return [
            item if (kind := type(item)) is str or (kind is float and -_LARGEST <= item <= _LARGEST) else copy(item)
            for item in items
        ]

    def _key(self, key: object) -> str:
        return _text(key if isinstance(key, tuple) else Snapshot().copy(key))

    def _other(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Upload):
            if self._keep_attachments:
                return value
            self.attachments.append(value)
            return dict(value.reference)
        if hasattr(kind, "_logged_value"):
            return self.copy(value._logged_value())
        if isinstance(value, enum.Enum):
            return self.copy(value.value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int | float):
            return self.copy(int(value) if isinstance(value, int) else float(value))
        if isinstance(value, Mapping):
            return self._dict(dict(value))
        if isinstance(value, list | tuple | set):
            return self._list(value)
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        fields = _structure(value)
        if isinstance(fields, dict):
            return self._dict(fields)
        return _text(value) if fields is NotImplemented else self.copy(fields)


def _structure(value: Any) -> Any:
    """The data in a dataclass, a pydantic model or model class, or a NumPy value; else NotImplemented."""
    kind = type(value)
    if isinstance(value, type):
        schema = getattr(value, "model_json_schema", None) or (hasattr(value, "__fields__") and value.schema)  # type: ignore[attr-defined]
        return schema() if schema else NotImplemented
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    if hasattr(kind, "model_dump"):
        return value.model_dump(exclude_none=True)
    if hasattr(kind, "__fields__") and hasattr(kind, "dict"):
        return value.dict(exclude_none=True)
    # The text of an array leaves most of it out.
    return value.tolist() if hasattr(kind, "tolist") and hasattr(kind, "dtype") else NotImplemented


def _text(value: object) -> str:
    try:
        return str.__str__(str(value))
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def _out_of_range(number: float) -> str:
    if isinstance(number, float):
        return "NaN" if number != number else "Infinity" if number > 0 else "-Infinity"
    # The service reads numbers as doubles, which would make this one infinite. `str` refuses long integers.
    from decimal import Decimal

    return str(Decimal(number)) if number.bit_length() <= 100_000 else hex(number)


def encode(data: object) -> bytes:
    """The JSON of what `Snapshot.copy` gave."""
    try:
        return _encode(data)
    except UnicodeEncodeError:
        # Half of a surrogate pair is no character, and becomes U+FFFD.
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
