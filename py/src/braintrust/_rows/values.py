"""Turns any Python value into JSON. No value makes it fail."""

import base64
import json
from typing import Any

import msgspec

from .plain import LARGEST, MAX_DEPTH, is_vector
from .readers import reader_for
from .readers.base import TOO_LARGE, Lossy, text_of
from .uploads import BinaryValue, Upload, content_type_of

#: A value that refers to the same containers over and over can be exponentially large as JSON.
MAX_CONTAINERS = 5_000_000
_encode = msgspec.json.encode


class Snapshot:
    """Copies values as plain JSON data by the rules for logs, and collects the attachments in them.

    Bytes that are not text become an attachment if the caller will upload it, which it says with `keep_attachments`
    or by passing the list of `uploads` to add to. Otherwise they become a data URL.
    """

    __slots__ = ("_ancestors", "_containers", "_keep_attachments", "_may_upload", "attachments")
    #: Whether the fields that a class keeps out of its `repr` are left out.
    _hides = True

    def __init__(self, keep_attachments: bool = False, uploads: list[Any] | None = None) -> None:
        self.attachments: list[Any] = [] if uploads is None else uploads
        self._keep_attachments = keep_attachments
        self._may_upload = keep_attachments or uploads is not None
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
            return value if -LARGEST <= value <= LARGEST else _out_of_range(value)
        ancestors, identity = self._ancestors, id(value)
        if identity in ancestors:
            return self._lossy(Lossy("<circular reference>", "contains itself"))
        if len(ancestors) >= MAX_DEPTH:
            return self._lossy(Lossy("<max depth exceeded>", f"is nested more than {MAX_DEPTH} deep"))
        self._containers += 1
        if self._containers > MAX_CONTAINERS:
            return self._lossy(TOO_LARGE)
        ancestors.add(identity)
        try:
            if kind is dict:
                return self._dict(value.copy())
            return self._list(value) if kind is list or kind is tuple else self._object(value)
        except Exception as error:
            return self._failed(kind, error)
        finally:
            ancestors.discard(identity)

    def _dict(self, own: dict[Any, Any]) -> dict[str, Any]:
        self._containers += len(own) // 10
        has_odd_keys = False
        for key, item in own.items():
            if type(item) is not str:
                own[key] = self.copy(item)
            if type(key) is not str:
                has_odd_keys = True
        return self._with_text_keys(own) if has_odd_keys else own

    def _list(self, items: Any) -> list[Any]:
        self._containers += len(items) // 10
        if len(items) > 32 and is_vector(items):
            return list(items)
        copy = self.copy
        return [item if type(item) is str else copy(item) for item in items]

    def _with_text_keys(self, own: dict[Any, Any]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, item in own.items():
            name = key if type(key) is str else self._key(key)
            if name in result or (type(key) is not str and name != key and name in own):
                name = self._lossy(Lossy(f"{name} ({len(result)})", f"has two keys that both read {name!r:.100}"))
            result[name] = item
        return result

    def _key(self, key: object) -> str:
        may_upload, self._may_upload = self._may_upload, False
        try:
            plain = self.copy(key)
        finally:
            self._may_upload = may_upload
        return text_of(tuple(plain) if type(plain) is list else plain)

    def _object(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Upload):
            if self._keep_attachments:
                return value
            self.attachments.append(value)
            return dict(value.reference)
        if kind is bytes:
            return self._bytes(value)
        read = reader_for(kind)(value, self._hides)
        if type(read) is dict:
            return self._dict(read.copy())
        if type(read) is list:
            return self._list(read)
        return self._lossy(read) if type(read) is Lossy else self.copy(read)

    def _bytes(self, data: bytes) -> Any:
        if b"\0" not in data:
            try:
                return data.decode()
            except UnicodeDecodeError:
                pass
        if self._may_upload:
            return self._object(BinaryValue(data))
        return f"data:{content_type_of(data)};base64,{base64.b64encode(data).decode()}"

    def _lossy(self, loss: Lossy) -> Any:
        return loss.placeholder if isinstance(loss.placeholder, str) else self._dict(loss.placeholder)

    def _failed(self, kind: type, error: Exception) -> Any:
        return f"<{kind.__name__} could not be logged: {type(error).__name__}>"


class ArgumentCopy(Snapshot):
    """For values that a function or a prompt is given to work with, so that no field may be missing."""

    __slots__ = ()
    _hides = False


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
        text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
