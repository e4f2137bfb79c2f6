"""How an update combines with what is stored."""

from collections.abc import Collection
from typing import Any

from braintrust._local.http_types import Json, Refusal, encode

from .validation import items, required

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
    return list({encode(value): value for value in old + new}.values())


def merge_row(old: Json, update: Json, directions: Json) -> Json:
    """Apply a merge row. `directions` holds its `_merge_paths` and `_array_delete`."""
    stop_at = [_path({"path": path}) for path in items(directions, "_merge_paths", list)]
    merged = deep_merge(old, update, stop_at)
    if ("tags",) not in stop_at and update.get("tags") is not None:
        merged["tags"] = union(old.get("tags") or [], update["tags"])
    for removal in items(directions, "_array_delete"):
        merged = _without(merged, _path(removal), required(removal, "delete", list))
    return merged


def _path(holder: Json) -> Path:
    if path := items(holder, "path", str):
        return tuple(path)
    raise Refusal(400, "A path in _merge_paths or _array_delete cannot be empty")


def _without(value: Any, path: Path, unwanted: list[Any]) -> Any:
    if not path:
        return [item for item in value if item not in unwanted] if isinstance(value, list) else value
    if isinstance(value, dict) and path[0] in value:
        return {**value, path[0]: _without(value[path[0]], path[1:], unwanted)}
    return value
