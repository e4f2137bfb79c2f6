"""The manual's examples for agent frameworks, and OpenTelemetry's instrumentation of HTTP libraries."""

import pytest

import manual
import programs
from reference import REPO


@pytest.mark.parametrize("library", ["pydantic_ai", "strands"])
def test_the_manuals_example(braintrust_local, model, library):
    (code,) = [
        each for each in manual.blocks(REPO / "docs/guides/trace-an-application.md", "py") if f"from {library} " in each
    ]
    model.script(stream=library == "strands")
    model.answers.pop(0)
    settings = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "provider-key"}
    programs.run(f"braintrust.auto_instrument()\nbraintrust.init_logger('Support')\n{code}", env=settings)
    rows = braintrust_local.rows(project="Support")
    (call,) = [row for row in rows if row["span_attributes"].get("type") == "llm"]
    assert "Where is my order?" in str(call["input"])
    assert "It is 3" in str(call["output"])
    assert call["metrics"]["tokens"] == sum(row["metrics"].get("tokens", 0) for row in rows) == 12


@pytest.mark.parametrize("setup", ["", "braintrust.set_http_adapter(requests.adapters.HTTPAdapter())"])
def test_only_the_programs_own_requests_make_spans(braintrust_local, model, setup):
    model.script()
    code = f"""
        import requests
        from opentelemetry import trace
        from opentelemetry.instrumentation.aiohttp_client import AioHttpClientInstrumentor
        from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
        from opentelemetry.instrumentation.requests import RequestsInstrumentor
        from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor
        from opentelemetry.sdk.trace import TracerProvider
        from braintrust.otel import add_braintrust_span_processor

        trace.set_tracer_provider(provider := TracerProvider())
        add_braintrust_span_processor(provider, parent="project_name:http")
        for kind in (AioHttpClientInstrumentor, HTTPXClientInstrumentor, RequestsInstrumentor, URLLib3Instrumentor):
            kind().instrument()
        {setup}
        file = braintrust.Attachment(data=b"a", filename="a", content_type="text/plain")
        braintrust.init_logger("app").log(input=file)
        list(braintrust.init_dataset("app", "cases"))
        requests.get(sys.argv[1])
        assert braintrust.flush().ok and braintrust.flush().ok
    """
    programs.run(code, model.url)
    assert [row["span_attributes"]["name"] for row in braintrust_local.rows(project="http")] == ["GET"]
    assert len(braintrust_local.requests("otelTraces")) == 1
