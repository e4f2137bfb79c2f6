"""Recognising a case from run to run, and quoting it. Both go by what is logged, so masking applies."""

import hashlib
from typing import Any

import msgspec

from braintrust._rows.masking import Mask, masked
from braintrust._rows.values import Snapshot, encode

from .cases import EvalCase
from .gate.baseline import Identity
from .text import shortened

_LONGEST_QUOTE = 400


def identify(case: EvalCase, mask: Mask | None) -> Identity:
    id = case.id or case.upsert_id
    return Identity(
        None if id is None else _text(str(id)),
        _digest(_logged("input", case.input, mask)),
        _digest(_logged("expected", case.expected, mask)),
        _digest(_logged("metadata", case.metadata, mask)),
    )


class Identifier:
    """Tells apart, by their order, the cases that only masking makes alike. As one case they would hide any drop."""

    def __init__(self) -> None:
        self._alike: dict[Identity, dict[Identity, int]] = {}

    def identify(self, case: EvalCase, mask: Mask | None) -> Identity:
        identity = identify(case, mask)
        if mask is None:
            return identity
        # The digest of what was masked stays in memory, since a short secret could be guessed from it.
        alike = self._alike.setdefault(identity, {})
        place = alike.setdefault(identify(case, None), len(alike))
        return identity._replace(metadata=f"{identity.metadata}#{place}") if place else identity


def quote(field: str, value: Any, mask: Mask | None) -> str:
    """The start of a row's field, as text."""
    value = _logged(field, value, mask)
    value = value[: _LONGEST_QUOTE + 1] if type(value) is str else Snapshot().copy(value)
    text = _text(value) if type(value) is str else encode(value).decode()
    return shortened(text, _LONGEST_QUOTE)


def _text(text: str) -> str:
    """As it would be logged, with any lone surrogate replaced."""
    return text if text.isascii() else msgspec.json.decode(encode(text), type=str)


def _logged(field: str, value: Any, mask: Mask | None) -> Any:
    return value if mask is None else masked({field: value}, mask).get(field)


def _digest(value: Any) -> str:
    if value is None:
        return ""
    try:
        value = value if type(value) is str else _canonical(value)
    except RecursionError:
        value = _canonical(Snapshot().copy(value))
    return hashlib.blake2b(encode(value), digest_size=8).hexdigest()


def _canonical(value: Any) -> Any:
    """Without what differs between processes, or between a value and the service's copy of it."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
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
