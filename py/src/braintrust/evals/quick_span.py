"""A span that is written once, at its end, for a step that takes less time than writing its start would."""

import threading
import time
from typing import Any

from braintrust._delivery.results import FlushResult
from braintrust._rows.plain import Plain, is_plain
from braintrust.tracing.live_span import LiveSpan
from braintrust.tracing.places import Place


class QuickSpan(LiveSpan):
    """Any other use writes its start first, so users' code cannot tell it from a `LiveSpan`.

    Its `fields`, and those given to `add`, must be checked, plain, and out of the reach of users' code.
    """

    _held: dict[str, Any] | None = None

    def __init__(
        self, place: Place, name: str, type: str, fields: dict[str, Any], propagated: dict[str, Any] | None = None
    ) -> None:
        """`propagated` may only have `span_attributes`."""
        self._lock = threading.RLock()
        attributes = propagated["span_attributes"] if propagated else None
        super().__init__(place, name, type, attributes, None, None, None, Plain(fields))
        self._place.propagated = propagated

    @property
    def id(self) -> str:
        # With the id, anyone can write to the row, and a start that came later would replace that.
        self._release()
        return self._id

    @id.setter
    def id(self, id: str) -> None:
        self._id = id

    def add(self, fields: dict[str, Any]) -> bool:
        """Put fields that it does not have yet into the row. False if that has been written."""
        with self._lock:
            if self._held is not None:
                self._held.update(fields)
                self._tags = fields.get("tags", self._tags)
            return self._held is not None

    def end_with(self, row: dict[str, Any], end_time: float | None = None, error: BaseException | None = None) -> float:
        if not row and error is None and self._end_time is not None:
            return self._end_time
        with self._lock:
            held = self._held
            if held is not None and error is None and end_time is None and held.keys().isdisjoint(row):
                end = self._end_time = held["metrics"]["end"] = time.time()
                self._held = Plain(held, **row) if not row or is_plain(row) else {**held, **row}
                self._release()
                return end
        return super().end_with(row, end_time, error)

    def flush(self, timeout: float | None = None) -> FlushResult:
        self._release()
        return super().flush(timeout)

    def _write_start(self, row: dict[str, Any]) -> None:
        self._held = row

    def _release(self) -> None:
        if self._held is not None:
            with self._lock:
                try:
                    if self._held is not None:
                        self._sink.write(self._held)
                finally:
                    self._held = None  # Only now, so that another thread's write waits for this one.
