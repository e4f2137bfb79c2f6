"""Uploads an attachment: reserve its key, put the bytes, and mark it done.

The service gives out a key's upload URL once. If that answer is lost, or the URL expires, a new key is reserved.
"""

import contextlib
import time
from typing import Any

from braintrust._rows.ids import new_uuid
from braintrust.api.errors import BraintrustAPIError, BraintrustHTTPError, is_outage, may_have_run

from . import records
from .protocols import Account
from .tasks import Outcome, Verdict
from .verdicts import is_final

#: A younger URL that the store refuses has not expired, so yet another key would not help.
_FRESH = 60.0


def upload(account: Account, record: bytes, notes: dict[str, Any]) -> Outcome:
    """`notes` carries the steps that are done from one attempt to the next."""
    about, data = records.split_attachment(record)
    for name, value in about.items():
        notes.setdefault(name, value)
    if not notes.get("is_stored"):
        _store(account, data, notes)
        notes["is_stored"] = True
    key = notes["reference"]["key"]
    account.client.attachments.set_status(key, account.org.id, {"upload_status": "done"})
    return Outcome(Verdict.OK, new_key=None if key == about["reference"]["key"] else key)


def _store(account: Account, data: bytes, notes: dict[str, Any]) -> None:
    service = account.client.attachments
    while "target" in notes or _reserve(account, notes):
        try:
            return service.upload(notes["target"], data)
        except BraintrustAPIError as error:
            # An earlier try may have arrived although its answer did not. This one then fails its precondition.
            was_answered = isinstance(error, BraintrustHTTPError)
            if (was_answered or may_have_run(error)) and _has_object(_metadata(account, notes)):
                return None
            if not was_answered or is_outage(error):
                raise
            with contextlib.suppress(BraintrustAPIError):
                status = {"upload_status": "error", "error_message": str(error)}
                service.set_status(notes["reference"]["key"], account.org.id, status)
            if not _use_new_key(notes):
                raise
    return None


def _reserve(account: Account, notes: dict[str, Any]) -> bool:
    """Note an upload URL. False if the object is there already. A reservation that took effect is not repeated."""
    if notes.get("may_be_reserved") and (metadata := _metadata(account, notes)) is not None:
        if _has_object(metadata):
            return False
        notes.pop("rekeyed_at", None)
        _use_new_key(notes)
    try:
        notes["target"] = account.client.attachments.init(notes["reference"], account.org.id)
    except BraintrustAPIError as error:
        if isinstance(error, BraintrustHTTPError) and error.status_code == 409:
            if _has_object(_metadata(account, notes)):
                return False
            if _use_new_key(notes):
                return _reserve(account, notes)
        notes["may_be_reserved"] = may_have_run(error)
        raise
    return True


def _use_new_key(notes: dict[str, Any]) -> bool:
    if time.monotonic() < notes.get("rekeyed_at", -_FRESH) + _FRESH:
        return False
    notes.pop("target", None)
    notes.update(
        reference={**notes["reference"], "key": new_uuid()}, may_be_reserved=False, rekeyed_at=time.monotonic()
    )
    return True


def _metadata(account: Account, notes: dict[str, Any]) -> dict[str, Any] | None:
    """None if the service does not know the key."""
    try:
        return account.client.attachments.metadata(notes["reference"], account.org.id)
    except BraintrustHTTPError as error:
        if not is_final(error):
            raise
        return None


def _has_object(metadata: dict[str, Any] | None) -> bool:
    return metadata is not None and metadata.get("contentLength") is not None
