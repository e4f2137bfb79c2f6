"""The masking function sees all of a span's content, in the shape that it has in a row."""

import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

import braintrust
from braintrust.otel import BraintrustSpanProcessor

SECRET = "hunter2"
KEYED = json.dumps({"password": SECRET, "n": 1})
CLEAN = {"password": "***", "n": 1}


def everywhere(change):
    def mask(value, key=None):
        if isinstance(value, dict):
            return {name: mask(each, name) for name, each in value.items()}
        return [mask(each) for each in value] if isinstance(value, list) else change(key, value)

    return mask


by_key = everywhere(lambda key, value: "***" if key in ("password", "content") else value)
by_text = everywhere(lambda key, value: value.replace(SECRET, "***") if isinstance(value, str) else value)


def fails(value):
    raise ValueError(value)


@pytest.mark.parametrize(
    ("attributes", "field", "expected"),
    [
        ({"braintrust.input_json": KEYED}, "input", CLEAN),
        ({"braintrust.metadata.db.password": SECRET}, "metadata", {"db": {"password": "***"}}),
        ({"gen_ai.output.messages": f"[{KEYED}]"}, "output", [CLEAN]),
        (
            {"gen_ai.prompt.0.content": SECRET, "gen_ai.prompt.0.role": "user"},
            "input",
            [{"content": "***", "role": "user"}],
        ),
        ({"llm.input_messages.0.message.content": SECRET}, "input", [{"content": "***"}]),
        ({"password": SECRET, "args": KEYED}, "metadata", {"password": "***", "args": '{"password":"***","n":1}'}),
        ({"braintrust.tags": ["t"], "gen_ai.usage.input_tokens": 2}, "tags", ["t"]),
    ],
)
def test_a_function_that_looks_at_keys(tracer_with, spans, attributes, field, expected):
    braintrust.set_masking_function(by_key)
    tracer_with().start_span("s", attributes=attributes).end()
    assert spans()["s"][field] == expected


@pytest.mark.parametrize("mask", [by_text, lambda value: "[hidden]", lambda value: None, fails])
def test_no_part_of_a_span_escapes_and_other_exporters_get_the_original(braintrust_local, spans, mask):
    braintrust.set_masking_function(mask)
    memory = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"command": SECRET}), shutdown_on_exit=False)
    provider.add_span_processor(BraintrustSpanProcessor())
    provider.add_span_processor(SimpleSpanProcessor(memory))
    names = "note gen_ai.prompt gen_ai.completion.0.content gen_ai.request.user gen_ai.usage.note braintrust.metrics"
    content = {**dict.fromkeys(names.split(), SECRET), "list": [SECRET], "braintrust.expected_json": f'"{SECRET}"'}
    attributes = {**content, "braintrust.parent": "project_name:shop", "gen_ai.operation.name": "chat"}
    links = [trace.Link(trace.SpanContext(1, 1, True), content)]
    of_scope = {"attributes": {"note": SECRET}} if hasattr(InstrumentationScope, "attributes") else {}  # Not in 1.25.
    tracer = provider.get_tracer("t", **of_scope)
    with pytest.raises(KeyError), tracer.start_as_current_span(SECRET, attributes=attributes, links=links) as span:
        span.add_event("gen_ai.user.message", {"content": SECRET})
        raise KeyError(SECRET)
    (row,) = spans(project="shop").values()
    assert (row["span_attributes"]["type"], bool(row["error"])) == ("llm", True)
    assert [SECRET.encode() in request.body for request in braintrust_local.requests("otelTraces")] == [False]
    assert memory.get_finished_spans()[0].attributes["note"] == SECRET
