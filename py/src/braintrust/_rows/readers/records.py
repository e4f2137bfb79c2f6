"""Reads classes that declare their fields: dataclasses, attrs classes, named tuples and msgspec structs."""

import dataclasses
import inspect
from collections.abc import Iterable
from types import MemberDescriptorType
from typing import Any

import msgspec

from ..plain import is_plain
from .base import Reader, is_masked, per_class, text_of
from .lazy import text_may_load

_MISSING = msgspec.UNSET


@per_class
def declared_fields(kind: Any) -> dict[str, bool]:
    """Each field's name, and whether the class lets it be shown."""
    if dataclasses.is_dataclass(kind):
        fields = {field.name: field.repr for field in dataclasses.fields(kind)}
    elif hasattr(kind, "__attrs_attrs__"):
        # A field with a function for its `repr` is shown in some other form, as a rule a masked one.
        fields = {field.name: field.repr is True for field in kind.__attrs_attrs__}
    else:
        fields = dict.fromkeys(getattr(kind, "__struct_fields__", None) or getattr(kind, "_fields", ()), True)
    if has_own_repr(kind):
        return {name: is_shown and not name.startswith("_") for name, is_shown in fields.items()}
    owner = next(base for base in kind.__mro__ if "__repr__" in vars(base))
    if owner is not kind and (owner is object or dataclasses.is_dataclass(owner)):
        # The class was made with `repr=False`, so only the fields of a base are ever shown.
        return {name: is_shown and name in declared_fields(owner) for name, is_shown in fields.items()}
    return fields


@per_class
def has_own_repr(kind: type) -> bool:
    """Whether someone wrote the `__repr__`, rather than the library that made the class."""
    function = inspect.unwrap(kind.__repr__)
    code = getattr(function, "__code__", None)
    return not (
        code is None
        or "__create_fn__" in function.__qualname__
        or code.co_filename.startswith("<attrs generated")
        or str(function.__module__).partition(".")[0] in ("collections", "pydantic")
    )


def masked_by_repr(value: object, fields: dict[str, Any]) -> list[str]:
    """The text fields for which a handwritten `repr` shows stars or the like."""
    # With any other kind of field, the `repr` might run a query.
    if not is_plain(fields) or text_may_load(value) or not is_masked(shown := text_of(value, repr)):
        return []
    texts = {name: item for name, item in fields.items() if type(item) is str}
    absent = [name for name, text in texts.items() if text not in shown and repr(text)[1:-1] not in shown]
    # A `repr` that only shortens a text may show stars which are part of it.
    return [name for name in absent if not is_masked(texts[name])]


@per_class
def reader_of_fields(kind: type) -> Reader:
    fields, checks_repr = declared_fields(kind), has_own_repr(kind)
    shown = [name for name, is_shown in fields.items() if is_shown]
    computed = frozenset(() if issubclass(kind, tuple) else filter(lambda name: _is_computed(kind, name), shown))

    def read(value: Any, hide: bool) -> Any:
        if not hide:
            return _read(value, fields, frozenset())
        if fields and not shown:
            return f"<{kind.__name__}>"
        found = _read(value, shown, computed)
        for name in masked_by_repr(value, found) if checks_repr else ():
            del found[name]
        return found

    return read


def _is_computed(kind: type, name: str) -> bool:
    attribute = inspect.getattr_static(kind, name, None)
    return hasattr(type(attribute), "__get__") and type(attribute) is not MemberDescriptorType


def _read(value: Any, names: Iterable[str], computed: frozenset[str]) -> dict[str, Any]:
    """The fields that are set. Of a `computed` one, only what is stored already."""
    found = {}
    for name in names:
        try:
            if name in computed:
                stored = vars(value)
                item = stored.get(name, stored.get(f"_{name}", _MISSING))
            else:
                item = object.__getattribute__(value, name)  # Unlike `getattr`, it never calls `__getattr__`.
        except (AttributeError, TypeError):
            continue
        if item is not _MISSING:
            found[name] = item
    return found
