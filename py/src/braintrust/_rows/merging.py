"""Folds several writes of one row into one, since the service promises no order inside a request."""

from collections.abc import Iterable
from typing import Any

import msgspec

from .values import encode

#: A row's id, and the JSON object of one write to it, without the fields that name its destination.
Write = tuple[str, bytes]
Path = tuple[str, ...]

_FIRST_STANDS = ("created", "span_id", "root_span_id", "span_parents")
_ALWAYS_READ = ("_is_merge", "_merge_paths", "_object_delete", "tags")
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
            rows[row_id] = _combine(_opened(earlier) if type(earlier) is bytes else earlier, _opened(data))
    return [(row_id, row if type(row) is bytes else encode(row)) for row_id, row in rows.items()]


def _opened(data: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = _decode_fields(data)
    for name in _ALWAYS_READ:
        if name in fields:
            fields[name] = _decode(fields[name])
    return fields


def _combine(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    if not later.pop("_is_merge", False):
        return later
    replaced = {tuple(path) for path in later.pop("_merge_paths", None) or ()}
    if earlier.get("_object_delete"):
        return later
    for field in _FIRST_STANDS:
        if field in earlier:
            later.pop(field, None)
    if earlier.get("tags") and later.get("tags") is not None and ("tags",) not in replaced:
        later["tags"] = list(dict.fromkeys(earlier["tags"] + later["tags"]))
    for name in earlier.keys() & later.keys():
        for write in (earlier, later) if name != "id" else ():
            if type(write[name]) is msgspec.Raw:
                write[name] = _decode(write[name])
    merge_into(earlier, later, replaced)
    if replaced and earlier.get("_is_merge"):
        replaced.update(tuple(path) for path in earlier.get("_merge_paths") or ())
        earlier["_merge_paths"] = [list(path) for path in sorted(replaced)]
    return earlier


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
