import asyncio
import inspect

import pytest
from google import genai
from google.genai import errors, models, types

import braintrust
from braintrust.wrappers.google_genai import setup_genai
from provider_replies import gemini
from recorded_provider import events, recording, reply

ASK = {"model": "gemini", "contents": "Hi"}


@pytest.fixture
def client(provider, spans):
    before = {kind: dict(vars(kind)) for kind in (models.Models, models.AsyncModels)}
    assert setup_genai()
    assert setup_genai()
    yield genai.Client(api_key="provider-key", http_options={"base_url": provider.url})
    for kind, members in before.items():
        for name, member in members.items():
            if vars(kind)[name] is not member:
                setattr(kind, name, member)


def test_a_call_with_an_image(client, provider, spans, braintrust_local):
    usage = {"promptTokenCount": 5, "toolUsePromptTokenCount": 1, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}
    provider.answer(reply({**gemini({"text": "Hello"}), "usageMetadata": {**usage, "totalTokenCount": 11}}))
    image = types.Part.from_bytes(data=b"image", mime_type="image/png")
    config = {"max_output_tokens": 9, "http_options": {"headers": {"X-Custom": "hush"}}}
    assert client.models.generate_content(model="gemini", contents=["Hi", image], config=config).text == "Hello"
    (span,) = spans()
    assert (span["metadata"], span["input"]["config"]) == (
        {"provider": "google", "model": "gemini"},
        {"max_output_tokens": 9},
    )
    assert braintrust_local.attachment(span["input"]["contents"][1]["image_url"]["url"]["key"]).data == b"image"
    counts = {name: value for name, value in span["metrics"].items() if type(value) is int}
    assert counts == {"prompt_tokens": 6, "completion_tokens": 5, "tokens": 11, "completion_reasoning_tokens": 3}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_keeps_thoughts_apart(client, provider, spans, is_async):
    parts = [{"text": "H", "thought": True}, {"text": "m", "thought": True}, {"text": "Hel"}, {"text": "lo"}]
    provider.answer(events(*map(gemini, parts)))

    async def main():
        with braintrust.start_span("maker"):
            stream = (client.aio if is_async else client).models.generate_content_stream(**ASK)
            stream = await stream if is_async else stream
        assert inspect.isasyncgen(stream) if is_async else inspect.isgenerator(stream)
        return [chunk async for chunk in stream] if is_async else list(stream)

    assert len(asyncio.run(main())) == 4
    maker, span = spans()
    assert span["output"]["candidates"][0]["content"]["parts"] == [{"text": "Hm", "thought": True}, {"text": "Hello"}]
    assert (span["output"]["text"], span["metrics"]["tokens"], span["span_parents"]) == ("Hello", 7, [maker["span_id"]])


def test_streams_that_are_unread_left_or_refused(client, provider, spans):
    provider.answer(events(gemini({"text": "Hel"}), gemini({"text": "lo"})), recording("google", "test_error_handling"))
    client.models.generate_content_stream(**ASK)
    next(client.models.generate_content_stream(**ASK))
    with pytest.raises(errors.ClientError):
        next(client.models.generate_content_stream(**ASK))
    unread, left, refused = spans()
    assert all("end" in span["metrics"] for span in spans())
    assert (unread["output"], left["output"]["text"], left["error"]) == (None, "Hel", None)
    assert "NOT_FOUND" in refused["error"]


@pytest.mark.parametrize("mode", ["sync", "stream"])
def test_each_request_of_automatic_function_calling_counts(client, provider, spans, mode):
    def get_weather(location: str) -> str:
        """The weather."""
        return "sunny"

    provider.answer(*(recording("google", f"test_tool_use[{mode}]", index) for index in (0, 1)))
    generate = client.models.generate_content if mode == "sync" else client.models.generate_content_stream
    list(generate(**ASK, config={"tools": [get_weather]}))
    first, second = spans()
    assert first["metadata"]["tools"][0]["function"]["name"] == "get_weather"
    assert "location" in first["metadata"]["tools"][0]["function"]["parameters"]["properties"]
    assert 0 < first["metrics"]["tokens"] < second["metrics"]["tokens"]
    assert "sunny" in str(second["input"])


def test_embeddings(client, provider, spans):
    provider.answer(reply({"embeddings": [{"values": [1, 2]}]}))
    client.models.embed_content(**ASK)
    assert spans()[0]["output"] == {"embedding_length": 2, "embeddings_count": 1}


def test_a_stream_with_a_wrong_argument(client, spans):
    with pytest.raises(TypeError, match="nonsense"):
        list(client.models.generate_content_stream(**ASK, nonsense=1))
    (span,) = spans()
    assert "nonsense" in span["error"]


def test_a_version_without_the_private_methods(client, provider, spans, monkeypatch):
    real = client.models
    one, streamed = (inspect.unwrap(vars(models.Models)[f"_generate_content{end}"]) for end in ("", "_stream"))

    class Models:
        def generate_content(self, **arguments):
            return one(real, **arguments)

        def generate_content_stream(self, **arguments):
            return streamed(real, **arguments)

    monkeypatch.setattr(models, "Models", Models)
    assert setup_genai()
    provider.answer(reply(gemini({"text": "Hello"})), events(gemini({"text": "Hello"})))
    assert Models().generate_content(**ASK).text == "Hello"
    assert [chunk.text for chunk in Models().generate_content_stream(**ASK)] == ["Hello"]
    assert [span["metrics"]["tokens"] for span in spans()] == [7, 7]
