"""Anthropic's client makes OpenTelemetry spans of its own, inside whichever other layers trace the request."""

import json

import pytest

import programs
from provider_replies import CLAUDE, MESSAGE_STREAM, message

PROGRAM = """
    import contextlib, json, anthropic
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from braintrust.otel import add_braintrust_span_processor

    trace.set_tracer_provider(provider := TracerProvider())
    add_braintrust_span_processor(provider, parent="project_name:app")
    braintrust.init_logger("app")
    request = json.loads(sys.argv[2])

    def framework():
        return trace.get_tracer("agent").start_as_current_span("chat", attributes={"gen_ai.operation.name": "chat"})

    for wrap in (lambda client: client, braintrust.wrap_anthropic):
        messages = wrap(anthropic.Anthropic(base_url=sys.argv[1], api_key="provider-key")).messages
        for outer in (contextlib.nullcontext, framework):
            with outer():
                messages.create(**request)
            with outer() as span:
                with messages.stream(**request) as stream:
                    stream.until_done()
                if span:
                    span.set_attributes({"gen_ai.usage.input_tokens": 5, "gen_ai.usage.output_tokens": 2})
"""


@pytest.mark.parametrize("compat", ["false", "true"])
def test_one_request_is_one_model_call(braintrust_local, model, compat):
    model.answer(*[message(), MESSAGE_STREAM] * 4)
    done = programs.run(PROGRAM, model.url, json.dumps(CLAUDE), env={"BRAINTRUST_OTEL_COMPAT": compat})
    assert "Could not" not in done.stderr
    rows = braintrust_local.rows(project="app")
    counted = [(row["span_attributes"].get("type"), row["metrics"].get("tokens")) for row in rows]
    assert sorted(counted, key=str) == [("function", None)] * 8 + [("llm", 7)] * 8
