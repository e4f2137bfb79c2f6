"""`BraintrustSpanProcessor` and `OtelExporter`: where spans go, which of them, and what happens on the way."""

import json
import os
import signal
from pathlib import Path

import pytest
import requests
from opentelemetry import context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import braintrust
import programs
from braintrust import otel
from braintrust.api import OpenTelemetryObserver
from braintrust.testing.faults import Status

PROGRAM = """
    from opentelemetry.sdk.trace import TracerProvider
    from braintrust.otel import add_braintrust_span_processor
    provider = TracerProvider()
    add_braintrust_span_processor(provider, parent="project_name:shop")
    provider.get_tracer("t").start_span("last").end()
"""


def test_spans_arrive_in_one_request_with_their_origin(braintrust_local, provider, tracer_with, spans):
    tracer = tracer_with(headers={"X-Team": "search"}, environment={"type": "server", "name": "eu"})
    own = {"braintrust.context_json": '{"line": 3, "span_origin": {"instrumentation": {"name": "mine"}}}'}
    with tracer.start_as_current_span("root"):
        tracer.start_span("chat", attributes={"gen_ai.usage.input_tokens": 3, **own}).end()
    assert provider.force_flush() is True
    (request,) = braintrust_local.requests("otelTraces")
    assert (request.headers["x-bt-parent"], request.headers["x-team"]) == ("project_name:shop", "search")
    root, chat = map(spans(project="shop").get, ("root", "chat"))
    assert (chat["span_parents"], chat["metrics"]["tokens"], chat["context"]["line"]) == ([root["span_id"]], 3, 3)
    origins = [row["context"]["span_origin"] for row in (root, chat)]
    assert {(each["name"], each["environment"]["name"]) for each in origins} == {("braintrust-resilient", "eu")}
    assert [each["instrumentation"]["name"] for each in origins] == ["braintrust-python-otel", "mine"]


@pytest.mark.parametrize(
    ("argument", "variable", "project"),
    [
        ("project_name:shop", "project_name:other", "shop"),
        (None, "project_name:other", "other"),
        (None, "", "default-otel-project"),
        ("project_name:商店\r\nx: y", "", "商店\r\nx: y"),
    ],
)
def test_the_parent(monkeypatch, tracer_with, spans, argument, variable, project):
    monkeypatch.setenv("BRAINTRUST_PARENT", variable)
    tracer_with(argument).start_span("s").end()
    assert list(spans(project=project)) == ["s"]


def test_a_parent_that_names_nothing_is_refused():
    with pytest.raises(ValueError, match="parent must be project_name:NAME"):
        otel.BraintrustSpanProcessor(parent="shop")


def test_a_key_and_an_api_url_are_all_that_it_needs(braintrust_local, monkeypatch, provider, tracer_with):
    monkeypatch.delenv("BRAINTRUST_API_KEY")
    monkeypatch.delenv("BRAINTRUST_API_URL", raising=False)
    monkeypatch.setenv("BRAINTRUST_APP_URL", "http://127.0.0.1:1")
    tracer_with(api_key=braintrust_local.api_key, api_url=braintrust_local.url).start_span("s").end()
    assert provider.force_flush(10_000) is True
    assert len(braintrust_local.rows(project="shop")) == 1


def test_a_span_that_ends_before_there_is_a_key_waits_for_it(
    braintrust_local, monkeypatch, provider, tracer_with, spans
):
    monkeypatch.delenv("BRAINTRUST_API_KEY")
    tracer_with().start_span("early").end()
    assert provider.force_flush(50) is False
    braintrust.login(api_key=braintrust_local.api_key)
    assert list(spans()) == ["early"]


def test_a_route_is_inherited_and_outlasts_the_limit_on_attributes(tracer_with, spans):
    tracer = tracer_with()
    with tracer.start_as_current_span("root", attributes={"braintrust.parent": "project_name:other"}):
        child = tracer.start_span("child")
    child.set_attributes({f"key{index}": index for index in range(200)})
    child.end()
    assert set(spans(project="other")) == {"root", "child"}


