"""However a stream is read or ends, the caller sees no difference and the span ends with what arrived."""

import asyncio
import json

import anthropic
import openai
import pytest

import braintrust
from provider_replies import CHAT, CHAT_STREAM, CHUNKS, CLAUDE, MESSAGE_STREAM, message_events
from recorded_provider import events


class OpenAI:
    sync, asynchronous, library = openai.OpenAI, openai.AsyncOpenAI, openai
    arguments, whole, until_first_text = CHAT, CHAT_STREAM, CHUNKS[:1]
    error = {"error": {"message": "Overloaded"}}  # noqa: RUF012

    def resource(client):
        return braintrust.wrap_openai(client).chat.completions

    def text(span):
        return span["output"][0]["message"]["content"]


class Anthropic:
    sync, asynchronous, library = anthropic.Anthropic, anthropic.AsyncAnthropic, anthropic
    arguments, whole, until_first_text = CLAUDE, MESSAGE_STREAM, message_events()[:3]
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}  # noqa: RUF012

    def resource(client):
        return braintrust.wrap_anthropic(client).messages

    def text(span):
        return span["output"]["content"][0]["text"]


@pytest.fixture(params=[OpenAI, Anthropic])
def api(request, provider):
    provider.answer(request.param.whole)
    return request.param


@pytest.fixture
def resource(api, new_client):
    return api.resource(new_client(api.sync))


def ended(spans):
    (span,) = spans()
    assert span["metrics"]["end"] >= span["metrics"]["start"]
    return span


def test_a_whole_stream(api, resource, spans):
    stream = resource.create(**api.arguments, stream=True)
    assert type(stream) is api.library.Stream
    assert stream.response.status_code == 200
    assert len([next(stream), next(stream._iterator), *stream]) == api.whole["body"].count("data:")
    span = ended(spans)
    assert (api.text(span), span["metrics"]["tokens"]) == ("Hello", 7)
    assert 0 < span["metrics"]["time_to_first_token"] <= span["metrics"]["duration"]


@pytest.mark.parametrize("leave", ["close", "with", "close the response", "drop"])
@pytest.mark.parametrize("is_read", [True, False])
def test_a_stream_that_is_left(api, resource, spans, leave, is_read):
    stream = resource.create(**api.arguments, stream=True)
    for _ in api.until_first_text if is_read else ():
        next(stream)
    assert "end" not in spans()[0]["metrics"]
    if leave == "close":
        stream.close()
    elif leave == "with":
        with stream:
            pass
    elif leave == "drop":
        del stream
    else:
        stream.response.close()
    span = ended(spans)
    assert span["error"] is None
    assert api.text(span) == "Hel" if is_read else span["output"] is None
    assert ("time_to_first_token" in span["metrics"]) == is_read


@pytest.mark.parametrize("fault", ["event", "cut"])
@pytest.mark.parametrize("way", ["create", "helper", "raw"])
def test_a_stream_that_fails(api, resource, provider, spans, fault, way):
    start = api.until_first_text
    provider.answer(events(*start, api.error) if fault == "event" else events(*start, cut=True))
    with pytest.raises(Exception, match=r"Overloaded|peer closed|Connection error"):
        if way == "helper":
            with resource.stream(**api.arguments) as stream:
                stream.until_done()
        elif way == "raw":
            list(resource.with_raw_response.create(**api.arguments, stream=True).parse())
        else:
            list(resource.create(**api.arguments, stream=True))
    span = ended(spans)
    assert api.text(span) == "Hel"
    assert ("Overloaded" if fault == "event" else "peer closed") in span["error"]


def test_the_helper(api, resource, spans):
    with resource.stream(**api.arguments, span_info={"name": "mine"}) as stream:
        stream.until_done()
    span = ended(spans)
    assert (span["span_attributes"]["name"], api.text(span), span["metrics"]["tokens"]) == ("mine", "Hello", 7)


def test_leaving_the_helper_early(api, resource, spans):
    with resource.stream(**api.arguments) as stream:
        next(event for event in stream if event.type in ("text", "content.delta"))
    assert api.text(ended(spans)) == "Hel"


def test_a_raw_stream_that_is_passed_on_as_lines(api, resource, spans):
    with resource.with_streaming_response.create(**api.arguments, stream=True) as response:
        lines = [line for line in response.iter_lines() if line.startswith("data:")]
    assert json.loads(lines[0][5:]) == api.until_first_text[0]
    span = ended(spans)
    assert (api.text(span), span["metrics"]["tokens"]) == ("Hello", 7)


@pytest.mark.parametrize("way", ["create", "helper"])
def test_the_parent_is_where_the_stream_was_made(api, resource, spans, way):
    with braintrust.start_span("maker") as maker:
        stream = resource.stream(**api.arguments) if way == "helper" else resource.create(**api.arguments, stream=True)
    with braintrust.start_span("reader") as reader, stream as chunks:
        assert {braintrust.current_span() for _ in chunks} == {reader}
    assert [span["span_parents"] for span in spans() if span["metadata"]] == [[maker.span_id]]


@pytest.mark.parametrize("way", ["whole", "close", "drop", "helper", "raw", "fail"])
def test_async_streams(api, new_client, provider, spans, way):
    async def main():
        resource = api.resource(new_client(api.asynchronous))
        if way == "helper":
            async with resource.stream(**api.arguments) as stream:
                await stream.until_done()
        elif way == "raw":
            async with resource.with_streaming_response.create(**api.arguments, stream=True) as response:
                assert [chunk async for chunk in await response.parse()]
        else:
            stream = await resource.create(**api.arguments, stream=True)
            assert type(stream) is api.library.AsyncStream
            for _ in api.until_first_text:
                await anext(stream)
            if way == "close":
                await stream.close()
            elif way == "drop":
                del stream
            elif way == "fail":
                with pytest.raises(api.library.APIError, match="Overloaded"):
                    await anext(stream)
            else:
                assert [chunk async for chunk in stream]
        return ended(spans)

    if way == "fail":
        provider.answer(events(*api.until_first_text, api.error))
    span = asyncio.run(main())
    assert api.text(span) == ("Hel" if way in ("close", "drop", "fail") else "Hello")
    assert bool(span["error"]) == (way == "fail")
