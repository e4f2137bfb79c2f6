"""`BRAINTRUST_OTEL_COMPAT`: one current span for Braintrust and OpenTelemetry, so each kind nests in the other."""

from typing import cast

from opentelemetry import context, trace
from opentelemetry.context import Context

from braintrust._session.state import get_state
from braintrust.tracing import w3c
from braintrust.tracing.live_span import LiveSpan
from braintrust.tracing.places import Place
from braintrust.tracing.sink import Sink
from braintrust.tracing.span import NOOP_SPAN, Span

from .bridge import OtelSpan, context_at, place_in
from .routes import inherited_route, label_on, route_to

#: In a context, the Braintrust span that was made current last, and the span that OpenTelemetry was given for it.
_OURS = context.create_key("braintrust-span")


class OtelContext:
    """Nothing is detached: a token can be used only in the task that made it, and a block may be left in another."""

    def current(self, ours: Span) -> Span:
        theirs = _own_span()
        if theirs is None:
            # OpenTelemetry's instrumentation carries its context into threads, where ours does not reach.
            carried = cast("tuple[Span, object] | None", context.get_value(_OURS))
            return carried[0] if ours is NOOP_SPAN and carried and not _has_ended(carried[0]) else ours
        above = ours if isinstance(ours, LiveSpan) else None
        sink = above._sink if above else _usual_sink(theirs)
        if sink is None:
            return ours
        return OtelSpan(theirs, sink, above._place.propagated if above else None, above)

    def place(self, sink: Sink) -> Place | None:
        theirs = _own_span()
        return None if theirs is None else place_in(theirs.get_span_context(), sink)

    def set(self, span: Span) -> None:
        if isinstance(span, LiveSpan):
            made = context_at(span._place, span.otel_span if isinstance(span, OtelSpan) else None)
            context.attach(context.set_value(_OURS, (span, trace.get_current_span(made)), made))

    def save(self) -> object:
        return context.get_current()

    def restore(self, saved: object) -> None:
        if isinstance(saved, Context):
            context.attach(saved)


def _own_span() -> trace.Span | None:
    """OpenTelemetry's current span, unless it stands for one of ours or is not sampled, and so will never arrive."""
    span = trace.get_current_span()
    ids, carried = span.get_span_context(), context.get_value(_OURS)
    is_stand_in = isinstance(carried, tuple) and carried[1] is span
    return span if ids.is_valid and ids.trace_flags.sampled and not is_stand_in else None


def _usual_sink(span: trace.Span) -> Sink | None:
    """Where a Braintrust span goes that has only OpenTelemetry's spans above it."""
    state = get_state()
    route = route_to(label_on(span)) or inherited_route(None)
    container = state.current_experiment or state.current_logger
    usual: Sink | None = None if container is None else container._sink
    if route is not None and (named := w3c.container_named(route.label)):
        return route.sink or Sink.of(named, state, usual)
    return usual


def _has_ended(span: Span) -> bool:
    return isinstance(span, LiveSpan) and span._end_time is not None
