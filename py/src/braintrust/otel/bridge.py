"""A span of each kind as the other kind sees it."""

from typing import Any

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, SpanContext, Status, StatusCode, TraceFlags, TraceState

from braintrust.tracing import w3c
from braintrust.tracing.live_span import LiveSpan
from braintrust.tracing.places import Place
from braintrust.tracing.sink import Sink

from . import open_spans
from .routes import PLACE


def stand_in(root_span_id: str | None, span_id: str | None, upstream: w3c.Upstream, is_remote: bool) -> trace.Span:
    """A Braintrust span as an OpenTelemetry parent. Legacy ids do not fit, and give a span that is no parent."""
    if not (root_span_id and span_id and w3c.traceparent(root_span_id, span_id, upstream)):
        return trace.INVALID_SPAN
    state = TraceState.from_header([upstream.state]) if upstream.state else None
    flags = TraceFlags(int(upstream.flags, 16))
    return NonRecordingSpan(SpanContext(int(root_span_id, 16), int(span_id, 16), is_remote, flags, state))


def context_at(place: Place, span: trace.Span | None = None, base: Context | None = None) -> Context:
    """A context whose spans go to `place`. They are children of `span`, else of the Braintrust span there."""
    parent = span or stand_in(place.root_span_id, place.span_id, place.upstream, is_remote=False)
    return trace.set_span_in_context(parent, context.set_value(PLACE, place, base))


def hex_ids(span: SpanContext) -> tuple[str, str]:
    """The `span_id` and `root_span_id` of the row that an OpenTelemetry span becomes."""
    return trace.format_span_id(span.span_id), trace.format_trace_id(span.trace_id)


def place_in(span: SpanContext, sink: Sink, propagated: dict[str, Any] | None = None) -> Place:
    upstream = w3c.Upstream(f"{span.trace_flags:02x}", span.trace_state.to_header() or None)
    return Place(sink, *hex_ids(span), propagated, upstream)


class OtelSpan(LiveSpan):
    """An OpenTelemetry span as `current_span()` gives it. It is ended by the code that started it."""

    def __init__(
        self, span: trace.Span, sink: Sink, propagated: dict[str, Any] | None, above: LiveSpan | None = None
    ) -> None:
        """`above` gets what is logged if the span has ended, or is not known to be on its way to Braintrust."""
        self._sink, self._place = sink, place_in(span.get_span_context(), sink, propagated)
        self.span_id, self.root_span_id = hex_ids(span.get_span_context())
        self.id = self.span_id
        self._end_time, self._tags, self._blocks, self.may_be_current = None, [], [], True
        self.name = getattr(span, "name", "")
        parent = getattr(span, "parent", None)
        self.span_parents = [hex_ids(parent)[0]] if parent else None
        self.otel_span = span
        self._above = above

    def end_with(self, row: dict[str, Any], end_time: float | None = None, error: BaseException | None = None) -> float:
        self._merge(row)
        return super(LiveSpan, self).end(end_time)

    def _merge(self, row: dict[str, Any]) -> None:
        started = open_spans.find(self.otel_span.get_span_context())
        if started is None or not self.otel_span.is_recording():
            return super()._merge(row) if self._above is None else self._above._merge(row)
        # A row of its own would be replaced when the span arrives.
        started.log(row, self._sink)
        if row.get("error") is not None:
            self.otel_span.set_status(Status(StatusCode.ERROR, str(row["error"])))
