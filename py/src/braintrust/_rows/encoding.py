"""The one way from a logged row to the bytes that are stored and sent."""

from collections.abc import Sequence
from typing import Any

import msgspec

from .capture import Captured, is_harmless, redacted_copy
from .masking import Mask, masked
from .plain import Plain, is_plain
from .uploads import Upload
from .values import Snapshot, encode

#: A row's JSON, and the attachments that it refers to.
EncodedRow = tuple[bytes, Sequence[Upload]]
_LARGE_FIELDS = ("input", "output", "expected", "metadata")


def _captured(value: Any) -> Any:
    if type(value) is not Captured:
        raise TypeError
    return value.value if is_harmless(value.value) else redacted_copy(value.value)


_encode_plain = msgspec.json.Encoder(enc_hook=_captured).encode


def encode_row(row: dict[str, Any], mask: Mask | None) -> EncodedRow:
    """Mask, copy and encode a row. The row and its values are left as they are."""
    if type(row) is Plain and mask is None:
        try:
            return _encode_plain(row), ()
        except (TypeError, ValueError, RuntimeError):
            pass  # It holds an attachment, or something else that is no JSON.
    fields = row.copy() if mask is None else masked(row, mask)
    #: Found to be plain while they were searched for credentials, and so not walked again.
    cleared = {}
    for name in ("input", "output"):
        value = fields.get(name)
        if type(value) is Captured:
            if is_harmless(value.value):
                cleared[name] = fields.pop(name).value
            else:
                fields[name] = redacted_copy(value.value)
    uploads: list[Upload] = []
    if not is_plain(fields):
        snapshot = Snapshot(uploads=uploads)
        for name, value in fields.items():
            # Only the user's own values can be large enough to be worth a second check.
            if type(value) is not str and (name not in _LARGE_FIELDS or not is_plain(value)):
                fields[name] = snapshot.copy(value)
    fields.update(cleared)
    try:
        return encode(fields), uploads
    except (TypeError, RuntimeError):
        # Another thread has changed a value since it was checked.
        return encode(Snapshot(uploads=uploads).row(fields)), uploads
