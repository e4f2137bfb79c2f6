"""A tracer provider for one library, whose spans nest with Braintrust's whether or not the context is shared."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from braintrust.tracing import current
from braintrust.tracing.context import current_place
from braintrust.tracing.places import Place

from . import open_spans
from .bridge import OtelSpan, context_at, place_in


class NestingTracerProvider(trace.TracerProvider):
    """Its spans start where `braintrust.start_span` would. With nothing being traced, they record nothing."""

    def __init__(self, processor: SpanProcessor) -> None:
        # The program's settings for sampling and truncation are meant for its own provider.
        limits = SpanLimits(max_attribute_length=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET)
        self._provider = TracerProvider(ALWAYS_ON, shutdown_on_exit=False, span_limits=limits)
        self._provider.add_span_processor(processor)

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _NestingTracer(self._provider.get_tracer(*args, **kwargs))


class _LibrarySpan(OtelSpan):
    """A library may hand a deeper span to another task through OpenTelemetry's context alone. Children go there."""

    @property
    def _place(self) -> Place:
        deeper = trace.get_current_span().get_span_context()
        is_ours = deeper.trace_id == self.otel_span.get_span_context().trace_id and open_spans.find(deeper) is not None
        return place_in(deeper, self._sink, self._own_place.propagated) if is_ours else self._own_place

    @_place.setter
    def _place(self, place: Place) -> None:
        self._own_place = place


class _NestingTracer(trace.Tracer):
    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    def start_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> trace.Span:
        place = current_place()
        if place is None:
            # As OpenTelemetry's own tracer does when it is off: spans inside this one keep their parent.
            return trace.NonRecordingSpan(trace.get_current_span(context).get_span_context())
        ours, parent = current.get(), trace.get_current_span(context)
        # A span that was made current with `use_span` is the parent, unless one of Braintrust's has been since.
        above = open_spans.find(parent.get_span_context())
        is_parent = above is not None and (context is not None or above.started_in is ours)
        span = self._tracer.start_span(name, context_at(place, parent if is_parent else None, context), *args, **kwargs)
        if span.is_recording():
            open_spans.add(span).started_in = ours
        return span

    @contextmanager
    def start_as_current_span(  # type: ignore[override]
        self, name: str, *args: Any, end_on_exit: bool = True, **kwargs: Any
    ) -> Iterator[trace.Span]:
        place = current_place()
        span = self.start_span(name, *args, **kwargs)
        on_error = {key: kwargs.get(key, True) for key in ("record_exception", "set_status_on_exception")}
        with trace.use_span(span, end_on_exit, **on_error):
            if place is None or not span.is_recording():
                yield span
                return
            block = current.enter(_LibrarySpan(span, place.sink, place.propagated))
            try:
                yield span
            finally:
                current.leave(block)
