import itertools
import logging

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode
from prometheus_client import CollectorRegistry, generate_latest

from braintrust.api import (
    BraintrustAPIError,
    CircuitBreaker,
    LoggingObserver,
    Observer,
    OpenTelemetryObserver,
    PrometheusObserver,
    call_options,
)
from scripted_server import reply, reset
from transport_calls import KEY, SIGNED_PATH, read, store, unsafe_write


class Recorder(Observer):
    def __init__(self):
        self.events = []

    def attempt_finished(self, call, result):
        self.events.append(("attempt", result.outcome, result.status, result.retry_in, result.retry_skipped))

    def call_finished(self, call, result):
        self.events.append((call.operation, result.outcome, result.attempts))

    def breaker_changed(self, call, state):
        self.events.append(state)


def test_an_observer_sees_each_attempt_and_the_call(serve, connect, clock):
    recorder = Recorder()
    read(connect(serve(reset, reply(429, headers={"Retry-After": "2"})), observers=[recorder]))
    assert recorder.events == [
        ("attempt", "transport_error", None, clock.sleeps[0], None),
        ("attempt", "http_error", 429, 2, None),
        ("attempt", "success", 200, None, None),
        ("getProjectId", "success", 3),
    ]


def test_an_observer_sees_skipped_retries_and_breaker_changes(serve, connect, clock):
    recorder = Recorder()
    client = connect(serve(reply(503)), observers=[recorder], breaker=CircuitBreaker(failures=1))
    for _ in range(2):
        with pytest.raises(BraintrustAPIError):
            unsafe_write(client)
    clock.skipped += 5
    unsafe_write(client)
    assert recorder.events == [
        ("attempt", "http_error", 503, None, "unsafe"),
        "open",
        ("patchProjectId", "http_error", 1),
        ("patchProjectId", "circuit_open", 0),
        "half_open",
        ("attempt", "success", 200, None, None),
        "closed",
        ("patchProjectId", "success", 1),
    ]


def test_a_failing_observer_fails_neither_the_call_nor_other_observers(serve, connect, caplog):
    class Broken(Observer):
        def call_started(self, call):
            call.headers["x-bad"] = "a\nb"

        def attempt_finished(self, call, result):
            raise RuntimeError("broken")

    recorder = Recorder()
    assert read(connect(serve(), observers=[Broken(), recorder])) == {"ok": True}
    assert len(recorder.events) == 2
    assert "Broken.attempt_finished failed" in caplog.text and "were left out" in caplog.text


def test_logging_is_at_debug_level_and_names_no_object(serve, connect, caplog):
    caplog.set_level(logging.DEBUG, "braintrust.api")
    connect(serve(reply(503)), observers=[LoggingObserver()]).openapi.projects.get_project_id("private-id")
    assert [record.levelno for record in caplog.records] == [logging.DEBUG] * 3
    assert "status=503" in caplog.text and "private-id" not in caplog.text


def test_opentelemetry_gets_one_client_span_for_each_call(serve, connect):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    server = serve(reply(503), reply(), reply(403))
    client = connect(server, observers=[OpenTelemetryObserver(provider)])
    with provider.get_tracer("test").start_as_current_span("parent") as parent:
        read(client)
        with pytest.raises(BraintrustAPIError):
            unsafe_write(client)
        store(client).get(server.url + SIGNED_PATH)
    *spans, _ = exporter.get_finished_spans()
    good, bad, _ = spans
    assert [span.name for span in spans] == ["getProjectId", "patchProjectId", "getObject"]
    assert {(span.kind, span.parent.span_id) for span in spans} == {(SpanKind.CLIENT, parent.context.span_id)}
    assert [event.attributes["http.response.status_code"] for event in good.events] == [503, 200]
    assert (good.status.status_code, good.attributes["braintrust.attempts"]) == (StatusCode.UNSET, 2)
    assert (bad.status.status_code, bad.attributes["error.type"]) == (StatusCode.ERROR, "403")
    expected = f"00-{good.context.trace_id:032x}-{good.context.span_id:016x}-"
    assert all(seen.headers["traceparent"].startswith(expected) for seen in server.requests[:2])
    assert "traceparent" not in server.requests[3].headers
    assert not any(secret in span.to_json() for span in spans for secret in (KEY, "Signature"))


def test_prometheus_counts_calls_attempts_and_open_circuits(serve, connect):
    registry, server = CollectorRegistry(), serve(reply(503), reply(), reply(503))
    client = connect(server, observers=[PrometheusObserver(registry)], breaker=CircuitBreaker(failures=1))
    read(client)
    with pytest.raises(BraintrustAPIError):
        unsafe_write(client)

    def sample(name, operation, **labels):
        labels.update(service="braintrust", operation=operation, origin=server.url)
        return registry.get_sample_value("braintrust_client_" + name, labels)

    assert sample("calls_total", "getProjectId", outcome="success", status="200", failure="") == 1
    assert sample("attempts_total", "getProjectId", outcome="http_error", status="503", failure="status") == 1
    assert sample("call_seconds_count", "getProjectId") == 1
    assert sample("retries_skipped_total", "patchProjectId", reason="unsafe") == 1
    assert sample("circuit_open", "patchProjectId") == 1
    assert b"/v1/" not in generate_latest(registry)


def test_providers_run_for_each_attempt_and_later_sources_win(serve, connect):
    server, tokens = serve(reply(503)), itertools.count()
    static = {"X-A": "static", "X-B": "static", "X-C": "static"}
    client = connect(server, headers=static, header_providers=[lambda: {"x-b": str(next(tokens)), "x-c": "provided"}])
    with call_options(headers={"x-C": "option"}):
        read(client)
    sent = [[seen.headers[f"x-{name}"] for name in "abc"] for seen in server.requests]
    assert sent == [["static", "0", "option"], ["static", "1", "option"]]


def test_a_failing_provider_fails_the_call_before_it_is_sent(serve, connect):
    server = serve()
    with pytest.raises(KeyError):
        read(connect(server, header_providers=[lambda: {}["token"]]))
    assert server.connections == []
