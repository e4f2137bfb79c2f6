import asyncio
import gc
import io
import json
import pickle
from unittest import mock

import openai
import pydantic
import pytest

import braintrust
from braintrust.integrations.openai.chat import Chat
from provider_replies import CHAT, MESSAGES, PNG, chunk, completion
from recorded_provider import events, recording, reply


class City(pydantic.BaseModel):
    name: str


@pytest.fixture
def client(new_client, provider):
    provider.answer(completion())
    return braintrust.wrap_openai(new_client(openai.OpenAI))


def test_a_chat_completion(client, provider, spans):
    provider.answer(completion(headers={"x-bt-cached": "HIT"}))
    client.chat.completions.create(**CHAT, temperature=0, max_tokens=5, top_p=openai.NOT_GIVEN, user="ada")
    (span,) = spans()
    assert (span["span_attributes"]["name"], span["span_attributes"]["type"]) == ("Chat Completion", "llm")
    assert (span["input"], span["output"][0]["message"]["content"]) == (MESSAGES, "Hello")
    assert span["metadata"] == {"provider": "openai", "model": "gpt-4o-1", "temperature": 0, "max_tokens": 5}
    counts = {name: value for name, value in span["metrics"].items() if type(value) is int}
    assert counts == {"prompt_tokens": 5, "completion_tokens": 2, "tokens": 7, "cached": 1}
    assert span["context"]["span_origin"]["instrumentation"] == {"name": "openai-auto"}
    assert span["context"]["caller_filename"] == __file__


@pytest.mark.parametrize("text", ["Hi", "Half \ud83d"])
def test_a_reply_with_numbers_that_json_lacks(client, provider, spans, text):
    body = json.loads(completion(text)["body"])
    body["choices"][0]["logprobs"] = {"content": [{"token": "Hi", "logprob": float("-inf")}]}
    body["usage"]["cost"] = float("nan")
    provider.answer(reply(body))
    assert client.chat.completions.create(**CHAT).choices[0].message.content == text
    (span,) = spans()
    assert span["output"][0]["logprobs"]["content"][0]["logprob"] == "-Infinity"
    assert (span["metrics"]["tokens"], "cost" in span["metrics"]) == (7, False)


def test_copies_views_and_wrapping_twice(client, new_client, spans):
    used = new_client(openai.OpenAI)
    used.chat.completions.with_raw_response.create(**CHAT)
    assert spans() == []
    assert braintrust.wrap_openai(client) is client
    client.with_options(timeout=5).copy().chat.completions.create(**CHAT)
    assert client.with_raw_response.chat.completions.create(**CHAT).parse().id == "c"
    assert braintrust.wrap_openai(used).chat.completions.with_raw_response.create(**CHAT).status_code == 200
    with client.with_streaming_response.chat.completions.create(**CHAT) as response:
        assert response.json()["id"] == "c"
    assert [span["metrics"]["tokens"] for span in spans()] == [7] * 4


def test_azure(provider, spans):
    provider.answer(completion())
    client = openai.AzureOpenAI(azure_endpoint=provider.url, api_key="key", api_version="1")
    braintrust.wrap_openai(client).with_options(max_retries=0).chat.completions.create(**CHAT)
    assert "/deployments/gpt-4o/" in provider.requests[0]["path"]
    assert spans()[0]["metrics"]["tokens"] == 7


def test_resources_keep_their_class_and_can_be_mocked(client):
    assert isinstance(client.chat, openai.resources.Chat)
    with mock.patch.object(client.embeddings, "create", return_value="mocked"):
        assert client.embeddings.create() == "mocked"


def test_a_prompt_is_linked_and_not_sent(client, provider, spans):
    info = {"metadata": {"prompt": {"id": "p"}}, "name": "Greeting", "span_attributes": {"purpose": "scorer"}}
    client.chat.completions.create(**CHAT, span_info=info)
    client.chat.completions.create(**CHAT, span_info=None)
    assert json.loads(provider.requests[0]["body"]) == CHAT
    span = spans()[0]
    assert (span["metadata"]["prompt"], span["metadata"]["provider"]) == ({"id": "p"}, "openai")
    assert span["span_attributes"].items() >= {"name": "Greeting", "purpose": "scorer", "type": "llm"}.items()


def test_without_a_logger_the_call_is_only_made(client, braintrust_local):
    assert client.chat.completions.create(**CHAT, span_info={"name": "x"}).id == "c"
    assert braintrust_local.rows() == []


def test_generators_reach_both_the_provider_and_the_span(client, provider, spans):
    parts = [{"type": "text", "text": "Hi"}]
    client.chat.completions.create(model="m", messages=({"role": "user", "content": iter(parts)} for _ in "1"))
    assert json.loads(provider.requests[0]["body"])["messages"] == spans()[0]["input"]
    assert spans()[0]["input"] == [{"role": "user", "content": parts}]


