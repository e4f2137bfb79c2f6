"""Recognising a case from run to run, and quoting it. Both go by what is logged, so masking applies."""

import hashlib
from typing import Any

import msgspec

from braintrust._rows.masking import Mask, masked
from braintrust._rows.values import Snapshot, encode

from .cases import EvalCase
from .gate.baseline import Identity

_LONGEST_QUOTE = 400


def identify(case: EvalCase, mask: Mask | None) -> Identity:
    id = case.id or case.upsert_id
    digests = (_digest(_logged(name, getattr(case, name), mask)) for name in ("input", "expected", "metadata"))
    return Identity(None if id is None else _text(encode(str(id))), *digests)


def quote(field: str, value: Any, mask: Mask | None) -> str:
    """The start of a row's field, as text."""
    value = _logged(field, value, mask)
    value = value[: _LONGEST_QUOTE + 1] if type(value) is str else Snapshot().copy(value)
    text = _text(encode(value)) if type(value) is str else encode(value).decode()
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."


def _text(json: bytes) -> str:
    """Encoding has replaced any lone surrogate."""
    return msgspec.json.decode(json, type=str)


def _logged(field: str, value: Any, mask: Mask | None) -> Any:
    return value if mask is None else masked({field: value}, mask).get(field)


def _digest(value: Any) -> str:
    if value is None:
        return ""
    try:
        value = _canonical(value)
    except RecursionError:
        value = _canonical(Snapshot().copy(value))
    return hashlib.blake2b(encode(value), digest_size=8).hexdigest()


def _canonical(value: Any) -> Any:
    """Without what differs between processes, or between a value and the service's copy of it."""
    kind = type(value)
    if kind is str:
        return value
    if kind is list or kind is tuple:
        return list(map(_canonical, value))
    if kind is set or kind is frozenset:
        return sorted(map(_canonical, value), key=repr)
    if kind is dict and all(type(key) is str for key in value):
        # An attachment gets a new key each time that it is made.
        left_out = "key" if type(tag := value.get("type")) is str and tag == "braintrust_attachment" else None
        return {key: _canonical(value[key]) for key in sorted(value) if key != left_out}
    plain = Snapshot().copy(value)
    if type(plain) is float and plain.is_integer():
        return int(plain)
    return _canonical(plain) if type(plain) in (dict, list) else plain
