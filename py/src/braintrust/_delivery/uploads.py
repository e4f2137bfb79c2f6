"""Uploads an attachment: reserve its key, put the bytes, and mark it done."""

import contextlib
from typing import TYPE_CHECKING, Any

from braintrust.api.errors import BraintrustAPIError, BraintrustHTTPError, is_outage, may_have_run

from .backlog import Backlog, Batch
from .workers import Task, is_refusal

if TYPE_CHECKING:
    from braintrust._session.account import Account


class AttachmentStuckError(BraintrustAPIError):
    """The service reserved the key, but the answer with the upload URL was lost, and it gives no second one."""


class Upload(Task):
    group = "uploads"

    def __init__(self, account: "Account", backlog: Backlog, batch: Batch) -> None:
        assert batch.attachment is not None
        self._account = account
        self._backlog = backlog
        self._batch = batch
        self._reference = batch.attachment
        self.number = batch.number
        self._may_be_reserved = batch.is_recovered
        self._is_stored = False

    def run(self) -> None:
        backlog, batch = self._backlog, self._batch
        writes = backlog.read(batch)
        if writes:
            try:
                if not self._is_stored:
                    self._store(writes[0][1])
                    self._is_stored = True
                self._set_status({"upload_status": "done"})
            except BraintrustAPIError as error:
                if not (is_refusal(error) or isinstance(error, AttachmentStuckError)):
                    raise
                if batch.upload_target is not None and not self._is_stored:
                    with contextlib.suppress(BraintrustAPIError):
                        self._set_status({"upload_status": "error", "error_message": str(error)})
                backlog.reject(batch, writes, error)
            else:
                backlog.count_delivered(batch.destination, 1)
        backlog.finish([batch])

    def _store(self, data: bytes) -> None:
        target = self._batch.upload_target or self._reserve()
        if target is not None:
            try:
                self._account.client.attachments.upload(target, data)
            except BraintrustAPIError as error:
                # An earlier try may have arrived although its answer did not. This one then fails its precondition.
                was_answered = isinstance(error, BraintrustHTTPError)
                if not ((was_answered or may_have_run(error)) and _has_object(self._metadata())):
                    raise

    def _reserve(self) -> dict[str, Any] | None:
        """The upload URL, or None if the object is there already. A reservation that took effect is not repeated."""
        if self._may_be_reserved and (metadata := self._metadata()) is not None:
            if _has_object(metadata):
                return None
            raise AttachmentStuckError(f"{AttachmentStuckError.__doc__} Attachment: {self._reference['filename']}")
        try:
            target = self._account.client.attachments.init(self._reference, self._account.org.id)
        except BraintrustAPIError as error:
            if isinstance(error, BraintrustHTTPError) and error.status_code == 409 and _has_object(self._metadata()):
                return None
            self._may_be_reserved = may_have_run(error)
            raise
        self._backlog.remember_target(self._batch, target)
        return target

    def _metadata(self) -> dict[str, Any] | None:
        """None if the service does not know the key."""
        try:
            return self._account.client.attachments.metadata(self._reference, self._account.org.id)
        except BraintrustHTTPError as error:
            if is_outage(error) or error.status_code == 401:
                raise
            return None

    def _set_status(self, status: dict[str, str]) -> None:
        self._account.client.attachments.set_status(self._reference["key"], self._account.org.id, status)


def _has_object(metadata: dict[str, Any] | None) -> bool:
    return metadata is not None and metadata.get("contentLength") is not None
