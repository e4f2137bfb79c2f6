"""Names that programs written for the official SDK import from here."""

from .api.errors import AugmentedHTTPError

__all__ = ["AugmentedHTTPError"]
