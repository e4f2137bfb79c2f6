"""The official import path of `auto_instrument`."""

from .integrations.auto import auto_instrument

__all__ = ["auto_instrument"]
