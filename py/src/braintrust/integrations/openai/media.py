"""Images, speech and transcription."""

import base64
from collections.abc import Mapping
from typing import Any

from braintrust._runtime import env
from braintrust.tracing.attachments import Attachment

from .._core.endpoint import Collector, Fields, names
from .._core.http_body import Binary
from .._core.media import AGENT_AUDIO, attachment, upload
from .._core.models import Text, fields, joined, plain
from .base import OpenAIEndpoint, outcome


class ImageCollector(Collector):
    """Only the finished images are kept, or the latest partial one while there is none."""

    def __init__(self) -> None:
        self._finished: list[Fields] = []
        self._latest: Fields = {}

    def add(self, chunk: Any) -> bool:
        event = fields(chunk)
        if not event.get("b64_json"):
            return False
        self._latest = dict(event)
        if event.get("type", "").endswith(".completed"):
            self._finished.append(self._latest)
        return True

    def reply(self) -> Fields | None:
        return {**self._latest, "data": self._finished or [self._latest]} if self._latest else None


class Images(OpenAIEndpoint):
    parameters = names(
        """model n size quality style background moderation output_format output_compression response_format
        input_fidelity partial_images stream"""
    )
    task = "draw"
    collector = ImageCollector

    def input(self, arguments: Mapping[str, Any]) -> Any:
        files = {name: upload(arguments[name]) for name in ("image", "mask") if arguments.get(name)}
        prompt = arguments.get("prompt")
        return {**({"prompt": prompt} if prompt else {}), **files} if files else prompt

    def result(self, reply: Any) -> Fields:
        reply = fields(reply)
        format = reply.get("output_format") or "png"
        images = [_image(fields(image), index, format) for index, image in enumerate(reply.get("data") or ())]
        created = reply.get("created") or reply.get("created_at")
        return outcome(reply, {"created": created, "images": images, "images_count": len(images)})


def _image(image: Fields, index: int, format: str) -> Fields:
    logged = {"revised_prompt": image["revised_prompt"]} if image.get("revised_prompt") else {}
    if not image.get("b64_json"):
        return plain({**logged, "image_url": {"url": image.get("url")}})  # type: ignore[no-any-return]
    file = attachment(image["b64_json"], f"image/{format}", f"generated_image_{index}.{format}")
    if isinstance(file, Attachment):
        logged.update(image_size_bytes=len(file.data), mime_type=f"image/{format}")
    return {**logged, "image_url": {"url": file}}


class AudioCollector(Collector):
    def __init__(self) -> None:
        self._reply: Fields = {"text": Text()}
        self._segments: list[str] = []
        self._sounds: list[bytes] = []

    def add(self, chunk: Any) -> bool:
        event = fields(chunk)
        self._reply.update({key: event[key] for key in ("text", "usage") if event.get(key) and "start" not in event})
        if "start" in event and event.get("text"):
            self._segments.append(event["text"].strip())
        if event.get("delta") and type(self._reply["text"]) is Text:
            self._reply["text"].append(event["delta"])
        if event.get("audio") and env.flag(AGENT_AUDIO):
            self._sounds.append(base64.b64decode(event["audio"]))
        return bool(event.get("delta") or event.get("text") or event.get("audio"))

    def reply(self) -> Fields:
        reply = joined(self._reply)
        text = reply["text"] or " ".join(self._segments)
        return {**reply, "text": text, "sound": Binary(b"".join(self._sounds), "audio/mpeg")}


class Speech(OpenAIEndpoint):
    parameters = frozenset({"model"})
    task = "speak"
    collector = AudioCollector

    def input(self, arguments: Mapping[str, Any]) -> Any:
        names = ("voice", "instructions", "speed", "response_format")
        parameters = {name: arguments[name] for name in names if name in arguments}
        return {"operation": "speech", "prompt": arguments.get("input"), "parameters": parameters}

    def result(self, reply: Any) -> Fields:
        sound = reply if isinstance(reply, Binary) else fields(reply).get("sound")
        if not (sound and sound.data and env.flag(AGENT_AUDIO)):
            return {"output": {"content": []}}
        file = attachment(sound.data, sound.content_type, audio=AGENT_AUDIO)
        return {"output": {"content": [{"type": "file", "file": {"file_data": file}}]}}


class Transcription(OpenAIEndpoint):
    parameters = names(
        """model language prompt response_format temperature timestamp_granularities chunking_strategy stream"""
    )
    task = "transcribe"
    collector = AudioCollector

    def input(self, arguments: Mapping[str, Any]) -> Any:
        return {"file": upload(arguments.get("file"), "audio/mpeg")}

    def result(self, reply: Any) -> Fields:
        return {"output": reply} if isinstance(reply, str) else outcome(fields(reply), fields(reply).get("text"))
