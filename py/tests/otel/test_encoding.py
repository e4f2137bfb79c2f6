"""Our encoder against OpenTelemetry's own."""

import pytest
from hypothesis import given, settings, strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from braintrust.otel import encoding

TEXT = st.text(max_size=8) | st.sampled_from([126, 127, 128, 16380, 16384]).map("x".__mul__)
KINDS = [TEXT, st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False), st.sampled_from([0, 1])]
VALUES = st.one_of(*KINDS, *(st.lists(kind, max_size=3) for kind in KINDS))
ATTRIBUTES = st.dictionaries(st.sampled_from(["a", "b", "é", "k" * 200]), VALUES)
REMOTE = trace.SpanContext(1, 2**64 - 1, True, trace.TraceFlags(1), trace.TraceState([("vendor", "x")]))


def decoded(span):
    source = encoding.encode_source(span.resource, span.resource.attributes)
    scope = encoding.encode_scope(span.instrumentation_scope, getattr(span.instrumentation_scope, "attributes", {}))
    data = encoding.encode_request(source, scope, span, span.attributes)
    return ExportTraceServiceRequest.FromString(data)


@pytest.mark.skipif(not hasattr(InstrumentationScope, "attributes"), reason="OpenTelemetry 1.25 writes fewer fields")
@settings(max_examples=40)
@given(TEXT, ATTRIBUTES, st.sampled_from(trace.SpanKind), st.booleans(), st.integers(0, 3))
def test_it_writes_the_same_message(name, attributes, kind, has_parent, extras):
    limits = SpanLimits(max_attributes=3, max_events=2, max_links=2)
    provider = TracerProvider(resource=Resource(attributes, "schema"), shutdown_on_exit=False, span_limits=limits)
    parent = trace.set_span_in_context(trace.NonRecordingSpan(REMOTE)) if has_parent else None
    links = [trace.Link(trace.SpanContext(3, 4, has_parent), attributes)] * extras
    span = provider.get_tracer("library", "1", "url", attributes).start_span(name, parent, kind, attributes, links)
    for _ in range(extras):
        span.add_event(name, attributes)
        span.set_status(trace.StatusCode.ERROR, name)
    span.end()
    assert decoded(span) == encode_spans([span])


def test_values_that_protobuf_cannot_hold_become_text():
    span = (
        TracerProvider(shutdown_on_exit=False).get_tracer("t").start_span("s", attributes={"a": "\ud800", "b": 2**64})
    )
    span.end()
    attributes = decoded(span).resource_spans[0].scope_spans[0].spans[0].attributes
    assert [each.value.string_value for each in attributes] == ["\\ud800", str(2**64)]
