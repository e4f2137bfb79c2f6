"""Package attributes that are imported on first use.

A package lists its public names once, as plain imports in its `_exports.py`, where type checkers and freezers see them.
"""

import sys
from importlib import import_module

__all__ = ["exports", "import_module", "load_export"]

_sources: dict[str, dict[str, str]] = {}


class _Source:
    """Stands in for a module while `_exports.py` runs, and gives its own name for whatever is imported from it."""

    def __init__(self, name: str, _globals: object, _locals: object, _names: object, level: int) -> None:
        self._name = "." * level + name

    def __getattr__(self, _: str) -> str:
        return self._name


def exports(package: str) -> dict[str, str]:
    """The module that each public name of the package comes from. None of them is imported."""
    if package not in _sources:
        from importlib.machinery import PathFinder

        name = f"{package}._exports"
        found: dict[str, str] = {}
        # Not through `sys.meta_path`, where the loaders of tools such as pytest give out no code.
        code = PathFinder.find_spec(name, sys.modules[package].__path__).loader.get_code(name)  # type: ignore[union-attr]
        exec(code, {"__builtins__": {"__import__": _Source}}, found)
        _sources[package] = {name: source for name, source in found.items() if not name.startswith("_")}
    return _sources[package]


def load_export(package: str, name: str) -> object:
    """A package's `__getattr__`."""
    sources = exports(package)
    if name != "__all__" and name not in sources:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    value = list(sources) if name == "__all__" else getattr(import_module(sources[name], package), name)
    setattr(sys.modules[package], name, value)
    return value
