"""`BraintrustSpanProcessor`: what a tracer provider calls when a span starts and when it ends."""

import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor as BaseProcessor, TracerProvider

from braintrust._runtime import env
from braintrust.tracing.faults import report
from braintrust.tracing.places import Place

from . import open_spans
from .filters import CustomFilter, is_kept
from .masking import rebuilt
from .routes import PARENT, PLACE, attributes_of, inherited_route, route_to
from .sender import Sender

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter


class BraintrustSpanProcessor(BaseProcessor):
    """Sends spans to Braintrust as OTLP, through the masking function and the outbox.

    `parent` is where they go unless they inherit another place. With `SpanProcessor`, one of that class is given
    the spans and `exporter`, and they reach the outbox only when it exports them.
    """

    def __init__(
        self,
        api_key: str | None = None,
        parent: str | None = None,
        api_url: str | None = None,
        filter_ai_spans: bool = False,
        custom_filter: CustomFilter | None = None,
        headers: Mapping[str, str] | None = None,
        environment: Mapping[str, str] | None = None,
        SpanProcessor: "Callable[[SpanExporter], BaseProcessor] | None" = None,
    ) -> None:
        self._sender = Sender(api_key, parent, api_url, headers, environment)
        self._ai_only = filter_ai_spans or env.flag("FILTER_AI_SPANS")
        self._custom_filter = custom_filter
        self._processor = self._sender if SpanProcessor is None else SpanProcessor(self.exporter)

    @cached_property
    def exporter(self) -> "SpanExporter":
        # Importing it takes a tenth of a second, and most programs have no use for it.
        from .exporter import OtelExporter

        return OtelExporter.through(self._sender)

    @property
    def processor(self) -> BaseProcessor:
        return self._processor

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            self._note_start(span, parent_context)
        except Exception as error:
            report("route an OpenTelemetry span", error)
        if self._processor is not self._sender:
            self._processor.on_start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        try:
            if span.context.trace_flags.sampled and is_kept(span, self._custom_filter, self._ai_only):
                self._pass_on(span)
        except Exception as error:
            report("send an OpenTelemetry span", error)

    def shutdown(self) -> None:
        self._processor.shutdown()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Whether all spans so far have arrived. Those that have not stay in the outbox."""
        deadline = time.monotonic() + timeout_millis / 1000
        if self._processor is not self._sender and self._processor.force_flush(timeout_millis) is False:
            return False
        return self._sender.force_flush(round((deadline - time.monotonic()) * 1000))

    def extend(self, attributes: dict[str, Any]) -> None:
        """For an integration to add to a span's attributes before they are masked."""

    def _note_start(self, span: Span, parent_context: Context | None) -> None:
        started = open_spans.add(span)
        attributes = attributes_of(span)
        started.find_outer_run(attributes, span.parent)
        label = attributes.get(PARENT)
        route = started.route = inherited_route(parent_context) if label is None else route_to(label)
        if route is not None:
            span.set_attribute(PARENT, route.label)
            place = context.get_value(PLACE, parent_context)
            if isinstance(place, Place) and place.propagated:
                started.log(place.propagated, place.sink)
            if route.sink is not None:
                # A scorer can only get this span from the service.
                route.sink.stop_recording(trace.format_trace_id(span.context.trace_id))

    def _pass_on(self, span: ReadableSpan) -> None:
        started = open_spans.find(span.context)
        route = None if started is None else started.route
        attributes = attributes_of(span)
        label = attributes.get(PARENT) if route is None else attributes.setdefault(PARENT, route.label)
        if label is not None and (route is None or label != route.label):
            route = route_to(label)
        self.extend(attributes)
        if started is not None:
            started.count_tokens_once(attributes, span.parent)
            started.add_logged_fields(attributes)
        if self._processor is self._sender:
            self._sender.send(span, attributes, route)
        else:
            self._processor.on_end(rebuilt(span, attributes))


def add_braintrust_span_processor(
    tracer_provider: TracerProvider,
    api_key: str | None = None,
    parent: str | None = None,
    api_url: str | None = None,
    filter_ai_spans: bool = False,
    custom_filter: CustomFilter | None = None,
    headers: Mapping[str, str] | None = None,
    environment: Mapping[str, str] | None = None,
) -> None:
    tracer_provider.add_span_processor(
        BraintrustSpanProcessor(api_key, parent, api_url, filter_ai_spans, custom_filter, headers, environment)
    )
