"""Makes one request and says how it went. It decides nothing about when, or whether, to try again."""

import contextlib
import json
import math
import os
import re
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from braintrust._rows.merging import Write, fold
from braintrust._runtime import env, process
from braintrust._runtime.files import write_private
from braintrust.api._services.ingestion import rows_body
from braintrust.api.errors import BraintrustAPIError, BraintrustHTTPError
from braintrust.api.options import delivery_options

from .protocols import Account
from .tasks import Outcome, Task
from .uploads import upload
from .verdicts import SUCCESS, is_final, judge

REQUEST_BYTES = 2**20
_REFERENCE = b'"braintrust_attachment"'
_KEY = re.compile(rb'"key":"([^"\\]+)"')


class Sender:
    """Its methods run on any number of threads. It remembers only what it has learnt about the server."""

    def __init__(self, account: Account) -> None:
        self.configured_bytes = env.number("MAX_REQUEST_SIZE", math.inf, minimum=1)
        self._account = account
        self._server_limit: list[int | None] = []
        self._has_imported: set[object] = set()
        self._pid = process.pid

    def send(self, task: Task | None, writes: list[Write], new_keys: Mapping[str, str]) -> Outcome:
        """Without a task, it only logs in."""
        with delivery_options():
            outcome = self._attempt(self._account, task, writes, new_keys)
            if getattr(outcome.error, "status_code", None) == 401 and (other := self._account.substitute()):
                return self._attempt(other, task, writes, new_keys)
            return outcome

    def _attempt(self, account: Account, task: Task | None, writes: list[Write], keys: Mapping[str, str]) -> Outcome:
        is_logged_in = False
        try:
            with self._may_import("login"):
                _ = account.otlp_client if task and task.destination.kind == "otlp" else account.client
            # Under gevent a thread lives on in a forked child, and must not repeat what its parent sends.
            is_logged_in = self._pid == os.getpid()
            if task is None or not is_logged_in:
                return SUCCESS
            with self._may_import((task.kind, task.destination.kind)):
                if task.kind == "register":
                    destination = task.destination
                    same = destination if account is self._account else account.recover(destination.describe())
                    destination.known_id = same.id
                    return SUCCESS
                if task.kind == "upload":
                    return upload(account, writes[0][1], task.notes)
                return self._send_rows(account, task, writes, keys)
        except BaseException as error:
            return judge(error, is_about_request=is_logged_in)

    def _may_import(self, step: object) -> contextlib.AbstractContextManager[None]:
        is_first = step not in self._has_imported
        self._has_imported.add(step)
        return process.delaying_forks() if is_first or not self._account.is_logged_in else contextlib.nullcontext()

    def _send_rows(self, account: Account, task: Task, writes: list[Write], new_keys: Mapping[str, str]) -> Outcome:
        routing = task.destination.routing
        if task.destination.kind == "otlp":
            # Protocol buffers that follow one another are read as one.
            account.otlp_client.ingestion.send_otlp(b"".join(data for _, data in writes), routing)
            return SUCCESS
        rows, references = fold(writes), {}
        for index, (row_id, data) in enumerate(rows):
            if _REFERENCE in data:
                keys = set(_KEY.findall(data))
                references[hash(row_id.encode("utf-8", "surrogatepass"))] = set(map(hash, keys))
                rows[index] = row_id, with_new_keys(data, new_keys)
        body = rows_body([data for _, data in rows], routing)
        try:
            if len(rows) == 1:
                self._send_alone(account, task, rows[0][1], body)
            else:
                account.client.ingestion.send(body)
        except BraintrustHTTPError as error:
            if len(rows) == 1 and 400 <= error.status_code < 500 and not error.transient:
                _dump("FAILED_PUBLISH_PAYLOADS_DIR", body)
            raise
        _dump("ALL_PUBLISH_PAYLOADS_DIR", body)
        return Outcome(SUCCESS.verdict, references=references)

    def _send_alone(self, account: Account, task: Task, row: bytes, body: bytes) -> None:
        """A row that is too large for a request goes through object storage."""
        ingestion, notes = account.client.ingestion, task.notes
        if "overflow" not in notes and not notes.get("is_too_large") and not self._is_too_large(account, len(body)):
            try:
                return ingestion.send(body)
            except BraintrustHTTPError as error:
                if error.status_code != 413 or not self._limit(account):
                    raise
                notes["is_too_large"] = True
        if "overflow" not in notes or time.monotonic() > notes["overflow"][1] + 300:
            notes["overflow"] = ingestion.upload_overflow(body, [_overflow_entry(task, row)]), time.monotonic()
        return ingestion.send(notes["overflow"][0])

    def _is_too_large(self, account: Account, size: int) -> bool:
        """The server is asked only when it matters, which saves most processes a call."""
        if size <= min(REQUEST_BYTES, self.configured_bytes):
            return False
        try:
            limit = self._limit(account)
        except BraintrustAPIError:
            return False  # The row may fit. If not, the 413 leads to another question.
        return limit is not None and size > min(limit, self.configured_bytes)

    def _limit(self, account: Account) -> int | None:
        """None for a server that takes no overflow uploads."""
        if not self._server_limit:
            try:
                self._server_limit.append(account.client.ingestion.payload_limit())
            except BraintrustHTTPError as error:
                if not is_final(error):
                    raise
                self._server_limit.append(None)
        return self._server_limit[0]


def with_new_keys(data: bytes, new_keys: Mapping[str, str]) -> bytes:
    """A row in which attachments have the keys that they arrived under."""
    for key in set(_KEY.findall(data)) if new_keys and _REFERENCE in data else ():
        if new_key := new_keys.get(key.decode(errors="replace")):
            data = data.replace(b'"key":"%s"' % key, b'"key":"%s"' % new_key.encode())
    return data


def is_whole(row: bytes) -> bool:
    try:
        msgspec.json.decode(row.decode(), type=msgspec.Raw)
    except (ValueError, msgspec.DecodeError):
        return False
    return True


def _overflow_entry(task: Task, data: bytes) -> dict[str, Any]:
    row = json.loads(data)
    return {
        "object_ids": task.destination.routing,
        "has_comment": "comment" in row,
        "is_delete": bool(row.get("_object_delete")),
        "input_row": {"byte_size": len(data)},
    }


def _dump(variable: str, body: bytes) -> None:
    if folder := env.text(variable):
        with contextlib.suppress(OSError):
            write_private(os.path.join(folder, f"payload_{time.time()}_{os.urandom(4).hex()}.json"), body)
