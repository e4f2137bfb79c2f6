"""What experiments and loggers share: they hold spans."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from braintrust._delivery.results import FlushResult
from braintrust._session.state import BraintrustState

from . import current
from .live_span import LiveSpan
from .places import Place, place_under
from .sink import Sink
from .span import ParentArgument, Span

C = TypeVar("C", bound="SpanContainer")


class ProjectInfo:
    """A project's `id` and `name`, and in `full_info` the server's whole object."""

    def __init__(self, project: dict[str, Any]) -> None:
        self.id: str = project["id"]
        self.name: str = project["name"]
        self.full_info = project

    def __repr__(self) -> str:
        return f"ProjectInfo(id={self.id!r}, name={self.name!r})"


class SpanContainer:
    _root_type: str

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._root = Place(sink)
        self._last_end = time.time()
        self._has_spans = False
        current.follow_setting()

    @property
    def state(self) -> BraintrustState:
        return self._sink.state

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
    ) -> Span:
        """Start a span under `parent`, else under the current span if that is one of this object's, else a trace.

        Use it in a `with` block, or call `end()`.
        """
        self._has_spans = True
        place = parent and place_under(parent, self._sink.state, self._sink)
        # Each case of an eval is a trace of its own, also when the eval runs inside an OpenTelemetry span.
        place = (
            place
            or (None if type == "eval" else current.shared_place(self._sink) or self._current_place())
            or self._root
        )
        type = type or (None if place.span_id else self._root_type)
        return LiveSpan(place, name, type, span_attributes, start_time, set_current, propagated_event, event)

    def update_span(self, id: str, **event: Any) -> None:
        """Merge fields into a span that was logged earlier. `span_id` and `root_span_id` may be given, together."""
        self._sink.update(id, event)

    def log_feedback(
        self,
        id: str,
        scores: Mapping[str, float | None] | None = None,
        expected: Any = None,
        tags: Sequence[str] | None = None,
        comment: str | None = None,
        metadata: Any = None,
        source: str | None = None,
    ) -> None:
        """Add feedback to a row. `metadata` goes in its audit log, and `source` is external, app or api."""
        self._sink.feedback(id, scores, expected, tags, comment, metadata, source)

    def export(self) -> str:
        """A string that, as `parent=`, starts a new trace here from any process."""
        return self._sink.export()

    def flush(self, timeout: float | None = None) -> FlushResult:
        """Wait for the rows logged so far, and count this object's.

        An experiment raises BraintrustDeliveryError if any of its rows has not arrived. A logger does so only
        with `async_flush=False` or `BRAINTRUST_SYNC_FLUSH`.
        """
        return self._sink.flush(timeout)

    def __enter__(self: C) -> C:
        return self

    def __exit__(self, *exc_info: object) -> None:
        pass

    def _current_place(self) -> Place | None:
        span, ours = current.get(), self._sink.destination
        return span._place if isinstance(span, LiveSpan) and span._sink.destination.is_same_as(ours) else None

    def _log_row(self, event: dict[str, Any], allow_concurrent_with_spans: bool) -> str:
        """Log a whole trace of one span, which starts where the last one ended."""
        if self._has_spans and not allow_concurrent_with_spans:
            raise ValueError(
                "log() starts a trace of its own, which is rarely meant once start_span() is in use. "
                "Call span.log(), or pass allow_concurrent_with_spans=True."
            )
        start, end = self._last_end, time.time()
        self._last_end = end
        return LiveSpan(self._root, None, self._root_type, None, start, False, None, event, end).id
