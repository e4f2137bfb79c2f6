"""Chat completions, and the text completions that came before them."""

import base64
from collections.abc import Mapping
from time import time
from typing import Any

from braintrust._runtime import env

from .._core.endpoint import Collector, Fields, names
from .._core.media import AGENT_AUDIO
from .._core.models import Text, append_text, fields, joined, plain, schema_format
from .base import OpenAIEndpoint, outcome

#: Fields of a delta that come whole. Any other string comes in pieces.
_WHOLE = frozenset({"role", "id", "type", "name", "format"})
_TEXT_ONLY = frozenset({"content", "role"})


class ChatCollector(Collector):
    def __init__(self) -> None:
        self._reply: Fields = {}
        self._choices: dict[int, Fields] = {}
        self._texts: dict[int, Text] = {}
        self._tool_calls: dict[int, dict[Any, Fields]] = {}
        self._sounds: dict[int, list[bytes]] = {}

    def hear(self, chunk: Any) -> None:
        # Nearly every chunk only adds to the text, and this is several times quicker for those.
        try:
            (piece,) = chunk.choices
            delta = piece.delta
            if (
                delta.__pydantic_fields_set__ <= _TEXT_ONLY
                and not delta.__pydantic_extra__
                and piece.finish_reason is piece.logprobs is chunk.usage is None
                and type(text := delta.content) is str
            ):
                self._texts[piece.index].append(text)
                self.last_heard_at = time()
                return
        except Exception:
            pass
        super().hear(chunk)

    def add(self, chunk: Any) -> bool:
        chunk = fields(chunk)
        pieces = chunk.get("choices")
        if not pieces or chunk.get("usage") is not None or not self._reply.get("model"):
            self._reply.update(
                {key: chunk[key] for key in ("model", "service_tier", "usage", "error") if chunk.get(key)}
            )
        has_content = False
        for piece in pieces or ():
            piece = fields(piece)
            index = piece.get("index") or 0
            choice = self._choices.get(index) or self._new_choice(index)
            if piece.get("finish_reason") is not None:
                choice["finish_reason"] = piece["finish_reason"]
            if piece.get("logprobs") is not None:
                choice["logprobs"] = _merged(choice["logprobs"], plain(piece["logprobs"]))
            if text := piece.get("text"):
                append_text(choice, "text", text)
                has_content = True
            message = choice["message"]
            for key, value in fields(piece.get("delta")).items():
                if not value:
                    continue
                so_far = message.get(key)
                if type(so_far) is Text and type(value) is str:
                    so_far.append(value)
                elif key == "tool_calls":
                    self._add_tool_calls(index, value)
                elif key == "audio":
                    message[key] = _merged(so_far, self._without_sound(index, value))
                else:
                    message[key] = _merged(so_far, plain(value), key)
                if key != "role":
                    has_content = True
            if type(message["content"]) is Text:
                self._texts[index] = message["content"]
        return has_content

    def reply(self) -> Fields:
        choices = []
        for index in sorted(self._choices):
            choice = joined(self._choices[index])
            if "text" in choice:
                del choice["message"]
            if calls := self._tool_calls.get(index):
                choice["message"]["tool_calls"] = joined(list(calls.values()))
            if sounds := self._sounds.get(index):
                audio = choice["message"]["audio"]
                audio.update(data=base64.b64encode(b"".join(sounds)).decode(), transcript=audio.get("transcript"))
            choices.append(choice)
        return {**self._reply, "choices": choices or None}

    def _new_choice(self, index: int) -> Fields:
        message = {"role": "assistant", "content": None, "tool_calls": None}
        choice = self._choices[index] = {"index": index, "message": message, "logprobs": None, "finish_reason": None}
        return choice

    def _add_tool_calls(self, choice: int, deltas: Any) -> None:
        calls = self._tool_calls.setdefault(choice, {})
        for delta in deltas:
            delta = fields(delta)
            key, id = delta.get("index"), delta.get("id")
            # Some servers give every call the same index, or none. Then only its id tells a new call.
            if id and calls.get(key, {}).get("id") not in (None, id):
                calls[object()] = calls.pop(key)
            call = calls.get(key) or calls.setdefault(key, {"id": None, "type": "function"})
            for name, value in delta.items():
                if value and name != "index":
                    call[name] = _merged(call.get(name), plain(value), name)

    def _without_sound(self, choice: int, audio: Any) -> Fields:
        """Each piece of sound is base64 of its own, so the texts cannot be joined."""
        rest = dict(fields(audio))
        if (data := rest.pop("data", None)) and env.flag(AGENT_AUDIO):
            self._sounds.setdefault(choice, []).append(base64.b64decode(data))
        return rest


def _merged(so_far: Any, delta: Any, key: str = "") -> Any:
    if type(delta) is str and key not in _WHOLE:
        so_far = so_far if type(so_far) is Text else Text()
        so_far.append(delta)
    elif type(delta) is dict:
        so_far = so_far if type(so_far) is dict else {}
        for name, value in delta.items():
            if value is not None:
                so_far[name] = _merged(so_far.get(name), value, name)
    elif type(delta) is list and type(so_far) is list:
        so_far.extend(delta)
    elif delta != "" or so_far is None:
        return delta
    return so_far


class Chat(OpenAIEndpoint):
    parameters = names(
        """model temperature top_p top_logprobs logprobs n max_tokens max_completion_tokens stream stream_options stop
        presence_penalty frequency_penalty logit_bias tools tool_choice parallel_tool_calls functions function_call
        response_format seed modalities audio reasoning_effort service_tier store prediction web_search_options
        verbosity moderation"""
    )
    iterables: tuple[str, ...] = ("messages", "tools", "functions")
    collector = ChatCollector

    def input(self, arguments: Mapping[str, Any]) -> Any:
        return arguments.get("messages")

    def metadata(self, arguments: Mapping[str, Any]) -> Fields:
        metadata = dict(arguments)
        if "response_format" in metadata:
            metadata["response_format"] = schema_format(metadata["response_format"])
        return metadata

    def result(self, reply: Any) -> Fields:
        reply = fields(reply)
        return outcome(reply, plain(reply.get("choices"), nulls=True))


class TextCompletion(Chat):
    parameters = Chat.parameters | {"best_of", "echo", "suffix"}
    iterables = ("prompt",)

    def input(self, arguments: Mapping[str, Any]) -> Any:
        return arguments.get("prompt")
