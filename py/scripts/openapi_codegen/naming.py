"""Python names for the names in the spec."""

import keyword
import re

from .config import CodegenError

_WORD = re.compile(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+")


def snake_case(name: str) -> str:
    return "_".join(word.lower() for word in _WORD.findall(name))


def pascal_case(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in _WORD.findall(name))


def python_name(name: object, what: str) -> str:
    """The snake-cased form of an operation id, tag or parameter name."""
    usable = isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_ -]*", name)
    if not usable or keyword.iskeyword(snake_case(str(name))):
        raise CodegenError(
            f"{what} {name!r} cannot become a Python name: it must start with a letter, "
            "hold only letters, digits, '_', '-' and spaces, and not be a keyword"
        )
    return snake_case(str(name))


class Namespace:
    """Names that share one Python scope. Two sources may not claim the same one."""

    def __init__(self, reserved: tuple[str, ...] = ()) -> None:
        self._sources = dict.fromkeys(reserved, "a name that the client reserves")

    def claim(self, name: str, source: str) -> str:
        if name in self._sources:
            raise CodegenError(f"name collision: {source} and {self._sources[name]} both become {name!r}; rename one")
        self._sources[name] = source
        return name
