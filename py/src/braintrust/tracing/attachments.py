"""Files that are logged beside a row. An attachment may sit at any depth of a logged value."""

import base64
import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from braintrust._delivery.results import log
from braintrust._rows.ids import new_uuid
from braintrust._rows.uploads import UPLOADED, Upload
from braintrust._rows.values import Snapshot, encode
from braintrust._session.account import Account
from braintrust._session.destinations import Destination
from braintrust._session.state import get_state

_EXTERNAL = "external_attachment"
#: JSON that lacks this text holds no reference.
REFERENCE_MARK = b'_attachment"'


class BaseAttachment:
    #: What the row holds in its place.
    reference: dict[str, Any]

    @property
    def data(self) -> bytes:
        raise NotImplementedError

    def upload(self) -> dict[str, str]:
        """Wait for the upload, which happens once. Returns `upload_status`, with `error_message` if it is `error`."""
        return {"upload_status": "done"}

    def debug_info(self) -> dict[str, Any]:
        return {"reference": self.reference}

    def _logged_value(self) -> dict[str, Any]:
        return self.reference


class Attachment(BaseAttachment, Upload):
    """`data` is bytes, or the path of a file. The file is read when the attachment is logged, and may go after."""

    def __init__(self, *, data: bytes | bytearray | str | os.PathLike[str], filename: str, content_type: str) -> None:
        self.reference = _reference(UPLOADED, key=new_uuid(), filename=filename, content_type=content_type)
        if not isinstance(data, bytes | bytearray | memoryview | str | os.PathLike):
            raise TypeError(f"data must be bytes or a path, got {type(data).__name__}")
        self._source = os.path.abspath(data) if isinstance(data, str | os.PathLike) else bytes(data)
        if isinstance(self._source, str) and not os.path.isfile(self._source):
            log.warning("The attachment %s is given as a path, but no such file exists: %.200s", filename, data)

    @property
    def data(self) -> bytes:
        if isinstance(self._source, bytes):
            return self._source
        with open(self._source, "rb") as file:
            return file.read()

    def upload(self) -> dict[str, str]:
        try:
            self.reference["key"] = upload_now(self, self._account or get_state().account())
        except Exception as error:
            return {"upload_status": "error", "error_message": str(error)}
        return super().upload()

    def debug_info(self) -> dict[str, Any]:
        source = f"<{len(self._source)} bytes>" if isinstance(self._source, bytes) else self._source
        return {**super().debug_info(), "input_data": source}

    def __deepcopy__(self, memo: object) -> "Attachment":
        """A copy would have the same key, which can be uploaded only once."""
        return self


class JSONAttachment(Attachment):
    """A value as a JSON file, encoded at once by the rules for logged values."""

    def __init__(self, data: Any, *, filename: str = "data.json", pretty: bool = False) -> None:
        encoded = encode(Snapshot().copy(data))
        if pretty:
            encoded = json.dumps(json.loads(encoded), indent=2, ensure_ascii=False).encode()
        super().__init__(data=encoded, filename=filename, content_type="application/json")


class ExternalAttachment(BaseAttachment):
    """A file that is in an object store already. Nothing is uploaded."""

    def __init__(self, *, url: str, filename: str, content_type: str) -> None:
        self.reference = _reference(_EXTERNAL, url=url, filename=filename, content_type=content_type)

    @cached_property
    def data(self) -> bytes:
        return ReadonlyAttachment(self.reference).data


class ReadonlyAttachment:
    """An attachment that a fetched row refers to. `str()` gives it as a data URL."""

    def __init__(self, reference: Mapping[str, Any], *, account: Account | None = None) -> None:
        self.reference = dict(reference)
        self._account = account

    @cached_property
    def data(self) -> bytes:
        metadata = self.metadata()
        status = metadata["status"]
        if status.get("upload_status") != "done":
            raise RuntimeError(f"The attachment {self.reference['filename']} cannot be read: its status is {status}")
        return self._owner().client.attachments.download(metadata["downloadUrl"])

    def metadata(self) -> dict[str, Any]:
        account = self._owner()
        return account.client.attachments.metadata(self.reference, account.org.id)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = self.metadata()["status"]
        return status

    def __str__(self) -> str:
        return f"data:{self.reference['content_type']};base64,{base64.b64encode(self.data).decode()}"

    def __repr__(self) -> str:
        return f"ReadonlyAttachment({self.reference!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the account, which holds the key.
        return ReadonlyAttachment, (self.reference,)

    def __deepcopy__(self, memo: object) -> "ReadonlyAttachment":
        return self

    def _owner(self) -> Account:
        return self._account or get_state().account()

    def _logged_value(self) -> dict[str, Any]:
        return self.reference

    _as_fetched = _logged_value


def upload_now(attachment: Upload, account: Account) -> str:
    """Returns the key that it has arrived under, or raises why it has not."""
    return account.writer.upload(Destination(account, "attachments", id="alone"), attachment)


def open_references(value: Any, account: Account, at_hand: Mapping[str, Upload] | None = None) -> Any:
    """Replace, in place, the attachment references in a fetched dict or list. `at_hand` has attachments by key."""
    if type(value) is dict:
        if "content_type" in value and value.get("type") in (UPLOADED, _EXTERNAL):
            return (at_hand and at_hand.get(value.get("key", ""))) or ReadonlyAttachment(value, account=account)
        items: Any = value.items()
    else:
        items = enumerate(value)
    for key, item in items:
        if type(item) is dict or type(item) is list:
            value[key] = open_references(item, account, at_hand)
    return value


def _reference(kind: str, **fields: str) -> dict[str, Any]:
    for name, value in fields.items():
        if not isinstance(value, str) or not value:
            raise ValueError(f"{name} must be a string that is not empty, got {value!r}")
    return {"type": kind, **fields}