def test_parse(client, provider, spans):
    provider.answer(completion('{"name": "Rome"}'), completion('{"na', "length"))
    assert client.chat.completions.parse(**CHAT, response_format=City).choices[0].message.parsed == City(name="Rome")
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(**CHAT, response_format=City)
    good, cut = spans()
    assert good["output"][0]["message"]["parsed"] == {"name": "Rome"}
    assert good["metadata"]["response_format"]["json_schema"] == {"name": "City", "schema": City.model_json_schema()}
    assert "LengthFinishReasonError" in cut["error"]
    assert (cut["metrics"]["tokens"], cut["output"][0]["message"]["content"]) == (7, '{"na')


def test_streamed_choices_and_tool_calls_are_kept_apart(client, provider, spans):
    def call(index, arguments, name=None):
        return {"index": index, "id": name, "function": {"name": name, "arguments": arguments}}

    provider.answer(
        events(
            chunk(tool_calls=[call(0, "{", "a"), call(1, "[", "b")]),
            chunk(1, refusal="N", reasoning_content="Hm"),
            chunk(tool_calls=[call(1, "]"), call(0, "}")]),
            chunk(1, "stop", refusal="o", reasoning_content="m"),
            chunk(2, tool_calls=[call(0, "1", "c"), call(0, "2", "d")]),
        )
    )
    list(client.chat.completions.create(**CHAT, n=3, stream=True))
    first, second, third = (choice["message"] for choice in spans()[0]["output"])
    assert first["tool_calls"] == [
        {"id": "a", "type": "function", "function": {"name": "a", "arguments": "{}"}},
        {"id": "b", "type": "function", "function": {"name": "b", "arguments": "[]"}},
    ]
    assert (second["refusal"], second["reasoning_content"]) == ("No", "Hmm")
    assert [(each["id"], each["function"]["arguments"]) for each in third["tool_calls"]] == [("c", "1"), ("d", "2")]
    assert "tokens" not in spans()[0]["metrics"]


def test_only_inline_media_becomes_attachments(client, provider, spans, braintrust_local, tmp_path):
    secret = tmp_path / "secret.png"
    secret.write_bytes(b"secret")
    urls = [f"data:image/png;base64,{PNG}", str(secret), f"{provider.url}/a.png", "data:image/png;base64,not base64"]
    content = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    content.append({"type": "file", "file": {"file_data": f"data:application/pdf;base64,{PNG}", "filename": "a.pdf"}})
    content.append({"type": "input_audio", "input_audio": {"data": PNG, "format": "wav"}})
    messages = [{"role": "user", "content": content}]
    before = json.dumps(messages)
    client.chat.completions.create(model="m", messages=messages)
    image, *others, file, sound = spans()[0]["input"][0]["content"]
    assert braintrust_local.attachment(image["image_url"]["url"]["key"]).data == b"image"
    assert [part["image_url"]["url"] for part in others] == urls[1:]
    assert file["file"]["file_data"]["filename"] == "a.pdf"
    assert sound["input_audio"]["data"] == "<audio omitted>"
    (request,) = provider.requests
    assert json.loads(request["body"])["messages"] == messages == json.loads(before)


