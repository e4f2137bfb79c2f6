"""The service's write rules, written apart from both the client and the local backend."""


def apply(row, write):
    """The row after the write. None is a row that does not exist."""
    if write.get("_object_delete"):
        return None
    fields = {name: value for name, value in write.items() if not name.startswith("_")}
    if row is None or not write.get("_is_merge"):
        return fields
    return _merged(row, fields, [], write.get("_merge_paths", []))


def _merged(old, new, path, replaced):
    if not (isinstance(old, dict) and isinstance(new, dict)) or path in replaced:
        return new
    return {**old, **{key: _merged(old.get(key), value, [*path, key], replaced) for key, value in new.items()}}
