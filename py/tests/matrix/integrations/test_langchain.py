import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import openai
import pytest
from langchain_core.language_models import LLM, FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

import braintrust
from braintrust.integrations.langchain import BraintrustCallbackHandler, handler, set_global_handler
from braintrust.integrations.langchain.context import clear_global_handler
from provider_replies import CHAT, CHAT_STREAM, completion
from recorded_provider import recording


@pytest.fixture(autouse=True)
def _global_handler():
    set_global_handler(BraintrustCallbackHandler())
    yield
    clear_global_handler()
    assert handler._runs == {}


@pytest.fixture
def model(provider):
    provider.answer(completion())
    return ChatOpenAI(model="gpt-4o", base_url=provider.url, api_key="provider-key", stream_usage=True)


def tree(spans):
    names = {span["span_id"]: span["span_attributes"]["name"] for span in spans}
    assert all("end" in span["metrics"] for span in spans)
    return [(names[span["span_id"]], span["span_parents"] and names[span["span_parents"][0]]) for span in spans]


@tool
def double(number: int) -> int:
    """Double it."""
    with braintrust.start_span("inside"):
        return number * 2


def test_a_chain(model, provider, spans):
    provider.answer(recording("openai", "test_litellm_tool_calls"))
    chain = ChatPromptTemplate([("user", "{question}")]) | model.bind_tools([double])
    chain.invoke(
        {"question": "Hi"}, {"callbacks": [BraintrustCallbackHandler(), BraintrustCallbackHandler()], "tags": ["t"]}
    )
    root, _, call = spans()
    assert tree(spans()) == [
        ("RunnableSequence", None),
        *((name, "RunnableSequence") for name in ("ChatPromptTemplate", "ChatOpenAI")),
    ]
    assert (root["input"], root["metadata"]["tags"], root["tags"]) == ({"question": "Hi"}, ["t"], None)
    assert (call["span_attributes"]["type"], call["input"][0][0]["content"]) == ("llm", "Hi")
    assert call["output"]["generations"][0][0]["message"]["tool_calls"][0]["name"] == "get_weather"
    assert (call["metadata"]["model"], call["metadata"]["provider"]) == ("gpt-4o-mini-2024-07-18", "openai")
    assert call["metadata"]["tools"][0]["function"]["name"] == "double"
    assert (
        call["metrics"].items() >= {"tokens": 74, "prompt_cached_tokens": 0, "completion_reasoning_tokens": 0}.items()
    )
    assert "provider-key" not in str(spans())


@pytest.mark.parametrize("way", ["invoke", "ainvoke", "stream", "astream", "generate"])
def test_tokens_count_once_over_a_wrapped_client(model, provider, spans, way):
    braintrust.wrap_openai(model.root_client), braintrust.wrap_openai(model.root_async_client)
    provider.answer(CHAT_STREAM if "stream" in way else completion())

    async def main():
        for _ in range(1 if way == "generate" else 2):
            result = (
                getattr(model, way)("Hi")
                if way != "generate"
                else model.generate_prompt([model._convert_input("Hi")] * 2)
            )
            if way == "ainvoke":
                await result
            elif "stream" in way:
                assert [chunk async for chunk in result] if way == "astream" else list(result)
            assert braintrust.current_span() is braintrust.NOOP_SPAN

    asyncio.run(main())
    assert sorted(tree(spans())) == [("Chat Completion", "ChatOpenAI")] * 2 + [("ChatOpenAI", None)] * 2
    counted = [(span["span_attributes"]["type"], span["metrics"].get("tokens")) for span in spans()]
    assert sorted(counted) == [("function", None)] * 2 + [("llm", 7)] * 2


def test_a_model_that_reports_no_tokens_gets_those_of_its_client(new_client, provider, spans):
    provider.answer(completion())
    client = braintrust.wrap_openai(new_client(openai.OpenAI))

    class Twice(LLM):
        @property
        def _llm_type(self):
            return "twice"

        def _call(self, prompt, stop=None, **_):
            return "".join(client.chat.completions.create(**CHAT).id for _ in range(2))

    Twice().invoke("Hi")
    assert [span["metrics"].get("tokens") for span in spans()] == [14, None, None]


def test_a_call_made_while_reading_a_stream_is_its_own(new_client, provider, spans):
    provider.answer(completion())
    client = braintrust.wrap_openai(new_client(openai.OpenAI))
    for _ in FakeListChatModel(responses=["a"]).stream("Hi"):
        client.chat.completions.create(**CHAT)
    stream, call, *_ = spans()
    assert "time_to_first_token" in stream["metrics"]
    assert (call["span_parents"], call["metrics"]["tokens"]) == (None, 7)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_graph_with_a_tool_and_an_interrupt(spans, is_async):
    class State(TypedDict):
        number: int

    graph = StateGraph(State)
    graph.add_sequence(
        [("work", lambda state: {"number": double.invoke(state)}), ("ask", lambda _: interrupt("Sure?"))]
    )
    graph = graph.add_edge(START, "work").compile(checkpointer=InMemorySaver())
    arguments = {"number": 2}, {"configurable": {"thread_id": "1"}}
    with braintrust.start_span("request"):
        asyncio.run(graph.ainvoke(*arguments)) if is_async else graph.invoke(*arguments)
    steps = [
        ("LangGraph", "request"),
        ("work", "LangGraph"),
        ("double", "work"),
        ("inside", "double"),
        ("ask", "LangGraph"),
    ]
    assert tree(spans())[1:] == steps
    assert [span["error"] for span in spans()] == [None] * 6
    assert (spans()[3]["input"], spans()[3]["output"]) == ({"number": 2}, 4)
    assert spans()[-1]["metadata"]["interrupted"] is True


def test_hidden_chains_errors_and_other_threads(spans):
    failing = RunnableLambda(lambda _: 1 / 0, name="failing")
    with ThreadPoolExecutor() as pool, pytest.raises(ZeroDivisionError):
        pool.submit(failing.invoke, 1).result()
    RunnableLambda(str, name="hidden").invoke(1, {"tags": ["langsmith:hidden"]})
    assert tree(spans()) == [("failing", None)]
    assert "ZeroDivisionError" in spans()[0]["error"]


def test_the_runs_of_a_batch_are_siblings(spans):
    with braintrust.start_span("request"):
        (RunnableLambda(str) | RunnableLambda(int)).batch([1, 2])
    assert [pair for pair in tree(spans()) if pair[0] == "RunnableSequence"] == [("RunnableSequence", "request")] * 2


def test_a_cancelled_run_ends(spans):
    class Slow(FakeListChatModel):
        async def _agenerate(self, *_, **__):
            asyncio.get_running_loop().call_soon(self.metadata["cancel"])
            await asyncio.sleep(60)

    async def main():
        model = Slow(responses=["a"], metadata={})
        task = asyncio.create_task(model.ainvoke("Hi"))
        model.metadata["cancel"] = task.cancel
        await asyncio.wait([task])

    asyncio.run(main())
    gc.collect()
    assert tree(spans()) == [("Slow", None)]
    assert spans()[0]["metadata"]["cancelled"] is True


@pytest.mark.parametrize(("setting", "logged"), [("names", ["double"]), ("none", None)])
def test_tool_logging(model, spans, setting, logged):
    model.bind_tools([double]).invoke("Hi", {"callbacks": [BraintrustCallbackHandler(tool_logging=setting)]})
    (span,) = spans()
    assert span["metadata"].get("tools") == logged
    assert "Double it" not in str(span)
