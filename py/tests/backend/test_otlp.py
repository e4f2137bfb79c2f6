"""`/otel/v1/traces`, fed by OpenTelemetry's own exporter and by plain JSON."""

import gzip
import json

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from braintrust.tracing.parents import Parent, to_export

PATH = "/otel/v1/traces"
USER = {"role": "user", "content": "hi"}
SPAN = {"traceId": "AB" * 16, "spanId": "cd" * 8, "name": "s", "startTimeUnixNano": "1500000000"}


def tracer_for(local, parent="project_name:shop", **options):
    headers = {"authorization": f"Bearer {local.api_key}", "x-bt-parent": parent}
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(local.url + PATH, headers=headers, **options)))
    return provider.get_tracer("test")


def stored(local, attributes, *events):
    with tracer_for(local).start_as_current_span("call", attributes=attributes) as span:
        for event in events:
            span.add_event(*event)
    (row,) = local.rows()
    del row["metrics"]["start"], row["metrics"]["end"], row["metrics"]["duration"]
    return {**row, "type": row["span_attributes"].get("type")}


def post(http, *spans, parent="project_name:shop"):
    body = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    return http.post(PATH, json=body, headers={"x-bt-parent": parent})


@pytest.mark.parametrize("compression", list(Compression))
def test_a_trace_keeps_its_shape_times_and_errors(local, compression):
    tracer = tracer_for(local, compression=compression)
    root = tracer.start_as_current_span("root", start_time=1_500_000_000)
    with root as outer, pytest.raises(KeyError), tracer.start_as_current_span("child"):
        raise KeyError("gone")
    rows = {row["span_attributes"]["name"]: row for row in local.rows(project="shop")}
    assert {row["root_span_id"] for row in rows.values()} == {f"{outer.context.trace_id:032x}"}
    assert rows["child"]["span_parents"] == [rows["root"]["span_id"]] == [f"{outer.context.span_id:016x}"]
    assert (rows["root"]["is_root"], rows["root"]["metrics"]["start"], rows["root"]["error"]) == (True, 1.5, None)
    assert "KeyError: 'gone'" in rows["child"]["error"]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (
            {"braintrust.input_json": '{"a": 1}', "braintrust.output": "[1]", "braintrust.expected_json": "not json"},
            {"input": {"a": 1}, "output": "[1]", "expected": "not json", "metadata": {}},
        ),
        (
            {"braintrust.metadata": '{"a": {"b": 1}}', "braintrust.metadata.a.c": 2, "braintrust.scores.x.y": 0.5},
            {"metadata": {"a": {"b": 1, "c": 2}}, "scores": {"x.y": 0.5}},
        ),
        (
            {"braintrust.metadata.a.b": 1, "braintrust.metadata.a": 2, "braintrust.metadata.a.c": 3},
            {"metadata": {"a": 2, "a.b": 1, "a.c": 3}},
        ),
        (
            {
                "braintrust.tags": ["t"],
                "braintrust.context_json": '{"k": 1}',
                "braintrust.span_attributes.type": "task",
            },
            {"tags": ["t"], "context": {"k": 1}, "type": "task"},
        ),
        ({"braintrust.metrics": "oops"}, {"metrics": {}, "metadata": {"braintrust.metrics": "oops"}}),
        ({"gen_ai.input.messages": json.dumps([USER]), "gen_ai.completion": "7"}, {"input": [USER], "output": "7"}),
        (
            {"gen_ai.prompt.10.role": "tool", "gen_ai.prompt.2.role": "user", "gen_ai.prompt.name": "n"},
            {"input": [{"role": "user"}, {"role": "tool"}], "metadata": {"gen_ai.prompt.name": "n"}},
        ),
        ({"gen_ai.prompt_json": "[1]", "braintrust.input": "mine"}, {"input": "mine"}),
        (
            {"gen_ai.request.model": "openai/gpt-4o", "gen_ai.request.top_p": 0.5},
            {"metadata": {"model": "gpt-4o", "top_p": 0.5}},
        ),
        (
            {"gen_ai.usage.input_tokens": 3, "gen_ai.usage.completion_tokens": 4, "gen_ai.operation.name": "chat"},
            {"metrics": {"prompt_tokens": 3, "completion_tokens": 4, "tokens": 7}, "type": "llm"},
        ),
        (
            {"gen_ai.usage.prompt_tokens": 3, "gen_ai.usage.total_tokens": 9, "gen_ai.usage.other": 1},
            {"metrics": {"prompt_tokens": 3, "tokens": 9}, "metadata": {"gen_ai.usage.other": 1}},
        ),
        (
            {"gen_ai.tool.name": "add"},
            {
                "type": "tool",
                "metadata": {"gen_ai.tool.name": "add", "tools": [{"type": "function", "function": {"name": "add"}}]},
            },
        ),
        (
            {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": "hi"},
            {"input": [USER]},
        ),
        ({"ai.prompt": '{"prompt": "hi"}', "ai.response.text": "1"}, {"input": {"prompt": "hi"}, "output": "1"}),
        (
            {"n": -5, "yes": True, "nan": float("nan"), "list": [1.5, 2.0], "text": "é"},
            {"metadata": {"n": -5, "yes": True, "nan": "NaN", "list": [1.5, 2.0], "text": "é"}, "type": None},
        ),
    ],
)
def test_attributes_become_fields(local, attributes, expected):
    row = stored(local, attributes)
    assert {field: row[field] for field in expected} == expected


