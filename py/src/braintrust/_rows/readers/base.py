"""What a reader is, and the last resort: an object's text."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")
#: Takes a value, and whether to leave out what its class hides. Gives a simpler value, or a `Lossy`.
Reader = Callable[[Any, bool], Any]
#: The most cells that are read from one array, table or range.
MAX_CELLS = 10_000_000
_MASK_MARK = re.compile(r"\*\*\*|•••|redacted|[<\[](?:hidden|masked|secret|filtered)[>\]]", re.IGNORECASE)


class Lossy(NamedTuple):
    """Stands in for a value that cannot be read whole. A log takes the placeholder, and a dataset refuses it."""

    placeholder: str | dict[str, Any]
    #: Completes a sentence that starts with the field's name.
    reason: str


TOO_LARGE = Lossy("<max size exceeded>", "is too large")


def per_class(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Remember what was found out about a class. The cache is bounded, because programs make classes as they run."""
    return cast(Callable[[Any], T], lru_cache(maxsize=1024)(function))


def names_of(kind: type) -> list[str]:
    """`package.Class` for a class and its bases, nearest first. Libraries move classes between their modules."""
    return [f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__]


def distinct_names(labels: Iterable[Any]) -> list[Any]:
    """Repeated column names are numbered, as `pandas.read_csv` does."""
    repeats: dict[Any, int] = {}
    for label in labels:
        name = label
        while name in repeats:
            repeats[label] += 1
            name = f"{label}.{repeats[label]}"
        repeats[name] = 0
    return list(repeats)


def text_of(value: object, show: Callable[[object], str] = str) -> str:
    try:
        return str.__str__(show(value))
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def is_masked(shown: str) -> bool:
    """Whether a `repr` says that it holds something back."""
    return _MASK_MARK.search(shown) is not None


def text_or_masked_repr(value: object, text: str) -> str:
    """Some classes for secrets give the secret as their text, and hide it only in their `repr`."""
    kind = type(value)
    if hasattr(kind.__repr__, "__code__") and kind.__str__ is not object.__str__:
        shown = text_of(value, repr)
        if is_masked(shown) and not is_masked(text):
            return shown
    return text


def without_json_form(value: object, placeholder: str | dict[str, Any]) -> Lossy:
    return Lossy(placeholder, f"is of type {type(value).__name__}, which has no JSON form")


def display_text(value: object, hide: bool) -> Lossy:
    return without_json_form(value, text_or_masked_repr(value, text_of(value)))


def exact_text(value: object, hide: bool) -> str:
    """For a type whose text holds all of it."""
    return str(value)


def unread(value: object, hide: bool) -> Lossy:
    """For a type that would run a query or other code even to show itself."""
    name = type(value).__name__
    return Lossy(f"<{name}>", f"is a lazy {name}, which is not evaluated")
