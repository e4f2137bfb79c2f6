"""Where the spans of one experiment or log go, with the settings that they share."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from braintrust._delivery.results import FlushResult
from braintrust._rows import events, ids
from braintrust._rows.capture import Captured, capture
from braintrust._rows.masking import masked
from braintrust._session.destinations import Destination
from braintrust._session.state import BraintrustState

from . import origin
from .parents import Parent, to_export
from .recorder import Recorder

GLOBAL_PROJECT = "Global"


class Sink:
    def __init__(
        self,
        state: BraintrustState,
        destination: Destination,
        environment: Mapping[str, str] | None = None,
        synchronous: bool = False,
    ) -> None:
        self.state = state
        self.destination = destination
        self.origin = origin.span_origin(environment)
        self.legacy_ids = ids.uses_legacy_ids()
        self.is_synchronous = synchronous
        self.recorder: Recorder | None = None

    @classmethod
    def of(cls, parent: Parent, state: BraintrustState) -> "Sink":
        """For an exported parent: the sink that this process exported it from, and so its key, else a new one."""
        key = (parent.kind, parent.object_id, parent.project_name)
        sink: Sink | None = state.sinks.get(key)
        if sink is None:
            if parent.object_id:
                destination = Destination(state.account(), parent.kind, id=parent.object_id)
            else:
                destination = Destination.logs_of(state.account(), parent.project_name or GLOBAL_PROJECT, None)
            sink = cls(state, destination)
            sink._remember(key)
        return sink

    def write(self, row: dict[str, Any]) -> None:
        output: Any = row.get("output")
        is_captured = type(output) is Captured
        if is_captured:
            output = output.value
        if hasattr(type(output), "_is_arriving") and output._is_arriving():
            # Waiting for a stream here would keep it from the caller until its end.
            self.write({**row, "output": None})
            self.stop_recording(row.get("root_span_id", ""))
            write_output = partial(self._write_when_whole, row["id"], output, is_captured)
            self.destination.writer.write_later(self.destination, write_output)
            return
        sent = self.destination.write(row, self.state.masking_function)
        if self.recorder is not None:
            self.recorder.add(row, sent)

    def stop_recording(self, root_span_id: str) -> None:
        """For a trace that may get writes which the recorder would not see in time."""
        if self.recorder is not None:
            self.recorder.take(root_span_id)

    def _write_when_whole(self, row_id: str, stream: Any, is_captured: bool) -> None:
        try:
            value = stream.final_value()
            fields = {"output": capture(value) if is_captured else value}
        except Exception as error:
            fields = {"error": f"The logged stream failed: {error}"}
        self.update(row_id, fields)

    def update(self, id: str, event: Mapping[str, Any]) -> None:
        self.write({**events.checked(event), "id": events.row_id(id), "_is_merge": True})

    def feedback(
        self,
        id: str,
        scores: Mapping[str, float | None] | None = None,
        expected: Any = None,
        tags: Any = None,
        comment: str | None = None,
        metadata: Any = None,
        source: str | None = None,
    ) -> None:
        fields = {"scores": scores, "expected": expected, "tags": tags}
        for row in events.feedback_rows(id, fields, comment, metadata, source, time.time()):
            self.write(row)

    def flush(self, timeout: float | None = None) -> FlushResult:
        """Project logs raise only if the program asked for synchronous flushing."""
        destination = self.destination
        writer = destination.writer
        result = writer.flush(destination, timeout)
        must_raise = destination.kind == "experiment" or self.is_synchronous or writer.is_synchronous
        return result.raise_unless_ok(str(destination)) if must_raise else result

    def parent(self) -> Parent:
        """Only an experiment has to be registered first: a project can be named."""
        destination = self.destination
        if destination.kind == "project_logs" and destination.known_id is None:
            parent = Parent("project_logs", project_name=destination.project_name)
        else:
            parent = Parent(destination.kind, destination.id)
        self._remember(parent[:3])
        return parent

    def export(self, parent: Parent | None = None) -> str:
        parent, mask = parent or self.parent(), self.state.masking_function
        if mask is not None and parent.propagated_event:
            # It leaves the process in the string, perhaps for one that has no masking function.
            parent = parent._replace(propagated_event=masked(events.checked(parent.propagated_event), mask))
        return to_export(parent, self.legacy_ids)

    def _remember(self, key: tuple[Any, ...]) -> None:
        sinks = self.state.sinks
        # Parents come from request headers too, so there may be any number of them.
        if len(sinks) >= 1024 and key not in sinks:
            sinks.clear()
        sinks[key] = self