def test_parsed_attributes_can_be_preserved(local):
    row = stored(local, {"gen_ai.prompt": "hi", "braintrust.otel.preserve_attributes": True})
    assert row["input"] == row["metadata"]["gen_ai.prompt"] == "hi"


def test_message_events_win_over_attributes(local):
    events = ("gen_ai.user.message", {"content": "hi"}), ("gen_ai.choice", {"message": '{"content": "yo"}'})
    row = stored(local, {"gen_ai.prompt": "old"}, *events)
    assert (row["input"], row["output"]) == ([USER], [{"role": "assistant", "content": "yo"}])


def test_json_is_read_too_and_a_repeat_adds_no_row(local, http):
    values = {"intValue": "12"}, {"kvlistValue": {"values": [{"key": "k", "value": {"boolValue": False}}]}}
    span = {**SPAN, "attributes": [{"key": "a", "value": {"arrayValue": {"values": values}}}], "status": {"code": 2}}
    assert [post(http, span).json(), post(http, span).json()] == [{}, {}]
    (row,) = local.rows(project="shop")
    assert (row["root_span_id"], row["metadata"]) == ("ab" * 16, {"a": [12, {"k": False}]})
    assert row["error"]


def test_a_span_goes_to_its_own_parent_before_the_headers(local, http, project, experiment):
    routed = [{"key": "braintrust.parent", "value": {"stringValue": f"experiment_id:{experiment}"}}]
    post(http, SPAN, {**SPAN, "spanId": "ef" * 8, "attributes": routed}, parent=f"project_id:{project}")
    assert {row["id"]: row.get("experiment_id") for row in local.rows()} == {"cd" * 8: None, "ef" * 8: experiment}


def test_an_export_string_puts_the_trace_under_that_span(local, http, experiment):
    exported = to_export(Parent("experiment", experiment, None, "row", "11" * 8, "22" * 16), legacy=False)
    post(http, SPAN, {**SPAN, "spanId": "ef" * 8, "parentSpanId": "cd" * 8}, parent=exported)
    assert {row["id"]: (row["root_span_id"], row["span_parents"]) for row in local.rows()} == {
        "cd" * 8: ("22" * 16, ["11" * 8]),
        "ef" * 8: ("22" * 16, ["cd" * 8]),
    }


@pytest.mark.parametrize(
    ("span", "parent", "cause"),
    [
        (SPAN, "", "x-bt-parent"),
        (SPAN, "shop", "x-bt-parent"),
        ({**SPAN, "spanId": "xyz"}, "project_name:shop", "spanId"),
        ({**SPAN, "endTimeUnixNano": "9" * 30}, "project_name:shop", "endTimeUnixNano"),
        ({**SPAN, "attributes": [{"key": "a", "value": {"intValue": []}}]}, "project_name:shop", "not an OTLP"),
    ],
)
def test_a_bad_span_or_parent_is_refused_and_nothing_is_stored(local, http, span, parent, cause):
    response = post(http, SPAN, span, parent=parent)
    assert (response.status_code, local.rows()) == (400, [])
    assert cause in response.text


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"\x0a\x05\x12", {}, 400),
        (b"\x08\x01", {}, 400),
        (b"\x0a" + b"\xff" * 11, {}, 400),
        (gzip.compress(b"", mtime=0)[:5] + b"rubbish", {"content-encoding": "deflate"}, 400),
        (b"", {"content-type": "text/plain"}, 415),
        (b"", {"authorization": "Bearer wrong"}, 401),
    ],
)
def test_a_bad_request_is_refused(http, body, headers, status):
    response = http.post(PATH, data=body, headers={"content-type": "application/x-protobuf", **headers})
    assert response.status_code == status
