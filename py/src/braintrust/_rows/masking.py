"""Applies the user's masking function to a row."""

from collections.abc import Callable
from typing import Any

from .values import Snapshot

Mask = Callable[[Any], Any]
_FIELDS = ("input", "output", "expected", "metadata", "context", "scores", "metrics")


def masked(row: dict[str, Any], mask: Mask) -> dict[str, Any]:
    """A masked copy. The function gets plain data of its own, so changing it in place harms nothing."""
    row = dict(row)
    for field in _FIELDS:
        if row.get(field) is None:
            continue
        try:
            row[field] = mask(Snapshot(keep_attachments=True).copy(row[field]))
        except Exception as error:
            # The exception's text could quote the value.
            message = f"ERROR: Failed to mask field '{field}' - {type(error).__name__}"
            if field in ("scores", "metrics"):
                del row[field]
                row["error"] = f"{row['error']}; {message}" if row.get("error") else message
            else:
                row[field] = {"error": message} if field in ("metadata", "context") else message
    if row.get("_audit_metadata") is not None:
        # It is the `metadata` argument of feedback.
        row["_audit_metadata"] = masked({"metadata": row["_audit_metadata"]}, mask)["metadata"]
    return row
