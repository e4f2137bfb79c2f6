"""With each recording, a wrapped client sends and returns what a plain one does."""

import asyncio
import gc
import inspect
import json
import sys
from unittest import mock

import anthropic
import openai
import pytest

import braintrust
from provider_replies import CHAT, CLAUDE, MESSAGE_STREAM, MESSAGES, message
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


@pytest.fixture
def messages(provider, new_client):
    provider.answer(message())
    return braintrust.wrap_anthropic(new_client(anthropic.Anthropic)).messages


def test_an_iterable_that_can_be_read_only_once(messages, provider, spans):
    class Once:
        items = iter(MESSAGES)

        def __iter__(self):
            return self.items

    messages.create(**{**CLAUDE, "messages": Once()}, system="Be brief")
    assert json.loads(provider.requests[0]["body"])["messages"] == spans()[0]["input"][:-1] == MESSAGES


def test_a_later_patch_of_the_class_is_obeyed(messages, provider, spans):
    messages.create(**CLAUDE)
    with mock.patch("anthropic.resources.Messages.create", return_value="canned") as create:
        assert messages.create(**CLAUDE) == "canned"
    create.assert_called_once_with(**CLAUDE)
    assert messages.create(**CLAUDE).content[0].text == "Hello"
    assert (len(provider.requests), len(spans())) == (2, 3)


def test_an_async_method_that_was_mocked_at_its_first_use(new_client, provider, spans):
    provider.answer(message())
    with mock.patch("anthropic.resources.AsyncMessages.create", mock.Mock()):
        create = braintrust.wrap_anthropic(new_client(anthropic.AsyncAnthropic)).messages.create
    assert asyncio.run(create(**CLAUDE)).content[0].text == "Hello"
    assert [span["metrics"]["tokens"] for span in spans()] == [7]


def test_an_async_call_checks_its_arguments_before_the_await(new_client, spans):
    plain, client = new_client(openai.AsyncOpenAI), braintrust.wrap_openai(new_client(openai.AsyncOpenAI))
    with pytest.raises(TypeError, match="Missing required arguments"):
        client.chat.completions.create(model="m")
    assert "Missing required arguments" in spans()[0]["error"]
    if sys.version_info >= (3, 12):
        with pytest.raises(TypeError, match="input"):
            client.embeddings.create(model="m")
    for method in (lambda each: each.chat.completions.create, lambda each: each.embeddings.create):
        assert inspect.iscoroutinefunction(method(client)) == inspect.iscoroutinefunction(method(plain))


def test_an_async_call_that_never_starts_has_no_span_and_warns_as_usual(new_client, spans, recwarn):
    create = braintrust.wrap_openai(new_client(openai.AsyncOpenAI)).chat.completions.create

    async def main():
        task = asyncio.ensure_future(create(**CHAT))
        task.cancel()
        cycle = await asyncio.gather(task, return_exceptions=True)
        cycle.append(cycle)
        create(**CHAT).close()
        create(**CHAT)

    asyncio.run(main())
    gc.collect()
    warned = [str(each.message) for each in recwarn if each.category is RuntimeWarning]
    assert (warned, spans()) == (["coroutine 'AsyncCompletions.create' was never awaited"], [])


def test_a_stream_class_with_a_finalizer(messages, provider, spans, monkeypatch):
    monkeypatch.setattr(anthropic.Stream, "__del__", lambda stream: stream.close(), raising=False)
    provider.answer(MESSAGE_STREAM)
    stream = messages.create(**CLAUDE, stream=True)
    gc.collect()
    assert [event.type for event in stream][-1] == "message_stop"
    assert spans()[0]["metrics"]["tokens"] == 7