def test_responses_with_tool_calls(client, provider, spans):
    exchange = recording("openai", "test_agents_tool_openai_nested_spans")
    provider.answer(exchange)
    server = {"type": "mcp", "server_label": "x", "authorization": "hush", "headers": {"X-Custom": "hush"}}
    image = {"role": "user", "content": [{"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}]}
    client.responses.create(model="m", instructions="Be brief", input=[image], tools=[server])
    call, tool = spans()
    assert call["input"][0] == {"role": "system", "content": "Be brief"}
    assert call["input"][1]["content"][0]["image_url"]["url"]["type"] == "braintrust_attachment"
    assert (tool["span_attributes"]["name"], tool["span_parents"]) == ("analyze_text", [call["span_id"]])
    assert tool["input"] == json.loads(call["output"][0]["arguments"])
    assert call["metadata"]["tools"][0]["server_label"] == "x"
    assert "hush" not in str(call)


def test_response_streams_that_are_whole_left_or_failed(client, provider, spans):
    whole = recording("openai", "test_litellm_aresponses_streaming_async")
    failed = {"type": "response.failed", "response": {"status": "failed", "error": {"message": "Broken"}}}
    provider.answer(whole, whole, events(failed))
    with client.responses.stream(model="m", input="Hi") as stream:
        stream.get_final_response()
    with client.responses.create(model="m", input="Hi", stream=True) as stream:
        first = next(event.delta for event in stream if event.type == "response.output_text.delta")
    list(client.responses.create(model="m", input="Hi", stream=True))
    done, left, broken = spans()
    assert (done["output"][0]["content"][0]["text"], done["metrics"]["tokens"]) == ("12 + 12 equals 24.", 23)
    assert left["output"][0]["content"][0]["text"] == first
    assert broken["error"] == "Broken"


def test_the_texts_of_an_unfinished_response_are_kept_apart(client, provider, spans):
    pieces = [(0, 0, "a"), (0, 0, "b"), (0, 1, "c"), (0, 1, "d"), (1, 0, "e"), (0, 0, "f"), (0, 0, "g")]
    deltas = [dict(zip(("output_index", "content_index", "delta"), piece, strict=True)) for piece in pieces]
    provider.answer(events(*({"type": "response.output_text.delta", **delta} for delta in deltas)))
    list(client.responses.create(model="m", input="Hi", stream=True))
    assert [[part["text"] for part in item["content"]] for item in spans()[0]["output"]] == [["abfg", "cd"], ["e"]]


def test_image_streams_that_are_whole_or_left(client, provider, spans, braintrust_local):
    partial = {"type": "image_generation.partial_image", "b64_json": "cGFydA==", "output_format": "webp"}
    usage = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    provider.answer(events(partial, {**partial, "type": "image_generation.completed", "b64_json": PNG, "usage": usage}))
    assert [event.b64_json for event in client.images.generate(prompt="A cat", stream=True)] == ["cGFydA==", PNG]
    with client.images.generate(prompt="A cat", stream=True) as stream:
        next(stream)
    files = [image["image_url"]["url"] for span in spans() for image in span["output"]["images"]]
    assert [braintrust_local.attachment(file["key"]).data for file in files] == [b"image", b"part"]
    assert {file["content_type"] for file in files} == {"image/webp"}
    assert [span["metrics"].get("tokens") for span in spans()] == [7, None]


def test_transcription_streams_that_are_whole_or_left(client, provider, spans):
    deltas = [{"type": "transcript.text.delta", "delta": text} for text in ("Hel", "lo")]
    segments = [{"type": "transcript.text.segment", "start": 0, "end": 1, "text": text} for text in ("Hi.", "Bye.")]
    usage = {"type": "tokens", "input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    done = {"type": "transcript.text.done", "text": "Hello", "usage": usage}
    provider.answer(events(*deltas, done), events(*deltas), events(*segments), events(deltas[0], *segments))
    for _ in range(4):
        list(client.audio.transcriptions.create(model="m", file=("a.wav", b"voice"), stream=True))
    assert [span["output"] for span in spans()] == ["Hello", "Hello", "Hi. Bye.", "Hel"]
    assert spans()[0]["metrics"]["tokens"] == 7


@pytest.mark.parametrize("is_captured", [False, True])
def test_sound_that_comes_as_events(client, provider, spans, braintrust_local, monkeypatch, is_captured):
    monkeypatch.setenv("BRAINTRUST_CAPTURE_AGENT_AUDIO_ATTACHMENTS", str(is_captured))
    pieces = ["c28=", "dW5k"]  # b"so" and b"und"
    done = {"type": "speech.audio.done", "usage": {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}}
    speech = events(*({"type": "speech.audio.delta", "audio": piece} for piece in pieces), done)
    provider.answer(speech, speech, events(*(chunk(audio={"data": piece, "transcript": "a"}) for piece in pieces)))
    request = {"model": "m", "voice": "ash", "input": "Hi", "stream_format": "sse"}
    assert client.audio.speech.create(**request).text == speech["body"]
    with client.audio.speech.with_streaming_response.create(**request) as response:
        assert b"".join(response.iter_bytes(7)).decode() == speech["body"]
    list(client.chat.completions.create(**CHAT, stream=True))
    *spoken, chat = spans()
    audio = chat["output"][0]["message"]["audio"]
    assert ([span["metrics"].get("tokens") for span in spoken], audio["transcript"]) == ([7, 7], "aa")
    files = [part["file"]["file_data"] for span in spoken for part in span["output"]["content"]]
    files += [audio["data"]] if "data" in audio else []
    assert [braintrust_local.attachment(file["key"]).data for file in files] == [b"sound"] * 3 * is_captured


def test_embeddings_as_floats_and_as_base64(client, provider, spans):
    provider.answer(recording("openai", "test_openai_embeddings"))
    length = len(client.embeddings.create(model="m", input="Hi").data[0].embedding)
    client.embeddings.create(model="m", input="Hi", encoding_format="base64")
    assert [span["output"] for span in spans()] == [{"embedding_length": length}] * 2


def test_images_and_files_that_are_not_read(client, provider, spans, braintrust_local, tmp_path):
    provider.answer(reply({"created": 1, "data": [{"b64_json": PNG}]}))
    (tmp_path / "mask.png").write_bytes(b"mask bytes")
    with open(tmp_path / "mask.png", "rb") as mask:
        client.images.edit(prompt="A cat", image=("cat.png", io.BytesIO(b"cat bytes")), mask=mask)
    assert b"cat bytes" in provider.requests[0]["body"]
    assert b"mask bytes" in provider.requests[0]["body"]
    (span,) = spans()
    assert span["input"]["mask"] == {"filename": "mask.png"}
    assert braintrust_local.attachment(span["input"]["image"]["key"]).data == b"cat bytes"
    assert braintrust_local.attachment(span["output"]["images"][0]["image_url"]["url"]["key"]).data == b"image"


@pytest.mark.parametrize("is_captured", [False, True])
def test_audio_is_attached_only_on_request(client, provider, spans, braintrust_local, monkeypatch, is_captured):
    for who in ("USER", "AGENT"):
        monkeypatch.setenv(f"BRAINTRUST_CAPTURE_{who}_AUDIO_ATTACHMENTS", str(is_captured))
    provider.answer(reply({"text": "Hi"}), {"status": 200, "content_type": "audio/mpeg", "body": "sound"})
    assert client.audio.transcriptions.create(model="m", file=("a.webm", b"voice")).text == "Hi"
    assert client.audio.speech.create(model="m", voice="ash", input="Hi").content == b"sound"
    with client.audio.speech.with_streaming_response.create(model="m", voice="ash", input="Hi") as response:
        assert b"".join(response.iter_bytes(2)) == b"sound"
    heard, *spoken = spans()
    assert heard["output"] == "Hi"
    files = [
        heard["input"]["file"],
        *(part["file"]["file_data"] for span in spoken for part in span["output"]["content"]),
    ]
    stored = [braintrust_local.attachment(file["key"]).data for file in files if "key" in file]
    assert stored == ([b"voice", b"sound", b"sound"] if is_captured else [])


@pytest.mark.parametrize("step", ["input", "metadata", "usage", "result"])
def test_a_fault_of_ours_costs_only_part_of_the_span(client, spans, monkeypatch, caplog, step):
    monkeypatch.setattr(Chat, step, lambda *_: 1 / 0)
    assert client.chat.completions.create(**CHAT).id == "c"
    (span,) = spans()
    assert span["error"] is None
    assert "end" in span["metrics"]
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()


def test_an_error_is_the_callers_and_the_spans(client, provider, spans):
    provider.answer(reply({"error": {"message": "Slow down"}}, status=429))
    with pytest.raises(openai.RateLimitError):
        client.responses.create(model="m", input="Hi")
    with pytest.raises(TypeError, match="required"):
        client.chat.completions.create(model="m")
    assert ["Slow down" in span["error"] for span in spans()] == [True, False]
    assert braintrust.current_span() is braintrust.NOOP_SPAN


def test_concurrent_calls_keep_their_parents(new_client, provider, spans):
    provider.answer(completion())
    client = braintrust.wrap_openai(new_client(openai.AsyncOpenAI))

    async def ask(text):
        with braintrust.start_span(text):
            await client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])

    async def main():
        await asyncio.gather(*map(ask, "abc"))

    asyncio.run(main())
    names = {span["span_id"]: span["span_attributes"]["name"] for span in spans()}
    calls = [span for span in spans() if span["input"]]
    assert {span["input"][0]["content"]: names[span["span_parents"][0]] for span in calls} == dict(
        zip("abc", "abc", strict=True)
    )


def test_a_raw_response_that_is_dropped_unread(client, provider, spans):
    provider.answer(events(chunk(content="Hi")))
    client.chat.completions.with_raw_response.create(**CHAT, stream=True)
    gc.collect()
    assert "end" in spans()[0]["metrics"]


def test_the_response_of_a_finished_stream_pickles(client, provider, spans):
    provider.answer(events(chunk(content="Hi")))
    stream = client.chat.completions.create(**CHAT, stream=True)
    list(stream)
    assert pickle.loads(pickle.dumps(stream.response)).status_code == 200


def test_autoevals_traces_its_judge(new_client, provider, spans):
    autoevals = pytest.importorskip("autoevals")
    body = json.loads(completion()["body"])
    function = {"name": "select_choice", "arguments": '{"choice": "C", "reasons": "Same"}'}
    body["choices"][0]["message"]["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
    provider.answer(reply(body))
    assert autoevals.Factuality(client=new_client(openai.OpenAI), model="gpt-4o")("a", "a", input="q").score == 1
    (span,) = spans()
    assert (span["span_attributes"]["purpose"], span["metrics"]["tokens"]) == ("scorer", 7)
