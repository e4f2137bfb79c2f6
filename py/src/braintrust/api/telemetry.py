"""Observers for OpenTelemetry and Prometheus. Each imports its library when it is built."""

from typing import TYPE_CHECKING

from braintrust._runtime.about import VERSION

from .breaker import BreakerState
from .observers import Call, Observer, Result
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

    def call_started(self, call: Call) -> None:
        from opentelemetry import propagate, trace

        if current_options.get().delivering:
            call.state[self] = trace.INVALID_SPAN
            return
        attributes = {"http.request.method": call.method, "braintrust.origin": call.origin}
        span = self._tracer.start_span(call.operation, kind=trace.SpanKind.CLIENT, attributes=attributes)
        call.state[self] = span
        propagate.inject(call.headers, trace.set_span_in_context(span))

    def attempt_finished(self, call: Call, result: Result) -> None:
        call.state[self].add_event("attempt", _attributes(result))

    def breaker_changed(self, call: Call, state: BreakerState) -> None:
        call.state[self].add_event("breaker", {"braintrust.breaker.state": state})

    def call_finished(self, call: Call, result: Result) -> None:
        from opentelemetry.trace import StatusCode

        span = call.state[self]
        span.set_attributes(_attributes(result))
        if result.outcome != "success":
            span.set_attribute("error.type", str(result.status or result.outcome))
            span.set_status(StatusCode.ERROR)
        span.end()


def _attributes(result: Result) -> dict[str, str | float]:
    attributes = {
        "braintrust.outcome": result.outcome,
        "braintrust.attempts": result.attempts,
        "braintrust.retry_in": result.retry_in,
        "braintrust.retry_skipped": result.retry_skipped,
        "http.response.status_code": result.status,
    }
    return {name: value for name, value in attributes.items() if isinstance(value, str | int | float)}


class PrometheusObserver(Observer):
    """Metrics named `braintrust_client_*`. Build one for each registry, and share it between clients."""

    def __init__(self, registry: "CollectorRegistry | None" = None) -> None:
        from prometheus_client import REGISTRY, Counter, Gauge, Histogram

        target = REGISTRY if registry is None else registry
        place = ("operation", "origin")

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"braintrust_client_{name}", description, (*place, *labels), registry=target)

        self._calls = counter("calls", "Calls, by final outcome", "outcome", "status")
        self._attempts = counter("attempts", "Attempts, by outcome", "outcome", "status")
        self._skipped = counter("retries_skipped", "Failed attempts that were not retried", "reason")
        self._duration = Histogram("braintrust_client_call_seconds", "Duration of calls", place, registry=target)
        self._open = Gauge("braintrust_client_circuit_open", "1 unless the circuit is closed", place, registry=target)

    def attempt_finished(self, call: Call, result: Result) -> None:
        self._attempts.labels(call.operation, call.origin, result.outcome, result.status or "").inc()
        if result.retry_skipped:
            self._skipped.labels(call.operation, call.origin, result.retry_skipped).inc()

    def call_finished(self, call: Call, result: Result) -> None:
        self._calls.labels(call.operation, call.origin, result.outcome, result.status or "").inc()
        self._duration.labels(call.operation, call.origin).observe(result.duration)

    def breaker_changed(self, call: Call, state: BreakerState) -> None:
        self._open.labels(call.operation, call.origin).set(state != "closed")
