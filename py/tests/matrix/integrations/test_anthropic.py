import json

import anthropic
import pydantic
import pytest

import braintrust
from provider_replies import CLAUDE, MESSAGE_STREAM, MESSAGES, PNG, block, message, message_events
from recorded_provider import events


@pytest.fixture
def client(new_client, provider):
    provider.answer(message())
    return braintrust.wrap_anthropic(new_client(anthropic.Anthropic))


def counts(span):
    return {name: value for name, value in span["metrics"].items() if type(value) is int}


def test_a_message_from_generators(client, provider, spans):
    schema = {"type": "object", "properties": {"api_key": {"type": "string"}}}
    tools = [{"name": "look", "input_schema": schema}, {"type": "web_search_20250305", "name": "web_search"}]
    arguments = {**CLAUDE, "system": "Be brief", "tools": tools}
    generated = {**arguments, "messages": iter(MESSAGES), "tools": iter(tools)}
    client.with_options(timeout=5).messages.create(**generated, span_info={"metadata": {"prompt": {"id": "p"}}})
    assert json.loads(provider.requests[0]["body"]) == arguments
    (span,) = spans()
    assert span["span_attributes"]["name"] == "anthropic.messages.create"
    assert span["input"] == [*MESSAGES, {"role": "system", "content": "Be brief"}]
    content = [{"type": "text", "text": "Hello"}]
    assert span["output"] == {"role": "assistant", "content": content, "model": "claude-1", "stop_reason": "end_turn"}
    assert span["metadata"] == {
        "provider": "anthropic",
        "model": "claude-1",
        "max_tokens": 9,
        "tools": [{"type": "function", "function": {"name": "look", "parameters": schema}}, tools[1]],
        "prompt": {"id": "p"},
    }
    assert counts(span) == {"prompt_tokens": 5, "completion_tokens": 2, "tokens": 7}


def test_cache_counts_are_part_of_the_prompt(client, provider, spans):
    cache = {"cache_read_input_tokens": 100, "cache_creation_input_tokens": 30}
    lifetimes = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20}
    provider.answer(message(**cache), message(**cache, cache_creation=lifetimes))
    client.messages.create(**CLAUDE)
    client.beta.messages.create(**CLAUDE)
    both = {"prompt_tokens": 135, "completion_tokens": 2, "tokens": 137, "prompt_cached_tokens": 100}
    assert [counts(span) for span in spans()] == [
        {**both, "prompt_cache_creation_tokens": 30},
        {**both, "prompt_cache_creation_5m_tokens": 10, "prompt_cache_creation_1h_tokens": 20},
    ]


@pytest.mark.parametrize("read", [lambda stream: "".join(stream.text_stream), lambda stream: stream.get_final_text()])
def test_the_helpers_readers(client, provider, spans, read):
    provider.answer(MESSAGE_STREAM)
    with client.beta.messages.stream(**CLAUDE) as stream:
        assert read(stream) == "Hello"
    (span,) = spans()
    assert (span["span_attributes"]["name"], span["metrics"]["tokens"]) == ("anthropic.messages.stream", 7)


def test_streamed_thinking_and_server_tools(client, provider, spans):
    thinking = [{"type": "thinking_delta", "thinking": "Hm"}, {"type": "signature_delta", "signature": "s"}]
    query = [{"type": "input_json_delta", "partial_json": piece} for piece in ('{"query"', ': "q"}')]
    search = {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {}}
    failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    result = {"type": "web_search_tool_result", "tool_use_id": "1", "content": failure}
    blocks = block(0, {"type": "thinking", "thinking": ""}, *thinking), block(1, search, *query), block(2, result)
    provider.answer(events(*message_events(*blocks)))
    list(client.messages.create(**CLAUDE, stream=True))
    call, tool = spans()
    thought = {"type": "thinking", "thinking": "Hm", "signature": "s"}
    assert call["output"]["content"] == [thought, {**search, "input": {"query": "q"}}, result]
    assert (tool["span_attributes"]["type"], tool["input"], tool["error"]) == ("tool", {"query": "q"}, "unavailable")


def test_an_image_replaces_its_whole_source(client, spans, braintrust_local):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    client.messages.create(**{**CLAUDE, "messages": [{"role": "user", "content": [image]}]})
    source = spans()[0]["input"][0]["content"][0]["source"]
    assert (source["content_type"], braintrust_local.attachment(source["key"]).data) == ("image/png", b"image")
    assert image["source"]["data"] == PNG


def test_parse(client, provider, spans):
    class City(pydantic.BaseModel):
        name: str

    provider.answer(message({"type": "text", "text": '{"name": "Rome"}'}))
    assert client.beta.messages.parse(**CLAUDE, output_format=City).parsed_output == City(name="Rome")
    (span,) = spans()
    assert (span["span_attributes"]["name"], span["output"]["parsed_output"]) == (
        "anthropic.messages.parse",
        {"name": "Rome"},
    )
