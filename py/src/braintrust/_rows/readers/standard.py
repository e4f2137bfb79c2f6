"""Readers for the types of the standard library, and for their subclasses."""

from typing import Any

from .base import MAX_CELLS, TOO_LARGE, Reader, exact_text, names_of, per_class, text_or_masked_repr, without_json_form
from .records import has_own_repr, masked_by_repr

_HANDLES = ("<span>", "<logger>", "<experiment>", "<dataset>")
_SORTABLE = {
    *("builtins.str", "builtins.bytes", "builtins.int", "builtins.float", "builtins.NoneType"),
    *("datetime.date", "enum.Enum", "pathlib.PurePath", "uuid.UUID"),
}


def own_choice(value: Any, hide: bool) -> Any:
    chosen = value._logged_value()
    return without_json_form(value, chosen) if type(chosen) is str and chosen in _HANDLES else chosen


def mapping(value: Any, hide: bool) -> dict[Any, Any]:
    return dict(value)


def _dict(value: Any, hide: bool) -> dict[Any, Any]:
    items = dict(value)
    for name in masked_by_repr(value, items) if hide and has_own_repr(type(value)) else ():
        del items[name]
    return items


def sequence(value: Any, hide: bool) -> Any:
    return list(value) if len(value) <= MAX_CELLS else TOO_LARGE


def _set(value: Any, hide: bool) -> list[Any]:
    items = list(value)
    # The order of a set differs between processes, and experiments are compared by their inputs.
    if all(map(_is_sortable, items)):
        try:
            items.sort()
        except TypeError:
            items.sort(key=repr)
    return items


def _is_sortable(item: Any) -> bool:
    """Comparing or showing any other object might run a query."""
    return all(map(_is_sortable, item)) if issubclass(type(item), tuple) else _is_sortable_class(type(item))


@per_class
def _is_sortable_class(kind: type) -> bool:
    return not _SORTABLE.isdisjoint(names_of(kind))


def _text(value: str, hide: bool) -> str:
    text = str.__str__(value)
    return text_or_masked_repr(value, text) if hide and type(value).__repr__ is not str.__repr__ else text


def _namespace(value: Any, hide: bool) -> dict[str, Any]:
    return {name: item for name, item in vars(value).items() if not (hide and name.startswith("_"))}


def _callable(value: Any, hide: bool) -> Any:
    """Its text would quote the instance or the arguments that it is bound to."""
    name = getattr(getattr(value, "func", value), "__qualname__", "")
    return without_json_form(value, f"<{type(value).__name__} {name}>")


_EXACT = """builtins.complex datetime.timedelta datetime.timezone decimal.Decimal fractions.Fraction uuid.UUID
    pathlib.PurePath zoneinfo.ZoneInfo ipaddress._IPAddressBase collections.UserString bson.ObjectId"""

READERS: dict[str, Reader] = {
    **dict.fromkeys(_EXACT.split(), exact_text),
    "builtins.str": _text,
    "builtins.int": lambda value, hide: int(value),
    "builtins.float": lambda value, hide: float(value),
    "builtins.dict": _dict,
    **dict.fromkeys(("urllib.ParseResult", "urllib.SplitResult"), lambda url, hide: url.geturl()),
    **dict.fromkeys(("builtins.list", "builtins.tuple", "builtins.range"), sequence),
    **dict.fromkeys(("collections.deque", "collections.UserList", "array.array"), sequence),
    **dict.fromkeys(("builtins.set", "builtins.frozenset"), _set),
    **dict.fromkeys(
        ("builtins.bytes", "builtins.bytearray", "builtins.memoryview"), lambda value, hide: memoryview(value).tobytes()
    ),
    **dict.fromkeys(("datetime.date", "datetime.time"), lambda value, hide: value.isoformat()),
    **dict.fromkeys(("types.SimpleNamespace", "argparse.Namespace"), _namespace),
    **dict.fromkeys(("builtins.method", "functools.partial"), _callable),
}
