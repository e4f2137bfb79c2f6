"""Tells whether a value is JSON data already, in which case it is encoded without being copied first.

msgspec cannot be left to decide: it would write NaN as null, bytes as base64 and a dataclass with its hidden fields.
"""

import math
import sys
from typing import Any

MAX_DEPTH = 96
LARGEST = sys.float_info.max
_SMALLEST = -LARGEST
#: Bounds the walk of a value that holds the same containers over and over. Larger values are copied.
_ROOM = 5_000_000
_FLOATS = frozenset([float])


class Plain(dict[str, Any]):
    """An object of the SDK's own that is known to be plain and is never changed, so it need not be walked."""

    __slots__ = ()


def plain_keys(value: Any) -> list[Any] | None:
    """Every key at any depth, or None if the value holds more than dicts, lists, text, finite numbers and None."""
    keys: list[Any] = []
    try:
        _walk([value], MAX_DEPTH, _ROOM, keys)
        "".join(keys)  # The fastest way to refuse a key that is not text.
    except (TypeError, RuntimeError):  # The latter if the stack is full.
        return None
    return keys


def is_plain(value: Any) -> bool:
    return plain_keys(value) is not None


def _walk(level: list[Any], depth: int, room: int, keys: list[Any]) -> int:
    """Goes a level at a time, which saves a call for each container. Returns the room that is left."""
    room -= len(level)
    if room < 0 or depth < 0:
        raise TypeError
    below: list[Any] = []
    for item in level:
        kind = type(item)
        if kind is str:
            continue
        if kind is dict:
            keys += item
            below += item.values()
        elif kind is float or kind is int:
            if _SMALLEST <= item <= LARGEST:
                continue
            raise TypeError
        elif kind is list:
            if len(item) > 32 and depth and room > 0 and is_vector(item):
                room -= len(item)
            else:
                below += item
        elif item is None or kind is bool or kind is Plain:
            continue
        else:
            raise TypeError
        if len(below) > 256:
            # Going down early finds a cycle before the levels have grown exponentially.
            room = _walk(below, depth - 1, room, keys)
            below = []
    return _walk(below, depth - 1, room, keys) if below else room


def is_vector(items: list[Any]) -> bool:
    """Whether a list that is not empty holds only finite floats, as an embedding does."""
    return type(items[0]) is float and _FLOATS.issuperset(map(type, items)) and math.isfinite(sum(items))
