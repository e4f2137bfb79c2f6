"""The version of this package."""

from ._runtime.about import VERSION

__all__ = ["VERSION"]
