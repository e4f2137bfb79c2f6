"""What the layers that encode and deliver rows know about an attachment."""

from typing import Any

from .ids import new_uuid

UPLOADED = "braintrust_attachment"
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

    @property
    def data(self) -> bytes:
        raise NotImplementedError

    def _queue_upload(self, writer: Any, destination: Any) -> Any:
        return writer.add_attachment(destination, self.reference, lambda: self.data)


class BinaryValue(Upload):
    """The attachment that takes the place of logged bytes which are not text."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        content_type = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
        self.reference = {
            "type": UPLOADED,
            "key": new_uuid(),
            "filename": f"data.{content_type.partition('/')[2] if content_type else 'bin'}",
            "content_type": content_type or "application/octet-stream",
        }

    @property
    def data(self) -> bytes:
        return self._data
