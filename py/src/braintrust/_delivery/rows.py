"""Sends rows to the service, and narrows a refusal down to the rows at fault."""

import contextlib
import json
import math
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from braintrust._rows.merging import Write
from braintrust._runtime import env
from braintrust._runtime.files import write_private
from braintrust.api._services.ingestion import ENVELOPE_BYTES, rows_body
from braintrust.api.errors import BraintrustAPIError, BraintrustHTTPError, is_outage

from .workers import Task, is_refusal

if TYPE_CHECKING:
    from braintrust._session.account import Account

    from .lanes import Round

_REQUEST_BYTES = 2**20
_ROUTING_BYTES = 100
#: After so many single rows, the destination is taken to be at fault, and a forbidden request is no longer split.
_FORBIDDEN_ROWS = 3
#: A 500 may be about one row. A request is split after this many, and a row that fails alone is given up.
_SPLIT_AFTER, _GIVE_UP_AFTER = 4, 12


class Limits:
    """How much one request may hold. The server is asked only when it matters, which saves most processes a call."""

    def __init__(self, account: "Account") -> None:
        self._account = account
        self._configured = env.number("MAX_REQUEST_SIZE", math.inf, minimum=1)
        self._request_bytes = min(_REQUEST_BYTES, self._configured)
        self._request_rows = env.number("DEFAULT_BATCH_SIZE", 1000, minimum=1)
        self._is_probed = False
        self._server_limit: int | None = None

    def cut(self, rows: list[Write]) -> Iterator[list[Write]]:
        start, size = 0, ENVELOPE_BYTES
        for index, (_, data) in enumerate(rows):
            row_size = len(data) + _ROUTING_BYTES
            if index > start and (size + row_size > self._request_bytes or index - start >= self._request_rows):
                yield rows[start:index]
                start, size = index, ENVELOPE_BYTES
            size += row_size
        if rows:
            yield rows[start:]

    def server_limit(self) -> int | None:
        """The limit of a server that takes overflow uploads. After an outage it is asked again."""
        if not self._is_probed:
            try:
                self._server_limit = self._account.client.ingestion.payload_limit()
            except BraintrustHTTPError as error:
                if is_outage(error):
                    raise
            self._is_probed = True
            self._request_bytes = min(self._request_bytes, self._server_limit or math.inf)
        return self._server_limit

    def needs_overflow(self, size: int) -> bool:
        if size <= self._request_bytes:
            return False
        try:
            limit = self.server_limit()
        except BraintrustAPIError:
            return False  # The row may fit. If not, the 413 leads to another probe.
        return limit is not None and size > min(limit, self._configured)

    def was_too_large(self, size: int) -> None:
        self._request_bytes = min(self._request_bytes, max(size // 2, 16 * 1024))


class RowRequest(Task):
    def __init__(self, round: "Round", rows: list[Write]) -> None:
        self._round = round
        self._rows = rows
        self.number = round.number
        self._is_too_large = False
        self._overflow_reference: bytes | None = None
        self._server_errors = 0

    def run(self) -> None:
        body = self._body(self._rows)
        try:
            self._send(body)
        except BraintrustHTTPError as error:
            if not self._narrow(error, len(body)):
                raise
        else:
            _dump("ALL_PUBLISH_PAYLOADS_DIR", body)
            self._round.settle(self._rows)

    def _body(self, rows: list[Write]) -> bytes:
        return rows_body([data for _, data in rows], self._round.destination.routing)

    def _send(self, body: bytes) -> None:
        lanes = self._round.lanes
        ingestion = lanes.account.client.ingestion
        is_alone = len(self._rows) == 1 and self._overflow_reference is None
        if is_alone and (self._is_too_large or lanes.limits.needs_overflow(len(body))):
            self._overflow_reference = ingestion.upload_overflow(body, [self._overflow_entry()])
        ingestion.send(self._overflow_reference or body)

    def _narrow(self, error: BraintrustHTTPError, size: int) -> bool:
        """Deal with a failure that may be about these rows. False means that the request is to be retried."""
        round, limits = self._round, self._round.lanes.limits
        status, is_alone = error.status_code, len(self._rows) == 1
        if status == 500:
            self._server_errors += 1
            if not is_alone and self._server_errors >= _SPLIT_AFTER:
                round.lanes.workers.submit(self._split_off())
            if is_alone and self._server_errors > _SPLIT_AFTER and not round.has_delivered:
                # These may be an outage, and do not count against the row until another one arrives.
                self._server_errors = _SPLIT_AFTER
                self._try_later_row()
            if not (is_alone and self._server_errors >= _GIVE_UP_AFTER):
                return False
        elif not is_refusal(error):
            return False
        elif not is_alone and not (status == 403 and round.forbidden_in_a_row >= _FORBIDDEN_ROWS):
            if status == 413:
                limits.was_too_large(size)
            # Depth first, so that single rows are reached soon and a forbidden destination is told from a bad row.
            second = self._split_off()
            for half in (self, second):
                round.lanes.workers.submit(half, not_before=-1 / len(half._rows))
            return True
        elif status == 413 and not (self._is_too_large or self._overflow_reference) and limits.server_limit():
            self._is_too_large = True
            round.lanes.workers.submit(self)
            return True
        round.forbidden_in_a_row += status == 403
        _dump("FAILED_PUBLISH_PAYLOADS_DIR", self._body(self._rows))
        round.settle(self._rows, error)
        return True

    def _try_later_row(self) -> None:
        """Otherwise a round of nothing but bad rows would look like an outage, and hold up its lane for ever."""
        round = self._round
        if row := round.later_row():
            with contextlib.suppress(BraintrustHTTPError):
                round.lanes.account.client.ingestion.send(self._body([row]))
                round.has_delivered = True

    def _split_off(self) -> "RowRequest":
        middle = len(self._rows) // 2
        other = RowRequest(self._round, self._rows[middle:])
        other._server_errors = self._server_errors = min(self._server_errors, _SPLIT_AFTER)
        self._rows = self._rows[:middle]
        return other

    def _overflow_entry(self) -> dict[str, Any]:
        data = self._rows[0][1]
        row = json.loads(data)
        return {
            "object_ids": self._round.destination.routing,
            "has_comment": "comment" in row,
            "is_delete": bool(row.get("_object_delete")),
            "input_row": {"byte_size": len(data)},
        }


def _dump(variable: str, body: bytes) -> None:
    if folder := env.text(variable):
        with contextlib.suppress(OSError):
            write_private(os.path.join(folder, f"payload_{time.time()}_{os.urandom(4).hex()}.json"), body)
