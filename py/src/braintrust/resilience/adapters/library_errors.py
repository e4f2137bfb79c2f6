"""Errors that are both ours and a library's, so that the `except` clauses written for that library still work."""

from functools import cache
from typing import Any

from braintrust.resilience.errors import BraintrustTransportError


class _InFamily(BaseException):
    """Libraries build their text from attributes that only their own constructors set, so ours is used."""

    _plain: BraintrustTransportError
    _library_types: tuple[type[BaseException], ...]

    def __str__(self) -> str:
        return str(self._plain)

    def __repr__(self) -> str:
        return repr(self._plain)

    def __reduce__(self) -> tuple[Any, ...]:
        # The library's attributes hold sockets and credentials, so only their names travel.
        kept = {*vars(self._plain), "_plain", "_library_types", "__notes__"}
        state = {name: value if name in kept else None for name, value in vars(self).items()}
        return in_family, (self._plain, self._library_types), state

    def __setstate__(self, state: dict[str, Any] | None) -> None:
        vars(self).update(state or {})  # Not `setattr`: some of the names are read-only properties.

    def as_dict(self) -> dict[str, Any]:
        return self._plain.as_dict()


def in_family(
    plain: BraintrustTransportError, types: tuple[type, ...], original: BaseException | None = None
) -> BaseException:
    """`plain`, also an instance of `types`, and with the attributes of the library's `original` error."""
    ours: type = type(plain)
    both = _combined(ours, *types)
    error: BaseException = both.__base__.__new__(both)
    vars(error).update(vars(original) if original else {}, **vars(plain), _plain=plain, _library_types=types)
    error.args = plain.args
    if isinstance(error, OSError) and isinstance(original, OSError):
        error.errno, error.strerror = original.errno, original.strerror
    return error


@cache
def _combined(ours: type, *types: type) -> Any:
    narrowest = [one for one in dict.fromkeys(types) if not any(t is not one and issubclass(t, one) for t in types)]
    return type(ours.__name__, (_InFamily, ours, *narrowest), {"__module__": ours.__module__})
