"""Where the spans of one experiment or log go, with the settings that they share."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from braintrust._delivery.results import FlushResult
from braintrust._rows import events, ids
from braintrust._rows.capture import Captured, capture
from braintrust._rows.masking import masked
from braintrust._runtime import env
from braintrust._session.destinations import Destination
from braintrust._session.state import BraintrustState

from . import origin
from .faults import report
from .parents import Parent, to_export
from .recorder import Recorder

GLOBAL_PROJECT = "Global"
_USUAL = (type(None), str, dict, list)
_SPAN_IDS = ("span_id", "root_span_id")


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
        self.origins = origin.Origins(environment)
        self.legacy_ids = ids.uses_legacy_ids()
        self.is_synchronous = synchronous
        self.recorder: Recorder | None = None
        if env.flag("INSTRUMENT_THREADS"):
            from .threads import instrument

            instrument()

    @classmethod
    def of(cls, parent: Parent, state: BraintrustState, usual: "Sink | None") -> "Sink":
        """For an exported parent: the sink that this process exported it from, else one with the key of `usual`."""
        account = usual.destination.account if usual else state.account()
        container, sinks = parent[:3], state.sinks
        # Two organizations may each have a project of one name, so the name alone does not say whose a span is.
        is_ambiguous = parent.object_id is None and parent.root_span_id is not None
        sink: Sink | None = (
            sinks.get((*container, parent.root_span_id))
            or sinks.get((*container, account))
            or (None if is_ambiguous else sinks.get(container))
        )
        if sink is None:
            if parent.object_id:
                destination = Destination(account, parent.kind, id=parent.object_id)
            else:
                destination = Destination.logs_of(account, parent.project_name or GLOBAL_PROJECT, None)
            sink = cls(state, destination)
            sink._remember((*container, account))
        return sink

    def checked(self, event: Mapping[str, Any]) -> dict[str, Any]:
        """Invalid fields are a ValueError. One that cannot be read, as when a thread changes it, is left out."""
        try:
            return events.checked(event)
        except ValueError:
            raise
        except Exception as fault:
            if len(event) > 1:
                return {name: value for field in event.items() for name, value in self.checked(dict([field])).items()}
            self._excuse("read a logged field", fault)
            return {}

    def write(self, row: dict[str, Any]) -> None:
        try:
            output: Any = row.get("output")
            is_captured = type(output) is Captured
            if is_captured:
                output = output.value
            if type(output) not in _USUAL and hasattr(type(output), "_is_arriving") and output._is_arriving():
                # Waiting for a stream here would keep it from the caller until its end.
                self.write({**row, "output": None})
                self.stop_recording(row.get("root_span_id", ""))
                write_output = partial(self._write_when_whole, row["id"], output, is_captured)
                self.destination.writer.write_later(self.destination, write_output)
                return
            sent = self.destination.write(row, self.state.masking_function)
            if self.recorder is not None:
                self.recorder.add(row, sent)
        except Exception as fault:
            self._excuse("log a row", fault)

    def _excuse(self, step: str, fault: Exception) -> None:
        """An experiment that lacks a row must not pass for whole, and a synchronous logger promises to raise."""
        if self.destination.kind == "experiment" or self.is_synchronous:
            raise fault
        report(step, fault)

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
        """With its two span ids, an update that arrives before the span itself is still in the right trace."""
        fields = dict(event)
        span_ids = {name: value for name in _SPAN_IDS if (value := fields.pop(name, None)) is not None}
        if span_ids and not all(isinstance(span_ids.get(name), str) and span_ids[name] for name in _SPAN_IDS):
            raise ValueError(f"span_id and root_span_id must be given together, as strings, got {span_ids!r}")
        self.write({**self.checked(fields), **span_ids, "id": events.row_id(id), "_is_merge": True})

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
        result = destination.flush(timeout)
        must_raise = destination.kind == "experiment" or self.is_synchronous or destination.writer.is_synchronous
        return result.raise_unless_ok(str(destination)) if must_raise else result

    def parent(self, root_span_id: str | None = None) -> Parent:
        """Only an experiment has to be registered first: a project can be named."""
        destination = self.destination
        if destination.kind == "project_logs" and destination.known_id is None:
            parent = Parent("project_logs", project_name=destination.project_name)
        else:
            parent = Parent(destination.kind, destination.id)
        self._remember(parent[:3])
        self._remember((*parent[:3], destination.account))
        if root_span_id and parent.object_id is None:
            self._remember((*parent[:3], root_span_id))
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
            for old in list(sinks)[:512]:
                sinks.pop(old, None)
        sinks.pop(key, None)
        sinks[key] = self
