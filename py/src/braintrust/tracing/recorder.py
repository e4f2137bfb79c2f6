"""Keeps the spans of running eval cases, so that their scorers need not ask the service for them."""

from typing import Any

from braintrust._rows.merging import merge_into

Row = dict[str, Any]


class Recorder:
    """Holds the writes of each trace from the start of its root until `take`."""

    def __init__(self) -> None:
        self._writes: dict[str, list[Row]] = {}
        # An update or feedback names its row and not its trace.
        self._trace_of_row: dict[str, str] = {}

    def writes_for(self, row: Row) -> list[Row] | None:
        """The list that this write belongs in, if its trace is being kept."""
        trace = row.get("root_span_id") or self._trace_of_row.get(row["id"], "")
        if trace and not row.get("span_parents") and not row.get("_is_merge"):
            self._writes[trace] = []
        writes = self._writes.get(trace)
        if writes is not None:
            self._trace_of_row[row["id"]] = trace
        return writes

    def take(self, root_span_id: str) -> list[Row] | None:
        """Stop keeping a trace. Only the first caller gets its writes."""
        writes = self._writes.pop(root_span_id, None)
        for row in writes or ():
            self._trace_of_row.pop(row["id"], None)
        return writes


def merged(writes: list[Row]) -> list[Row]:
    """The rows that the writes add up to, with the `duration` that the service would add. The writes are used up."""
    rows: dict[str, Row] = {}
    for write in writes:
        if write.get("_is_merge") and write["id"] in rows:
            merge_into(rows[write["id"]], write, set(map(tuple, write.get("_merge_paths") or ())))
        else:
            rows[write["id"]] = write
    for row in rows.values():
        metrics = row.get("metrics") or {}
        if metrics.get("start") is not None and metrics.get("end") is not None:
            metrics.setdefault("duration", metrics["end"] - metrics["start"])
    return list(rows.values())
