"""The span that logs."""

import inspect
import sys
import time
from collections.abc import Mapping, MutableMapping
from types import TracebackType
from typing import Any

from braintrust._delivery.results import FlushResult
from braintrust._rows import ids
from braintrust._rows.plain import Plain

from . import current, exceptions, links, origin, w3c
from .blocks import Block
from .parents import Parent
from .places import Place, place_under
from .span import ParentArgument, Span

#: The fields of a new span that the user's are merged into.
_NESTED = frozenset(["metrics", "span_attributes", "context"])
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class LiveSpan(Span):
    """Its first write replaces the row, and every later one merges into it."""

    def __init__(
        self,
        place: Place,
        name: str | None,
        type: str | None,
        span_attributes: Mapping[str, Any] | None,
        start_time: float | None,
        set_current: bool | None,
        propagated_event: dict[str, Any] | None,
        event: Mapping[str, Any],
        end_time: float | None = None,
        instrumentation: str = origin.LOGGER,
    ) -> None:
        """An `event` that is `Plain` is the SDK's own, and is not checked."""
        now = time.time()
        sink = self._sink = place.sink
        fields = event if event.__class__ is Plain else sink.checked(event) if event else {}
        row_id, span_id, root_span_id = ids.new_span_ids(sink.legacy_ids, place.root_span_id, now)
        self.id, self.span_id, self.root_span_id = fields.get("id") or row_id, span_id, root_span_id
        self.span_parents = [place.span_id] if place.span_id else None
        propagated = place.propagated
        if propagated_event:
            propagated = overlaid(propagated or {}, propagated_event)
        self._place = Place(sink, span_id, root_span_id, propagated, place.upstream)
        context = sink.origins.of_caller(instrumentation)
        if not name:
            name = origin.default_name(context) if place.span_id else "root"
        attributes: dict[str, Any] = {"name": name, "type": type} if type else {"name": name}
        if span_attributes:
            attributes.update(span_attributes)
        attributes["exec_counter"] = next(ids.exec_counter)
        self.name = attributes["name"]
        metrics = {"start": now if start_time is None else start_time}
        if end_time is not None:
            metrics["end"] = end_time
        self._end_time: float | None = fields["metrics"].get("end", end_time) if "metrics" in fields else end_time
        row: dict[str, Any] = {
            "id": row_id,
            "span_id": span_id,
            "root_span_id": root_span_id,
            "span_parents": self.span_parents,
            "created": ids.timestamp(now),
            "metrics": metrics,
            "span_attributes": attributes,
            "context": context,
        }
        if _NESTED.isdisjoint(fields):
            row.update(fields)
        else:
            row = overlaid(row, fields)
        if propagated:
            row = {**overlaid(row, sink.checked(propagated)), "id": self.id}
        self._tags: list[str] = row.get("tags", [])
        self.may_be_current = set_current is not False
        self._blocks: list[Block[Span]] = []
        self._write_start(Plain(row) if fields is event and not propagated else row)

    def log(self, **event: Any) -> None:
        self._merge(self._sink.checked(event))

    def log_feedback(self, **event: Any) -> None:
        self._sink.feedback(self.id, **event)

    def set_attributes(
        self, name: str | None = None, type: str | None = None, span_attributes: Mapping[str, Any] | None = None
    ) -> None:
        given = {key: value for key, value in (("name", name), ("type", type)) if value is not None}
        attributes = {**given, **(span_attributes or {})}
        self.name = attributes.get("name", self.name)
        self.log(span_attributes=attributes)

    def start_span(
        self,
        name: str | None = None,
        type: str | None = None,
        span_attributes: Mapping[str, Any] | None = None,
        start_time: float | None = None,
        set_current: bool | None = None,
        parent: ParentArgument = None,
        propagated_event: dict[str, Any] | None = None,
        **event: Any,
    ) -> "LiveSpan":
        place = (parent and place_under(parent, self._sink.state, self._sink)) or self._place
        return LiveSpan(place, name, type, span_attributes, start_time, set_current, propagated_event, event)

    def end(self, end_time: float | None = None) -> float:
        return self.end_with({}, end_time)

    def end_with(self, row: dict[str, Any], end_time: float | None = None, error: BaseException | None = None) -> float:
        """End the span, and log fields that need no checks and the exception that ended it, in one write."""
        if error is not None:
            row = overlaid(row, exceptions.as_fields(error))
        end = self._end_time
        if end is None:
            end = time.time() if end_time is None else end_time
            row["metrics"] = {**row["metrics"], "end": end} if "metrics" in row else {"end": end}
        self._merge(row)
        return end

    def export(self) -> str:
        return self._sink.export(self._as_parent())

    def inject(self, carrier: MutableMapping[str, str] | None = None) -> MutableMapping[str, str]:
        carrier = super().inject(carrier)
        w3c.inject(carrier, self._as_parent(), self._place.upstream)
        return carrier

    def link(self) -> str:
        destination = self._sink.destination
        return links.span_link(destination, self.id, may_request=destination.kind != "project_logs")

    def permalink(self) -> str:
        return links.span_link(self._sink.destination, self.id, may_request=True)

    def flush(self, timeout: float | None = None) -> FlushResult:
        return self._sink.flush(timeout)

    def set_current(self) -> None:
        if self.may_be_current:
            self._blocks.append(current.enter(self))

    def unset_current(self) -> None:
        if self._blocks:
            current.leave(self._take_block())

    def __enter__(self) -> "LiveSpan":
        self.set_current()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._blocks:
            block = self._take_block()
            # What is still open inside a function's block was left by a generator that is not being read. What is
            # open inside a generator's block may be its reader's.
            current.leave(block, current.is_innermost(block) or not sys._getframe(1).f_code.co_flags & _GENERATOR)
        self.end_with({}, None, error)

    def __repr__(self) -> str:
        return f"<Span {self.name!r} {self.id}>"

    def _write_start(self, row: dict[str, Any]) -> None:
        self._sink.write(row)

    def _take_block(self) -> Block[Span]:
        blocks = self._blocks
        block = blocks[0] if len(blocks) == 1 else current.own_block(blocks)
        blocks.remove(block)
        return block

    def _merge(self, row: dict[str, Any]) -> None:
        if not row:
            return
        if "metrics" in row:
            self._end_time = row["metrics"].get("end", self._end_time)
        if "tags" in row:
            # All of them each time, so the result does not depend on whether the server joins or replaces lists.
            earlier = [] if ["tags"] in row.get("_merge_paths", ()) else self._tags
            row["tags"] = self._tags = list(dict.fromkeys(earlier + row["tags"]))
        row["id"] = self.id
        row["span_id"] = self.span_id
        row["root_span_id"] = self.root_span_id
        row["span_parents"] = self.span_parents
        row["_is_merge"] = True
        self._sink.write(row)

    def _as_parent(self) -> Parent:
        self._sink.stop_recording(self.root_span_id)
        return self._sink.parent(self.root_span_id)._replace(
            row_id=self.id,
            span_id=self.span_id,
            root_span_id=self.root_span_id,
            propagated_event=self._place.propagated,
        )


def overlaid(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """A deep merge that changes neither side."""
    result = {**under, **over}
    for key in under.keys() & over.keys():
        if isinstance(under[key], Mapping) and isinstance(over[key], Mapping):
            result[key] = overlaid(under[key], over[key])
    return result
