"""Names that programs written for the official SDK import from here."""


class AugmentedHTTPError(Exception):
    """Base of every error that stands for an HTTP status."""
