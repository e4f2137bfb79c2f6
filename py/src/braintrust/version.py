"""The version of this package, as installers show it."""

from ._runtime.about import DISTRIBUTION_VERSION as VERSION

__all__ = ["VERSION"]
