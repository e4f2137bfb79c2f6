"""Observers for OpenTelemetry and Prometheus. Each imports its library when it is built."""

from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from braintrust._runtime.about import VERSION

from .breaker import BreakerState
from .observers import CallInfo, Observer, Result
from .options import current_options

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider
    from prometheus_client import CollectorRegistry


class OpenTelemetryObserver(Observer):
    """One client span for each call, with an event for each attempt. Trace headers go with the request.

    Background delivery gets none, because sending such a span would make another.
    """

    def __init__(self, tracer_provider: "TracerProvider | None" = None) -> None:
        from opentelemetry import trace

        self._tracer = trace.get_tracer("braintrust.api", VERSION, tracer_provider)

    def call_started(self, call: CallInfo) -> None:
        from opentelemetry import propagate, trace

        if current_options.get().delivering:
            call.state[self] = trace.INVALID_SPAN
            return
        server = urlsplit(call.origin)
        attributes = {
            "http.request.method": call.method,
            "server.address": server.hostname,
            "server.port": server.port or (443 if server.scheme == "https" else 80),
            "url.full": call.url,
            "url.template": call.route,
            "peer.service": call.service or None,
            "braintrust.operation": call.operation,
            "braintrust.origin": call.origin,
        }
        name = f"{call.method} {call.route}" if call.operation == call.route else call.operation
        span = self._tracer.start_span(name, kind=trace.SpanKind.CLIENT, attributes=_present(attributes))
        call.state[self] = span
        propagate.inject(call.headers, trace.set_span_in_context(span))

    def attempt_finished(self, call: CallInfo, result: Result) -> None:
        call.state[self].add_event("attempt", _attributes(result))

    def breaker_changed(self, call: CallInfo, state: BreakerState) -> None:
        call.state[self].add_event("breaker", {"braintrust.breaker.state": state})

    def call_finished(self, call: CallInfo, result: Result) -> None:
        from opentelemetry.trace import StatusCode

        span = call.state[self]
        span.set_attributes(_attributes(result))
        if result.outcome != "success":
            span.set_attribute("error.type", str(result.status or result.failure or result.outcome))
            span.set_status(StatusCode.ERROR)
        span.end()


def _attributes(result: Result) -> dict[str, str | float]:
    return _present(
        {
            "braintrust.outcome": result.outcome,
            "braintrust.failure": result.failure and result.failure.value,
            "braintrust.attempts": result.attempts,
            "braintrust.redirects": result.redirects,
            "braintrust.retry_in": result.retry_in,
            "braintrust.retry_skipped": result.retry_skipped,
            "http.request.resend_count": max(0, result.attempts - 1) + result.redirects or None,
            "http.response.status_code": result.status,
        }
    )


def _present(attributes: Mapping[str, object]) -> dict[str, str | float]:
    return {name: value for name, value in attributes.items() if isinstance(value, str | int | float)}


class PrometheusObserver(Observer):
    """Metrics named `braintrust_client_*`. Build one for each registry, and share it between clients."""

    def __init__(self, registry: "CollectorRegistry | None" = None) -> None:
        from prometheus_client import REGISTRY, Counter, Gauge, Histogram

        target = REGISTRY if registry is None else registry
        place, prefix = ("service", "operation", "origin"), "braintrust_client_"

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(prefix + name, description, (*place, *labels), registry=target)

        self._calls = counter("calls", "Calls, by final outcome", "outcome", "status", "failure")
        self._attempts = counter("attempts", "Attempts, by outcome", "outcome", "status", "failure")
        self._skipped = counter("retries_skipped", "Failed attempts that were not retried", "reason")
        self._redirects = counter("redirects", "Redirects that were followed")
        self._call_seconds = Histogram(prefix + "call_seconds", "Duration of calls", place, registry=target)
        self._attempt_seconds = Histogram(prefix + "attempt_seconds", "Duration of attempts", place, registry=target)
        self._in_flight = Gauge(prefix + "calls_in_flight", "Calls under way", place, registry=target)
        self._open = Gauge(prefix + "circuit_open", "1 unless the circuit is closed", place, registry=target)

    def call_started(self, call: CallInfo) -> None:
        self._in_flight.labels(*_place(call)).inc()

    def attempt_finished(self, call: CallInfo, result: Result) -> None:
        self._attempts.labels(*_place(call), *_ending(result)).inc()
        self._attempt_seconds.labels(*_place(call)).observe(result.duration)
        if result.retry_skipped:
            self._skipped.labels(*_place(call), result.retry_skipped).inc()

    def call_finished(self, call: CallInfo, result: Result) -> None:
        self._in_flight.labels(*_place(call)).dec()
        self._calls.labels(*_place(call), *_ending(result)).inc()
        self._call_seconds.labels(*_place(call)).observe(result.duration)
        if result.redirects:
            self._redirects.labels(*_place(call)).inc(result.redirects)

    def breaker_changed(self, call: CallInfo, state: BreakerState) -> None:
        self._open.labels(*_place(call)).set(state != "closed")


def _place(call: CallInfo) -> tuple[str, ...]:
    return call.service, call.operation, call.origin


def _ending(result: Result) -> tuple[object, ...]:
    return result.outcome, result.status or "", result.failure or ""
