"""Tells whether an object's own `__str__` or `__repr__` could load something, so that it is not called."""

import dis
import inspect
from itertools import islice
from typing import Any

from .base import names_of, per_class

#: Code that holds one of these can run a query by reading an attribute.
_SOURCES = {
    *("sqlalchemy.Session", "sqlalchemy.Query", "sqlalchemy.InstanceState", "sqlalchemy.Connection"),
    *("django.Model", "django.QuerySet", "django.BaseManager", "sqlite3.Connection"),
}
#: How many objects are searched for one.
_MOST_SEARCHED = 200


def text_may_load(value: object) -> bool:
    kind = type(value)
    if _is_proxy(kind):
        return True
    if (names := _names_in_text(kind)) is None:
        return False
    (used, lazy), stored = names, _attributes(value)
    return not lazy <= stored.keys() or _has_source([stored[name] for name in used or list(stored) if name in stored])


@per_class
def _is_proxy(kind: type) -> bool:
    """A proxy passes for what it stands for by giving that one's class."""
    return any("__class__" in vars(base) for base in kind.__mro__[:-1])


@per_class
def _names_in_text(kind: Any) -> tuple[set[str], set[str]] | None:
    """The names that the code of the class's text uses (none if it may use any), and the lazy ones. None for C code."""
    method = kind.__repr__ if kind.__str__ is object.__str__ else kind.__str__
    code = getattr(inspect.unwrap(method), "__code__", None)
    if code is None:
        return None
    found = {name: inspect.getattr_static(kind, name, None) for name in code.co_names if name != "__class__"}
    is_indirect = any(hasattr(type(item), "__get__") for name, item in found.items() if name != "__name__")
    used = set() if is_indirect or found.keys() & {"vars", "getattr", "repr", "super"} else set(found)
    return used, {name for name, item in found.items() if _is_lazy(item)}


def _is_lazy(attribute: Any) -> bool:
    """A cached property, or a property that stores what it finds."""
    kind = type(attribute)
    if kind is property and hasattr(attribute.fget, "__code__"):
        return any(step.opname == "STORE_ATTR" for step in dis.get_instructions(attribute.fget))
    return hasattr(kind, "__get__") and any(word in kind.__name__.lower() for word in ("cached", "lazy"))


def _has_source(found: list[Any]) -> bool:
    for item in found:
        kind = type(item)
        if _is_source(kind):
            return True
        if (room := _MOST_SEARCHED - len(found)) > 0 and kind is not str:
            parts = item if kind in (list, tuple) else (item if kind is dict else _attributes(item)).values()
            found += islice(parts, room)
    return False


@per_class
def _is_source(kind: type) -> bool:
    return _is_proxy(kind) or not _SOURCES.isdisjoint(names_of(kind))


def _attributes(value: object) -> dict[str, Any]:
    try:
        stored = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return stored if type(stored) is dict else {}