def test_a_route_from_a_stranger_costs_no_other_span(braintrust_local, provider, tracer_with):
    tracer = tracer_with()
    for label in ("nonsense", "project_id:00000000-0000-4000-8000-000000000000"):
        token = otel.add_parent_to_baggage(label)
        tracer.start_span(label).end()
        context.detach(token)
    tracer.start_span("plain").end()
    assert provider.force_flush() is False
    assert {row["span_attributes"]["name"] for row in braintrust_local.rows(project="shop")} == {"nonsense", "plain"}


def test_an_agent_keeps_its_tokens_only_if_no_span_under_it_has_them(tracer_with, spans):
    tracer, usage = tracer_with(), {"gen_ai.usage.input_tokens": 5}
    agent = {"gen_ai.operation.name": "invoke_agent", **usage}
    with tracer.start_as_current_span("local", attributes=agent), tracer.start_as_current_span("step"):
        tracer.start_span("chat", attributes=usage).end()
    tracer.start_span("remote", attributes=agent).end()
    assert {name for name, row in spans().items() if "tokens" in row["metrics"]} == {"chat", "remote"}


def by_name(span):
    return {"keep": True, "gen_ai.drop": False}.get(span.name)


@pytest.mark.parametrize(
    ("options", "variable", "kept"),
    [
        ({}, "", "http keep gen_ai.drop llm.call db"),
        ({"filter_ai_spans": True}, "", "gen_ai.drop llm.call db"),
        ({}, "true", "gen_ai.drop llm.call db"),
        ({"custom_filter": by_name}, "", "http keep llm.call db"),
        ({"custom_filter": by_name, "filter_ai_spans": True}, "", "keep llm.call db"),
        ({"custom_filter": lambda span: 1 / 0, "filter_ai_spans": True}, "", "gen_ai.drop llm.call db"),
    ],
)
def test_filters(monkeypatch, tracer_with, spans, options, variable, kept):
    monkeypatch.setenv("BRAINTRUST_FILTER_AI_SPANS", variable)
    tracer = tracer_with(**options)
    with tracer.start_as_current_span("http", attributes={"braintrust.parent": "project_name:shop"}):
        for name in ("keep", "gen_ai.drop", "llm.call"):
            tracer.start_span(name).end()
        tracer.start_span("db", attributes={"traceloop.kind": "x"}).end()
    assert set(spans()) == set(kept.split())


def test_the_filter_works_in_front_of_any_processor(provider):
    memory = InMemorySpanExporter()
    provider.add_span_processor(
        otel.AISpanProcessor(SimpleSpanProcessor(memory), lambda span: otel.is_root_span(span) or None)
    )
    tracer = provider.get_tracer("t")
    with tracer.start_as_current_span("root"):
        tracer.start_span("db").end()
        tracer.start_span("ai.call").end()
    assert [span.name for span in memory.get_finished_spans()] == ["ai.call", "root"]


def test_a_failed_request_is_sent_again(braintrust_local, provider, tracer_with):
    braintrust_local.fault("otelTraces", Status(503))
    tracer_with().start_span("s").end()
    assert provider.force_flush() is True
    assert ([each.status for each in braintrust_local.requests("otelTraces")], len(braintrust_local.rows())) == (
        [503, 200],
        1,
    )


def test_a_program_that_just_ends_sends_its_spans(braintrust_local):
    assert programs.run(PROGRAM).stderr == ""
    assert len(braintrust_local.rows(project="shop")) == 1


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_span_survives_a_kill_and_the_key_is_not_stored(braintrust_local, spans):
    braintrust_local.fault("otelTraces", Status(503), times=None)
    programs.run(PROGRAM + "    os.kill(os.getpid(), 9)", status=-signal.SIGKILL)
    stored = b"".join(path.read_bytes() for path in (Path.home() / ".braintrust").rglob("*") if path.is_file())
    assert b"last" in stored
    assert braintrust_local.api_key.encode() not in stored
    braintrust_local.clear_faults()
    assert list(spans(project="shop")) == ["last"]


def test_the_observer_makes_no_span_for_sending_spans(braintrust_local, provider, tracer_with, spans):
    tracer_with()
    braintrust.login(config=braintrust.ClientConfig(observers=[OpenTelemetryObserver(provider)]))
    assert [list(spans()), list(spans())] == [["login"], ["login"]]
    assert len(braintrust_local.requests("otelTraces")) == 1


