"""Each trial's own copy of its case, so that a task which changes its input does not spoil the next trial."""

from copy import deepcopy
from typing import Any

from .cases import EvalCase

# A bare `object()` is a marker, which is compared by identity.
_UNCHANGING = frozenset([str, int, float, bool, bytes, type(None), object])


def own_copy(case: EvalCase) -> EvalCase:
    fields = vars(case)
    changing = [name for name, value in fields.items() if type(value) not in _UNCHANGING]
    if not changing:
        return case
    copies: dict[int, Any] = {}
    copied = object.__new__(type(case))
    vars(copied).update(fields, **{name: _copy(fields[name], copies) for name in changing})
    return copied


def copy_of(value: Any) -> Any:
    return _copy(value, {})


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    """Like `deepcopy`, but quicker for plain data, and what cannot be copied, such as a client, is shared."""
    kind = type(value)
    if kind in _UNCHANGING:
        return value
    if id(value) in copies:
        return copies[id(value)]
    copied: Any
    try:
        if kind is dict:
            copied = copies[id(value)] = {}
            for key, item in value.items():
                copied[key] = item if type(item) in _UNCHANGING else _copy(item, copies)
        elif kind is list:
            copied = copies[id(value)] = []
            copied += [_copy(item, copies) for item in value]
        elif kind is tuple:
            copied = tuple(_copy(item, copies) for item in value)
        else:
            # Its own memo: one that fails would leave half-made copies in a shared one.
            copied = copies[id(value)] = deepcopy(value)
    except Exception:
        copied = copies[id(value)] = value
    return copied
