import asyncio
import gc
import types

import litellm
import openai
import pytest

import braintrust
from provider_replies import CHAT_STREAM, CHUNKS, MESSAGES, completion, message
from recorded_provider import events, recording, reply

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def wrapped():
    """A copy of the module, so that other tests get it as it was."""
    return braintrust.wrap_litellm(braintrust.wrap_litellm(types.SimpleNamespace(**vars(litellm))))


@pytest.fixture
def route(provider):
    return {"api_base": provider.url, "api_key": "provider-key", "max_retries": 0}


def test_a_completion_by_position(wrapped, route, provider, spans):
    provider.answer(completion())
    result = wrapped.completion("gpt-4o", MESSAGES, temperature=0, span_info={"metadata": {"a": 1}}, **route)
    assert type(result) is litellm.ModelResponse
    assert b"span_info" not in provider.requests[0]["body"]
    (span,) = spans()
    assert (span["span_attributes"]["name"], span["input"], span["metrics"]["tokens"]) == ("Completion", MESSAGES, 7)
    assert span["metadata"] == {"provider": "openai", "model": "gpt-4o-1", "temperature": 0, "a": 1}
    assert span["output"][0]["message"]["content"] == "Hello"
    assert "provider-key" not in str(span)


def test_the_provider_and_its_cache_counts(wrapped, route, provider, spans):
    provider.answer(message(cache_read_input_tokens=100, cache_creation_input_tokens=30))
    asyncio.run(wrapped.acompletion(model="anthropic/claude", messages=MESSAGES, **route))
    (span,) = spans()
    assert span["metadata"]["provider"] == "anthropic"
    wanted = {"prompt_tokens": 135, "prompt_cached_tokens": 100, "prompt_cache_creation_tokens": 30}
    assert span["metrics"].items() >= wanted.items()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("is_inner_traced", [False, True])
@pytest.mark.parametrize("is_stream", [False, True])
def test_tokens_count_once(wrapped, route, provider, new_client, spans, is_async, is_inner_traced, is_stream):
    provider.answer(CHAT_STREAM if is_stream else completion())
    arguments = {"model": "gpt-4o", "messages": MESSAGES, **route}
    if is_stream:
        arguments.update(stream=True, stream_options={"include_usage": True})
    if is_inner_traced:
        arguments["client"] = braintrust.wrap_openai(new_client(openai.AsyncOpenAI if is_async else openai.OpenAI))

    async def main():
        result = await wrapped.acompletion(**arguments) if is_async else wrapped.completion(**arguments)
        if is_stream:
            assert type(result) is litellm.CustomStreamWrapper
            assert [chunk async for chunk in result] if is_async else list(result)

    asyncio.run(main())
    outer, *inner = spans()
    assert (outer["metrics"]["tokens"], outer["output"][0]["message"]["content"]) == (7, "Hello")
    # Newer versions go past the client's `create`, so that it makes no span.
    assert not any("tokens" in span["metrics"] for span in inner)


def test_an_inner_client_is_no_second_model_call(wrapped, route, provider, new_client, spans):
    usage = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    usage["input_tokens_details"] = {"image_tokens": 0, "text_tokens": 5}
    provider.answer(reply({"created": 1, "data": [{"url": "a.png"}], "usage": usage}))
    client = braintrust.wrap_openai(new_client(openai.OpenAI))
    wrapped.image_generation("A cat", "gpt-image-1", client=client, **route)
    outer, inner = spans()
    assert (outer["span_attributes"]["type"], outer["metrics"]["tokens"]) == ("llm", 7)
    assert (inner["span_attributes"]["type"], inner["metrics"].get("tokens")) == ("function", None)
    assert inner["span_parents"] == [outer["span_id"]]


def test_a_stream_that_fails(wrapped, route, provider, spans):
    provider.answer(events(CHUNKS[0], {"error": {"message": "Overloaded"}}))
    with pytest.raises(openai.APIError, match="Overloaded"):
        list(wrapped.completion(model="gpt-4o", messages=MESSAGES, stream=True, **route))
    (span,) = spans()
    assert span["output"][0]["message"]["content"] == "Hel"
    assert "Overloaded" in span["error"]


@pytest.mark.skipif(not hasattr(litellm.CustomStreamWrapper, "close"), reason="older versions keep each stream alive")
def test_a_stream_that_is_dropped(wrapped, route, provider, spans):
    provider.answer(CHAT_STREAM)
    wrapped.completion(model="gpt-4o", messages=MESSAGES, stream=True, **route)
    gc.collect()
    assert "end" in spans()[0]["metrics"]


def test_the_other_functions(wrapped, route, provider, spans):
    provider.answer(
        recording("openai", "test_litellm_aresponses_streaming_async"),
        recording("openai", "test_openai_embeddings"),
        reply(
            {
                "id": "r",
                "results": [{"index": 0, "relevance_score": 0.5}],
                "meta": {"billed_units": {"search_units": 1}},
            }
        ),
    )
    list(wrapped.responses(model="gpt-4o", input="Hi", stream=True, **route))
    wrapped.embedding(model="text-embedding-3-small", input=["Hi"], **route)
    wrapped.rerank(model="cohere/rerank-v3.5", query="q", documents=["d"], **route)
    response, embedding, rerank = spans()
    assert (response["output"][0]["content"][0]["text"], response["metrics"]["tokens"]) == ("12 + 12 equals 24.", 23)
    assert (embedding["span_attributes"]["name"], embedding["output"]) == ("Embedding", {"embedding_length": 1536})
    assert (rerank["metadata"]["provider"], rerank["output"]) == ("cohere", [{"index": 0, "relevance_score": 0.5}])
