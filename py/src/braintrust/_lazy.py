"""Package attributes that are imported on first use."""

import sys
from importlib import import_module


def load_export(package: str, exports: dict[str, tuple[str, ...]], name: str) -> object:
    """Import `name` from the module that `exports` lists it under, and keep it on the package."""
    for module, names in exports.items():
        if name in names:
            value = getattr(import_module(module, package), name)
            setattr(sys.modules[package], name, value)
            return value
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
