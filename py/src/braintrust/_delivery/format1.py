"""Reads outboxes of format 1, whose files have a line of JSON and then a row a line or an attachment's bytes."""

import contextlib
import os
from typing import Any

import msgspec

from braintrust._runtime.files import entries

from . import records

BATCH = ".batch"
#: Beside an attachment's batch: its upload URL.
TARGET = ".target"
_NO_DESTINATION = {"kind": "attachments", "token": "0" * 16, "id": "alone"}


class _Identified(msgspec.Struct):
    id: str


def scopes(root: str) -> list[tuple[str, str]]:
    return [(os.path.basename(path), path) for path in entries(os.path.join(root, "v1"))]


def processes(scope: str) -> list[str]:
    return [path for path in entries(scope) if os.path.basename(path).startswith("process-") and _has_batches(path)]


def rejected(scope: str) -> str:
    return os.path.join(scope, "rejected")


def registration(scope: str, token: str) -> str:
    return os.path.join(scope, "registrations", token)


def account(root: str, scope: str) -> str:
    return os.path.join(root, "v1", scope, "scope.json")


def converted(path: str) -> tuple[bytes, int]:
    """The file's content in format 2, and how many of its rows are torn. Raises ValueError if its header is."""
    with open(path, "rb") as file:
        head, _, body = file.read().partition(b"\n")
    try:
        header = msgspec.json.decode(head, type=dict[str, Any])
        rows, reference = int(header["rows"]), header.get("attachment")
        destination = header["destination"] or (_NO_DESTINATION if reference else {})
        token = destination["token"]
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise ValueError("its header is torn") from error
    parts = [records.pack_destination(token, {**destination, "reason": header.get("reason")})]
    ids, stamp = set(), int(os.path.basename(path).partition("-")[0])
    if reference and len(body) == header.get("bytes"):
        about = {"reference": reference, "may_be_reserved": True}
        with contextlib.suppress(OSError, msgspec.DecodeError), open(path + TARGET, "rb") as file:
            about["target"] = msgspec.json.decode(file.read())
        ids.add(reference["key"])
        parts.append(
            records.pack(records.ATTACHMENT, token, reference["key"], records.attachment_data(about, body), stamp)
        )
    for line in () if reference else body.split(b"\n"):
        with contextlib.suppress(ValueError, msgspec.DecodeError):
            row_id = msgspec.json.decode(line.decode(), type=_Identified).id
            ids.add(row_id)
            parts.append(records.pack(records.ROW, token, row_id, line.strip(), stamp))
    return b"".join(parts), max(rows - len(ids), 0)


def _has_batches(folder: str) -> bool:
    return any(path.endswith(BATCH) for path in entries(folder))
