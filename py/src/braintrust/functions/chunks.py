"""The pieces of a streamed result."""

import json
from dataclasses import dataclass
from typing import Literal

import msgspec


class BraintrustInvokeError(ValueError):
    """The invoked function failed."""


@dataclass
class BraintrustTextChunk:
    data: str
    type: Literal["text_delta"] = "text_delta"


@dataclass
class BraintrustJsonChunk:
    """A fragment of JSON text. Only all fragments together can be parsed."""

    data: str
    type: Literal["json_delta"] = "json_delta"


@dataclass
class BraintrustErrorChunk:
    data: str
    type: Literal["error"] = "error"


@dataclass
class BraintrustConsoleChunk:
    """What the function printed."""

    message: str
    stream: Literal["stdout", "stderr"]
    type: Literal["console"] = "console"


@dataclass
class BraintrustProgressChunk:
    """An event of a step inside the function, such as a tool call."""

    data: str
    id: str
    object_type: str
    format: str
    output_type: str
    name: str
    event: str
    type: Literal["progress"] = "progress"


BraintrustStreamChunk = (
    BraintrustTextChunk | BraintrustJsonChunk | BraintrustErrorChunk | BraintrustConsoleChunk | BraintrustProgressChunk
)
_decode_string = msgspec.json.Decoder(str).decode
_PROGRESS_FIELDS = ("data", "id", "object_type", "format", "output_type", "name", "event")


def to_chunk(event: str, data: str) -> BraintrustStreamChunk | None:
    """None for an event that has no chunk, such as `start`, `done` or one that is newer than this code."""
    try:
        if event == "text_delta":
            try:
                return BraintrustTextChunk(_decode_string(data))
            except msgspec.DecodeError:  # It refuses half of an emoji, which the server does send.
                return BraintrustTextChunk(_json_string(data))
        if event == "json_delta":
            return BraintrustJsonChunk(data)
        if event == "error":
            message = json.loads(data)
            return BraintrustErrorChunk(message if isinstance(message, str) else data)
        if event == "console":
            fields = json.loads(data)
            return BraintrustConsoleChunk(fields["message"], fields["stream"])
        if event == "progress":
            fields = json.loads(data)
            return BraintrustProgressChunk(*(fields.get(name, "") for name in _PROGRESS_FIELDS))
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        if event == "error":
            return BraintrustErrorChunk(data)
        raise BraintrustInvokeError(f"The stream has a malformed {event} event: {data!r:.200}") from error
    return None


def _json_string(data: str) -> str:
    value = json.loads(data)
    if not isinstance(value, str):
        raise TypeError("not a string")
    return value
