"""What the layers that encode and deliver rows know about an attachment."""

from typing import Any

from .ids import new_uuid

UPLOADED = "braintrust_attachment"
_UNKNOWN = "application/octet-stream"
# The web app shows an attachment only if it is told the type.
_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"%PDF": "application/pdf",
}


class Upload:
    """Bytes that are uploaded beside a row, which holds their `reference`."""

    reference: dict[str, Any]
    #: The account that it was last logged under.
    _account: Any = None

    @property
    def data(self) -> bytes:
        raise NotImplementedError


class BinaryValue(Upload):
    """The attachment that takes the place of logged bytes which are not text."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        content_type = content_type_of(data)
        filename = "data.bin" if content_type == _UNKNOWN else f"data.{content_type.partition('/')[2]}"
        self.reference = {"type": UPLOADED, "key": new_uuid(), "filename": filename, "content_type": content_type}

    @property
    def data(self) -> bytes:
        return self._data


def content_type_of(data: bytes) -> str:
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), _UNKNOWN)
