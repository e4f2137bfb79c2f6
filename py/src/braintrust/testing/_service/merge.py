"""How an update combines with what is stored."""

from collections.abc import Collection
from typing import Any

from .._messages import Json, Refusal
from .core import items, required

Path = tuple[str, ...]


def deep_merge(old: Json, new: Json, stop_at: Collection[Path] = (), path: Path = ()) -> Json:
    """Objects merge, except at the paths in `stop_at`. Everything else overwrites."""
    merged = dict(old)
    for key, value in new.items():
        here = (*path, key)
        if isinstance(value, dict) and isinstance(old.get(key), dict) and here not in stop_at:
            value = deep_merge(old[key], value, stop_at, here)
        merged[key] = value
    return merged


def union(old: list[Any], new: list[Any]) -> list[Any]:
    return old + [value for index, value in enumerate(new) if value not in old and value not in new[:index]]


def merge_row(old: Json, update: Json, directions: Json) -> Json:
    """Apply a merge row. `directions` holds its `_merge_paths` and `_array_delete`."""
    stop_at = [tuple(path) for path in items(directions, "_merge_paths", list)]
    merged = deep_merge(old, update, stop_at)
    if ("tags",) not in stop_at and update.get("tags") is not None:
        merged["tags"] = union(old.get("tags") or [], update["tags"])
    for removal in items(directions, "_array_delete"):
        path = items(removal, "path", str)
        if not path:
            raise Refusal(400, "Each item of _array_delete needs a path")
        merged = _without(merged, path, required(removal, "delete", list))
    return merged


def _without(value: Any, path: list[str], unwanted: list[Any]) -> Any:
    if not path:
        return [item for item in value if item not in unwanted] if isinstance(value, list) else value
    if isinstance(value, dict) and path[0] in value:
        return {**value, path[0]: _without(value[path[0]], path[1:], unwanted)}
    return value