@pytest.mark.parametrize("kind", [SimpleSpanProcessor, BatchSpanProcessor])
def test_another_kind_of_processor(braintrust_local, provider, kind):
    processor = otel.BraintrustSpanProcessor(parent="project_name:shop", SpanProcessor=kind)
    assert (type(processor.processor), processor.exporter.parent) == (kind, "project_name:shop")
    provider.add_span_processor(processor)
    provider.get_tracer("t").start_span("s").end()
    provider.shutdown()
    assert len(braintrust_local.rows(project="shop")) == 1


@pytest.mark.parametrize("options", [{}, {"session": requests.Session()}])
def test_the_exporter_masks_and_waits(braintrust_local, provider, options):
    braintrust.set_masking_function(lambda value: json.loads(json.dumps(value).replace("secret", "***")))
    exporter = otel.OtelExporter(f"{braintrust_local.url}/otel/v1/traces", parent="project_name:shop", **options)
    assert isinstance(exporter, OTLPSpanExporter)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.get_tracer("t").start_span("s", attributes={"gen_ai.prompt": "a secret"}).end()
    assert [row["input"] for row in braintrust_local.rows(project="shop")] == ["a ***"]


def test_the_exporter_reports_a_failure_and_still_delivers(braintrust_local, provider, spans):
    span = provider.get_tracer("t").start_span("s")
    span.end()
    braintrust_local.fault("otelTraces", Status(503), times=None)
    assert otel.OtelExporter(timeout=0.05).export([span]) is SpanExportResult.FAILURE
    braintrust_local.clear_faults()
    assert list(spans()) == ["s"]


def test_without_opentelemetry_importing_warns_and_using_raises():
    code = """
        sys.modules["opentelemetry"] = None
        from braintrust.otel import BraintrustSpanProcessor, OTEL_AVAILABLE
        assert not OTEL_AVAILABLE
        BraintrustSpanProcessor()
    """
    stderr = programs.run(code, status=1).stderr
    assert "UserWarning: braintrust.otel needs OpenTelemetry" in stderr
    assert "ImportError: braintrust.otel needs OpenTelemetry" in stderr


def test_processors_with_one_parent_keep_their_own_headers(braintrust_local, provider, tracer_with):
    tracer_with(headers={"x-team": "search"})
    tracer_with(headers={"x-team": "ads"}).start_span("step").end()
    assert provider.force_flush()
    assert sorted(request.headers["x-team"] for request in braintrust_local.requests("otelTraces")) == ["ads", "search"]


PROXY_HEADERS = ("cf-access-client-secret", "x-api-key", "cookie", "proxy-authorization", "x-gate")


@pytest.mark.parametrize(
    ("later", "elsewhere", "sent"),
    [(["old-secret", "other"], [], "old-secret"), (["new-secret"], [], "new-secret"), ([], ["old-secret"], None)],
)
def test_headers_are_not_stored_and_a_later_process_sends_its_own(braintrust_local, later, elsewhere, sent):
    def processors(values, api_url=None):
        headers = [dict.fromkeys(PROXY_HEADERS, value) for value in values]
        return "".join(f"\n    BraintrustSpanProcessor(api_url={api_url!r}, headers={each})" for each in headers)

    def headers_sent():
        return {braintrust_local.requests("otelTraces")[-1].headers.get(name) for name in PROXY_HEADERS}

    braintrust_local.fault("otelTraces", Status(503), times=None)
    first = PROGRAM.replace('shop"', f'shop", headers={dict.fromkeys(PROXY_HEADERS, "old-secret")}')
    killed = programs.start(first + "    time.sleep(150)")
    try:
        programs.until(lambda: braintrust_local.requests("otelTraces"))
    finally:
        killed.kill()
        killed.communicate()
    assert headers_sent() == {"old-secret"}
    stored = b"".join(path.read_bytes() for path in programs.outbox_files("*"))
    assert (b"last" in stored, b"old-secret" in stored) == (True, False)
    braintrust_local.clear_faults()
    programs.run(
        "\n    from braintrust.otel import BraintrustSpanProcessor"
        + processors(later)
        + processors(elsewhere, "http://127.0.0.1:1")
        + "\n    assert braintrust.flush().delivered == 1"
    )
    assert headers_sent() == {sent}
