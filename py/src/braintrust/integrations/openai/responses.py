"""The Responses API."""

from collections.abc import Mapping
from time import time
from typing import Any

from .._core.endpoint import Collector, Fields, names
from .._core.models import Text, append_text, fields, joined, json_or_text, plain, schema_format
from .base import OpenAIEndpoint, outcome

_FROM_REPLY = ("id", "object", "status", "created_at", "incomplete_details", "service_tier", "background")
#: For each kind of tool call, the fields that are its input and those that are its output.
_TOOL_CALLS = {
    "function_call": (("arguments",), ()),
    "web_search_call": (("action",), ()),
    "file_search_call": (("queries",), ("results",)),
    "code_interpreter_call": (("code", "container_id"), ("outputs",)),
    "computer_call": (("action",), ()),
    "image_generation_call": (("revised_prompt",), ()),
    "mcp_call": (("arguments",), ("output",)),
}
_OUTPUT_TEXT = "response.output_text.delta"
#: Where the text of each delta event goes: the item's list of parts, if it is in one, and the field.
_DELTAS = {
    _OUTPUT_TEXT: ("content", "text"),
    "response.refusal.delta": ("content", "refusal"),
    "response.reasoning_text.delta": ("content", "text"),
    "response.reasoning_summary_text.delta": ("summary", "text"),
    "response.function_call_arguments.delta": (None, "arguments"),
    "response.mcp_call_arguments.delta": (None, "arguments"),
    "response.custom_tool_call_input.delta": (None, "input"),
    "response.code_interpreter_call_code.delta": (None, "code"),
}
_PARTS = {"response.content_part.added": "content", "response.reasoning_summary_part.added": "summary"}


class ResponseCollector(Collector):
    """The last event has the whole response. The items are built up too, for a stream that does not get that far."""

    def __init__(self) -> None:
        self._response: Fields = {}
        self._items: dict[Any, Fields] = {}
        #: The item and the part that the last event added output text to, and that text.
        self._growing: tuple[Any, Any, Text] | None = None

    def hear(self, chunk: Any) -> None:
        # Nearly every event goes on where the last one stopped, and this is several times quicker for those.
        try:
            if self._growing is not None and chunk.type == _OUTPUT_TEXT:
                item, part, text = self._growing
                if chunk.output_index == item and chunk.content_index == part and type(delta := chunk.delta) is str:
                    text.append(delta)
                    self.last_heard_at = time()
                    return
        except Exception:
            pass
        super().hear(chunk)

    def add(self, chunk: Any) -> bool:
        event, self._growing = fields(chunk), None
        kind = event.get("type", "")
        kind = getattr(kind, "value", kind)  # LiteLLM's is an enum.
        if kind in _DELTAS:
            parts, name = _DELTAS[kind]
            target = self._item(event)
            if parts:
                target = _part(target, parts, event, {"type": kind.split(".")[1]})
            append_text(target, name, event["delta"])
            if kind == _OUTPUT_TEXT and event["delta"]:
                self._growing = event.get("output_index"), event.get("content_index"), target[name]
            return bool(event["delta"])
        if kind in _PARTS:
            _part(self._item(event), _PARTS[kind], event, {}).update(plain(event["part"]))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._items[event.get("output_index")] = plain(event["item"])
            return bool(kind == "response.output_item.done")
        elif event.get("response") is not None:
            self._response = dict(fields(event["response"]))
            return bool(self._response.get("output"))
        elif kind == "error":
            self._response["error"] = event.get("error") or event.get("message") or "The stream failed"
        return False

    def reply(self) -> Fields:
        return {**self._response, "output": self._response.get("output") or joined(list(self._items.values())) or None}

    def _item(self, event: Fields) -> Fields:
        index = event.get("output_index")
        return self._items.get(index) or self._items.setdefault(index, {"type": "message", "role": "assistant"})


def _part(item: Fields, name: str, event: Fields, new: Fields) -> Fields:
    parts: list[Fields] = item.setdefault(name, [])
    index = event.get(f"{name}_index") or 0
    if index < len(parts):
        return parts[index]
    parts.append(new)
    return new


class Responses(OpenAIEndpoint):
    parameters = names(
        """model instructions temperature top_p top_logprobs max_output_tokens max_tool_calls stream stream_options
        tools tool_choice parallel_tool_calls reasoning text text_format include truncation background service_tier
        store previous_response_id conversation prompt moderation prompt_cache_options access_programs image"""
    )
    iterables = ("input", "tools")
    collector = ResponseCollector

    def input(self, arguments: Mapping[str, Any]) -> Any:
        given, instructions = arguments.get("input") or None, arguments.get("instructions")
        if not isinstance(instructions, str):
            return given
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else given or ()
        return [{"role": "system", "content": instructions}, *messages]

    def metadata(self, arguments: Mapping[str, Any]) -> Fields:
        return {name: schema_format(value) for name, value in arguments.items()}

    def result(self, reply: Any) -> Fields:
        reply = fields(reply)
        row = outcome(reply, plain(reply.get("output")))
        about = {name: plain(reply[name]) for name in _FROM_REPLY if reply.get(name) is not None}
        row["metadata"] = {**about, **(row["metadata"] or {})}
        if reply.get("status") == "failed":
            row.setdefault("error", "The response failed")
        return row

    def tools(self, reply: Any) -> list[Fields]:
        items = map(fields, fields(reply).get("output") or ())
        return [_tool_span(item) for item in items if item.get("type") in _TOOL_CALLS]


def _tool_span(item: Fields) -> Fields:
    def values(names: tuple[str, ...]) -> Any:
        found = {name: plain(item[name]) for name in names if item.get(name) is not None}
        return found.get(names[0]) if len(names) == 1 else found or None

    inputs, outputs = _TOOL_CALLS[item["type"]]
    about = {
        "tool_type": "type",
        "tool_id": "id",
        "call_id": "call_id",
        "status": "status",
        "server_label": "server_label",
    }
    return {
        "name": item.get("name") or item["type"],
        "input": json_or_text(values(inputs)) if inputs == ("arguments",) else values(inputs),
        "output": values(outputs),
        "error": plain(item.get("error")) or ("The tool call failed" if item.get("status") == "failed" else None),
        "metadata": {key: item[name] for key, name in about.items() if item.get(name) is not None},
    }
