import asyncio
import sys

import openai
import pytest
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent, InstrumentationSettings, ModelHTTPError
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import braintrust
import programs
from braintrust.otel import BraintrustSpanProcessor
from braintrust.tracing import current, faults
from recorded_provider import reply


@pytest.fixture(autouse=True)
def _afresh(braintrust_local, caplog, monkeypatch):
    faults._reported.clear()
    yield
    Agent.instrument_all(False)
    monkeypatch.delenv("BRAINTRUST_OTEL_COMPAT", raising=False)
    current.follow_setting()
    assert [record.message for record in caplog.get_records("call") if "Could not" in record.message] == []


def agent_on(model, wrap=lambda client: client):
    client = wrap(openai.AsyncOpenAI(base_url=model.url, api_key="provider-key", max_retries=0))
    chat_model = OpenAIChatModel("gpt-5", provider=OpenAIProvider(openai_client=client))
    agent = Agent(chat_model, name="sums", instructions="Add up")

    @agent.tool_plain
    def add(a: int, b: int) -> int:
        braintrust.current_span().log(metadata={"carry": False})
        return braintrust.traced(name="plus")(lambda: a + b)()

    return agent


async def streamed(agent):
    async with agent.run_stream("1 + 2?") as result:
        return await result.get_output()


def of_type(rows, kind):
    return [row for row in rows if row["span_attributes"].get("type") == kind]


def tokens(rows):
    return sum(row["metrics"].get("tokens", 0) for row in rows)


@pytest.mark.parametrize("compat", ["", "true"])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_run_is_one_trace_whose_tokens_count_once(braintrust_local, monkeypatch, model, compat, stream, wrapped):
    monkeypatch.setenv("BRAINTRUST_OTEL_COMPAT", compat)
    assert braintrust.setup_pydantic_ai(project_name="app") is True
    model.script(stream)
    agent = agent_on(model, braintrust.wrap_openai) if wrapped else agent_on(model)
    with braintrust.start_span("request") as request:
        assert (asyncio.run(streamed(agent)) if stream else agent.run_sync("1 + 2?").output) == "It is 3"
    assert braintrust.flush().ok

    rows = braintrust_local.rows(project="app")
    assert ({row["root_span_id"] for row in rows}, len(rows)) == ({request.root_span_id}, len(braintrust_local.rows()))
    (run,) = [row for row in rows if row["span_parents"] == [request.span_id]]
    assert (run["input"], run["output"]) == ({"user_prompt": "1 + 2?"}, "It is 3")
    calls, (tool,) = of_type(rows, "llm"), of_type(rows, "tool")
    assert (len(calls), tokens(calls), tokens(rows)) == (2, 24, 24)
    for call in calls:
        assert (call["metadata"]["provider"], call["metadata"]["model"]) == ("openai", "gpt-5-2026")
        assert call["metrics"]["prompt_cached_tokens"] == 4
        told = [(message["role"], message["parts"][0]["content"]) for message in call["input"][:2]]
        assert told == [("system", "Add up"), ("user", "1 + 2?")]
    assert (tool["input"], str(tool["output"]), tool["metadata"]["carry"]) == ({"a": 1, "b": 2}, "3", False)
    parents = {name: [] for name in ("plus", "Chat Completion")}
    for row in rows:
        parents.get(row["span_attributes"]["name"], []).extend(row["span_parents"] or ())
    assert parents["plus"] == [tool["span_id"]]
    assert set(parents["Chat Completion"]) == {call["span_id"] for call in calls if wrapped}


def test_an_eval_counts_the_tokens_and_its_scorer_sees_the_calls(model):
    braintrust.setup_pydantic_ai()
    model.script()

    async def task(input):
        return (await agent_on(model, braintrust.wrap_openai).run(input)).output

    async def used_tool(trace):
        return [span.input for span in await trace.get_spans(["tool"])] == [{"a": 1, "b": 2}]

    summary = braintrust.Eval("app", [{"input": "1 + 2?"}], task, [used_tool]).summary
    assert (summary.scores["used_tool"].score, summary.metrics["prompt_tokens"].metric) == (1, 20)


def test_a_failure_is_logged_masked_and_raised(braintrust_local, model):
    braintrust.setup_pydantic_ai(project_name="app", tool_logging="names")
    braintrust.set_masking_function(lambda value: "***" if "secret" in str(value) else value)
    model.answer(reply({"error": {"message": "a secret"}}, status=400))
    with pytest.raises(ModelHTTPError):
        agent_on(model).run_sync("my secret")
    braintrust.flush()
    assert [row["error"] for row in braintrust_local.rows(project="app")] == ["***", "***"]
    assert not any(b"secret" in request.body for request in braintrust_local.requests("otelTraces"))
    braintrust.setup_pydantic_ai(tool_logging="full")


def test_instrumentation_that_the_program_set_up_is_kept(braintrust_local, caplog, model):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BraintrustSpanProcessor(parent="project_name:own"))
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    assert braintrust.setup_pydantic_ai(project_name="app") is False
    assert "instrumented already" in caplog.text
    model.script()
    agent_on(model, braintrust.wrap_openai).run_sync("1 + 2?")
    braintrust.flush()
    assert (
        tokens(of_type(braintrust_local.rows(project="own"), "llm")),
        tokens(braintrust_local.rows(project="app")),
    ) == (24, 0)


def test_auto_instrument_before_the_import_and_nothing_without_a_logger(braintrust_local, model):
    model.script()
    model.answers.pop(0)
    code = """
        assert braintrust.auto_instrument()["pydantic_ai"] and "pydantic_ai" not in sys.modules
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        agent = Agent(OpenAIChatModel("gpt-5"))
        agent.run_sync("unseen")
        braintrust.init_logger("app")
        agent.run_sync("seen")
    """
    programs.run(code, env={"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "provider-key"})
    rows = braintrust_local.rows()
    assert (len(rows), len({row["root_span_id"] for row in rows}), tokens(rows)) == (3, 1, 12)


def test_without_the_opentelemetry_sdk_it_says_so(caplog, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    assert braintrust.setup_pydantic_ai() is False
    assert "pip install opentelemetry-sdk" in caplog.text
