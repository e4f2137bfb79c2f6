"""Prepares rows for a dataset. They are the user's data, so they are stored whole or not at all."""

from collections.abc import Mapping
from typing import Any

from braintrust._rows.events import checked
from braintrust._rows.plain import Plain, is_plain
from braintrust._rows.readers.base import Lossy
from braintrust._rows.values import ArgumentCopy
from braintrust._session.account import Account
from braintrust.tracing.attachments import Attachment, ReadonlyAttachment

#: What the service adds to a row that it stores. The dataset that a row is copied to gives it its own.
_ASSIGNED = {
    *("_xact_id", "_pagination_key", "created", "project_id", "dataset_id", "comments", "audit_data"),
    *("span_id", "root_span_id", "span_parents", "is_root"),
}
_CARRIED = ("origin", "facets", "classifications")


def is_fetched_row(value: object) -> bool:
    return type(value) is dict and "_xact_id" in value and "dataset_id" in value and "id" in value


def carried_fields(others: dict[str, Any]) -> dict[str, Any]:
    """Of the other fields of a fetched row, the ones that a copy keeps. A misspelt argument is still an error."""
    if not others:
        return others
    unknown = others.keys() - _ASSIGNED - set(_CARRIED)
    if unknown and "_xact_id" not in others:
        raise TypeError(f"Dataset.insert() got an unexpected keyword argument {min(unknown)!r}")
    return {name: others[name] for name in _CARRIED if others.get(name) is not None}


def whole_row(fields: dict[str, Any], account: Account) -> dict[str, Any]:
    """The checked fields as plain data and attachments. A ValueError names the part that would be lost."""
    metadata = fields["metadata"]
    if is_plain(fields):
        return Plain(checked(fields))
    if not isinstance(metadata, Mapping):
        # The check would read an object by the rules for logs.
        fields = {**fields, "metadata": _whole("metadata", metadata, account)}
    return {field: _whole(field, value, account) for field, value in checked(fields).items()}


def _whole(field: str, value: Any, account: Account) -> Any:
    if type(value) is str or is_plain(value):
        return value
    try:
        return _WholeCopy(account).copy(value)
    except _Refusal as refusal:
        place = field + "".join(f"[{key!r:.60}]" for key in refusal.path[:12])
        raise ValueError(
            f"The row was not written: {place} {refusal.reason}. A dataset keeps values whole, so convert it to "
            "JSON data or wrap it in a braintrust.Attachment."
        ) from refusal.__cause__


class _Refusal(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason
        #: The keys that lead to the value, outermost first.
        self.path: list[Any] = []


class _WholeCopy(ArgumentCopy):
    __slots__ = ("_account",)

    def __init__(self, account: Account) -> None:
        super().__init__(keep_attachments=True)
        self._account = account

    def _dict(self, own: dict[Any, Any]) -> dict[str, Any]:
        self._containers += len(own) // 10
        return self._with_text_keys({key: self._at(key, item) for key, item in own.items()})

    def _list(self, items: Any) -> list[Any]:
        self._containers += len(items) // 10
        return [self._at(index, item) for index, item in enumerate(items)]

    def _at(self, key: object, item: Any) -> Any:
        try:
            return self.copy(item)
        except _Refusal as refusal:
            refusal.path.insert(0, key)
            raise

    def _object(self, value: Any) -> Any:
        if type(value) is ReadonlyAttachment and "key" in value.reference and not self._can_read(value):
            filename, content_type = value.reference["filename"], value.reference["content_type"]
            return Attachment(data=value.data, filename=filename, content_type=content_type)
        return super()._object(value)

    def _can_read(self, attachment: ReadonlyAttachment) -> bool:
        """A reference works only in the organization that the file was uploaded to."""
        ours, theirs = self._account, attachment._owner()
        return ours is theirs or (ours.credential.app_url, ours.org.id) == (theirs.credential.app_url, theirs.org.id)

    def _lossy(self, loss: Lossy) -> Any:
        raise _Refusal(loss.reason)

    def _failed(self, kind: type, error: Exception) -> Any:
        if isinstance(error, _Refusal):
            raise error
        raise _Refusal(f"is a {kind.__name__} that could not be read ({type(error).__name__})") from error
