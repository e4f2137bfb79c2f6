"""Folds several writes of one row into one, since the service promises no order inside a request."""

from collections.abc import Iterable
from typing import Any

import msgspec

from .values import encode

#: A row's id, and the JSON object of one write to it, without the fields that name its destination.
Write = tuple[str, bytes]
Path = tuple[str, ...]

_FIRST_STANDS = frozenset(("id", "created", "span_id", "root_span_id", "span_parents"))
#: With these, a write does more than to add its fields.
_DIRECTIVES = frozenset(("_merge_paths", "_object_delete", "tags"))
_TRUE = msgspec.Raw(b"true")
_decode = msgspec.json.decode
# A field that only one write has, such as a large input, stays the JSON that it is.
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def fold(writes: Iterable[Write]) -> list[Write]:
    """One write for each row, with the effect that its writes would have had one after another."""
    rows: dict[str, Any] = {}
    for row_id, data in writes:
        earlier = rows.get(row_id)
        if earlier is None:
            rows[row_id] = data
        else:
            rows[row_id] = _combine(_decode_fields(earlier) if type(earlier) is bytes else earlier, data)
    return [(row_id, row if type(row) is bytes else encode(row)) for row_id, row in rows.items()]


def _combine(earlier: dict[str, Any], data: bytes) -> dict[str, Any] | bytes:
    later: dict[str, Any] = _decode_fields(data)
    if later.pop("_is_merge", None) != _TRUE:
        return data
    replaced: set[Path] = set()
    if "_object_delete" in earlier or not _DIRECTIVES.isdisjoint(later):
        replaced = _paths(later.pop("_merge_paths", None))
        if _value(earlier.get("_object_delete")):
            return later
        tags, more = _value(earlier.get("tags")), _value(later.get("tags"))
        if tags and more is not None and ("tags",) not in replaced:
            later["tags"] = list(dict.fromkeys(tags + more))
    for name, value in later.items():
        if name not in earlier:
            earlier[name] = value
        elif name not in _FIRST_STANDS:
            earlier[name] = _value(earlier[name])
            merge_into(earlier, {name: _value(value)}, replaced)
    if replaced and _value(earlier.get("_is_merge")):
        earlier["_merge_paths"] = [list(path) for path in sorted(replaced | _paths(earlier.get("_merge_paths")))]
    return earlier


def _value(field: Any) -> Any:
    return _decode(field) if type(field) is msgspec.Raw else field


def _paths(field: Any) -> set[Path]:
    return {tuple(path) for path in _value(field) or ()}


def merge_into(target: dict[str, Any], source: dict[str, Any], replaced: set[Path], path: Path = ()) -> None:
    """Merge objects deeply, except at the `replaced` paths, and add the paths where an object replaces a scalar."""
    for key, value in source.items():
        if type(value) is dict and key in target:
            here = (*path, key)
            if type(target[key]) is dict and here not in replaced:
                merge_into(target[key], value, replaced, here)
                continue
            # The scalar had wiped what the server holds here, so the folded write has to wipe it too.
            replaced.add(here)
        target[key] = value
