import pytest
from opentelemetry.sdk.trace import TracerProvider

import braintrust
from braintrust.otel import BraintrustSpanProcessor
from braintrust.tracing import current


@pytest.fixture
def provider(braintrust_local):
    return TracerProvider(shutdown_on_exit=False)


@pytest.fixture
def tracer_with(provider):
    def tracer_with(parent="project_name:shop", **options):
        provider.add_span_processor(BraintrustSpanProcessor(parent=parent, **options))
        return provider.get_tracer("test")

    return tracer_with


@pytest.fixture
def spans(braintrust_local):
    """Flushes, and gives the stored rows by name."""

    def spans(**where):
        assert braintrust.flush().ok
        return {row["span_attributes"]["name"]: row for row in braintrust_local.rows(**where)}

    return spans


@pytest.fixture
def compat(monkeypatch):
    monkeypatch.setenv("BRAINTRUST_OTEL_COMPAT", "true")
    yield
    monkeypatch.delenv("BRAINTRUST_OTEL_COMPAT")
    current.follow_setting()
