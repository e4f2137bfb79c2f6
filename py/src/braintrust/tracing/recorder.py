"""Keeps the spans of running eval cases, so that their scorers need not ask the service for them."""

from typing import Any

import msgspec

from braintrust._rows.encoding import EncodedRow
from braintrust._rows.merging import fold
from braintrust._session.account import Account

from .attachments import REFERENCE_MARK, open_references

Row = dict[str, Any]
#: What was sent for a trace: each write with the id of its row.
Writes = list[tuple[str, EncodedRow]]


class Recorder:
    """Holds the writes of each trace from the start of its root until `take`."""

    def __init__(self) -> None:
        self._writes: dict[str, Writes] = {}
        # An update or feedback names its row and not its trace.
        self._trace_of_row: dict[str, str] = {}

    def add(self, row: Row, sent: EncodedRow) -> None:
        """Keep a write, if its trace is being kept."""
        trace = row.get("root_span_id") or self._trace_of_row.get(row["id"], "")
        if trace and not row.get("span_parents") and not row.get("_is_merge"):
            self._writes[trace] = []
        writes = self._writes.get(trace)
        if writes is not None:
            self._trace_of_row[row["id"]] = trace
            writes.append((row["id"], sent))

    def take(self, root_span_id: str) -> Writes | None:
        """Stop keeping a trace. Only the first caller gets its writes."""
        writes = self._writes.pop(root_span_id, None)
        for row_id, _ in writes or ():
            self._trace_of_row.pop(row_id, None)
        return writes


def merged(writes: Writes, account: Account) -> list[Row]:
    """The rows as a read from the service would give them, but with attachments that need not be uploaded yet."""
    at_hand = {upload.reference["key"]: upload for _, (_, uploads) in writes for upload in uploads}
    rows = []
    for _, data in fold((row_id, data) for row_id, (data, _) in writes):
        row = msgspec.json.decode(data)
        metrics = row.get("metrics") or {}
        if metrics.get("start") is not None and metrics.get("end") is not None:
            metrics.setdefault("duration", metrics["end"] - metrics["start"])
        rows.append(open_references(row, account, at_hand) if REFERENCE_MARK in data else row)
    return rows
