"""The one way from a logged row to the bytes that are stored and sent."""

from collections.abc import Sequence
from typing import Any

from .masking import Mask, masked
from .uploads import Upload
from .values import Snapshot, encode

#: A row's JSON, and the attachments that it refers to.
EncodedRow = tuple[bytes, Sequence[Upload]]


def encode_row(row: dict[str, Any], mask: Mask | None) -> EncodedRow:
    """Mask, copy and encode a row. The row and its values are left as they are."""
    snapshot = Snapshot()
    return encode(snapshot.row(masked(row, mask) if mask else row)), snapshot.attachments
