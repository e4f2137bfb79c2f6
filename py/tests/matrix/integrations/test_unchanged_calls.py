"""With each recording, a wrapped client sends and returns what a plain one does."""

import asyncio

import anthropic
import openai
import pytest

import braintrust
from recorded_provider import recordings, replay

CLIENTS = {
    "openai": (braintrust.wrap_openai, openai.OpenAI, openai.AsyncOpenAI),
    "openrouter": (braintrust.wrap_openai, openai.OpenAI, openai.AsyncOpenAI),
    "anthropic": (braintrust.wrap_anthropic, anthropic.Anthropic, anthropic.AsyncAnthropic),
}


async def outcome(client, exchange):
    try:
        result = replay(client, exchange)
        result = await result if hasattr(result, "__await__") else result
    except (openai.APIError, anthropic.APIError) as error:
        return type(error), str(error)
    if not exchange["request"].get("stream"):
        return type(result), result
    return type(result), [chunk async for chunk in result] if hasattr(result, "__aiter__") else list(result)


@pytest.mark.filterwarnings("ignore:The model")
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("name", CLIENTS)
def test_recordings(name, is_async, provider, new_client, spans):
    wrap, kind = CLIENTS[name][0], CLIENTS[name][1 + is_async]
    plain, wrapped = new_client(kind), wrap(new_client(kind))
    assert type(wrapped) is kind

    async def main():
        for exchange in recordings(name):
            provider.answer(exchange)
            assert await outcome(wrapped, exchange) == await outcome(plain, exchange)
            assert provider.requests[-2] == provider.requests[-1]

    asyncio.run(main())
    calls = [span for span in spans() if span["span_attributes"]["type"] == "llm"]
    assert [bool(span["error"]) for span in calls] == [each["status"] != 200 for each in recordings(name)]
    assert all("end" in span["metrics"] and (span["output"] or span["error"]) for span in calls)
    assert "provider-key" not in str(calls)
