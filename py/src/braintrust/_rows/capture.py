"""Copies what the SDK logs without being told to: arguments, results and requests to providers."""

from typing import Any

from .values import Snapshot


def capture(value: Any) -> Any:
    """A copy as plain data, ready to be logged. Attachments stay objects. It never raises."""
    return Snapshot(keep_attachments=True).copy(value)
