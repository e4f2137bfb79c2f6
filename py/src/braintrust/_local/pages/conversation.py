"""Reads messages in the shapes of OpenAI chat and Responses, Anthropic, Google, LangChain and OpenTelemetry."""

import json
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from braintrust._local.http_types import Json


class Part(NamedTuple):
    kind: Literal["text", "thinking", "refusal", "call", "result", "failure", "other"]
    value: Any
    #: The tool's name and the call's id.
    name: Any = None
    id: Any = None


class Message(NamedTuple):
    role: str
    parts: list[Part]


_LANGCHAIN_ROLES = {
    **dict.fromkeys(("human", "HumanMessage"), "user"),
    **dict.fromkeys(("ai", "AIMessage", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("system", "SystemMessage"), "system"),
    **dict.fromkeys(("tool", "ToolMessage"), "tool"),
}
_TEXT_TYPES = ("", "text", "input_text", "output_text", "summary_text", "reasoning_text")
_CALL_ENDINGS = ("_call", "tool_use")
_RESULT_ENDINGS = ("_call_output", "tool_result", "tool_call_response")


def _first(source: Json, *names: str) -> Any:
    return next((source[name] for name in names if source.get(name) is not None), None)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _type(item: Json) -> str:
    return str(item["type"]) if isinstance(item.get("type"), str) else ""


def _call(item: Any) -> Part:
    if not isinstance(item, dict):
        return Part("other", item)
    inner = _first(item, "function", "custom")
    body = inner if isinstance(inner, dict) else item
    arguments = _first(body, "arguments", "args", "input", "action", "code", "queries")
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):  # A stream that was cut leaves half of the arguments.
            arguments = json.loads(arguments)
    return Part("call", arguments, body.get("name") or item.get("type"), _first(item, "call_id", "id"))


def _result(item: Json) -> Part:
    failed = item.get("is_error") or item.get("status") == "error"
    value = _first(item, "content", "output", "response", "result")
    return Part(
        "failure" if failed else "result",
        _plain(value),
        item.get("name"),
        _first(item, "tool_call_id", "tool_use_id", "call_id", "id"),
    )


def _plain(blocks: Any) -> Any:
    """Text blocks as one text. Anything else stays as it is."""
    if isinstance(blocks, list) and all(isinstance(each, dict) and _is_text(each) for each in blocks):
        return "\n\n".join(_first(each, "text", "content") for each in blocks)
    return blocks


def _is_text(block: Json) -> bool:
    text = _first(block, "text", "content") if _type(block) else block.get("text")
    return _type(block) in _TEXT_TYPES and isinstance(text, str)


def _part(block: Any) -> Part:
    if not isinstance(block, dict):
        return Part("text" if isinstance(block, str) else "other", block)
    type = _type(block)
    if _is_text(block):
        return Part("thinking" if block.get("thought") else "text", _first(block, "text", "content"))
    if type in ("thinking", "reasoning", "redacted_thinking"):
        texts = (_plain(block.get(name)) for name in ("thinking", "reasoning", "summary", "content", "text"))
        return Part("thinking", next(filter(None, texts), "(not disclosed)"))
    if type == "refusal":
        return Part("refusal", block.get("refusal"))
    if type.endswith(_CALL_ENDINGS):
        return _call(block)
    if type.endswith(_RESULT_ENDINGS):
        return _result(block)
    if call := _first(block, "function_call", "functionCall"):
        return _call(call)
    if isinstance(response := _first(block, "function_response", "functionResponse"), dict):
        return _result(response)
    return Part("other", block)


def _message(item: Any) -> Message | None:
    for wrapper in ("message", "kwargs"):  # A choice or a generation; a serialized LangChain object.
        if isinstance(item, dict) and "role" not in item and isinstance(item.get(wrapper), dict):
            item = item[wrapper]
    if not isinstance(item, dict):
        return None
    type, role = _type(item), item.get("role")
    if type in ("Generation", "GenerationChunk"):
        return Message("assistant", [Part("text", item.get("text"))])
    if not isinstance(role, str):
        if type == "reasoning" or type.endswith(_CALL_ENDINGS + _RESULT_ENDINGS):
            return Message("tool" if type.endswith(_RESULT_ENDINGS) else "assistant", [_part(item)])
        role = _LANGCHAIN_ROLES.get(type)
    if role is None or not item.keys() & {"content", "parts", "tool_calls", "function_call", "refusal"}:
        return None
    if role in ("tool", "function") and "parts" not in item:
        return Message("tool", [_result(item)])
    parts = [Part("thinking", thought)] if (thought := _first(item, "reasoning_content", "reasoning")) else []
    parts += [_part(block) for block in _listed(_first(item, "content", "parts")) if block != ""]
    # LangChain lists a call of Anthropic's both in the content and in `tool_calls`.
    listed = {str(part.id) for part in parts if part.kind == "call" and part.id}
    calls = [call for name in ("tool_calls", "invalid_tool_calls", "function_call") for call in _listed(item.get(name))]
    parts += [call for call in map(_call, calls) if str(call.id) not in listed]
    parts += [Part("refusal", item["refusal"])] if item.get("refusal") else []
    parts += [Part("other", item["audio"])] if item.get("audio") else []
    if parts and all(part.kind in ("result", "failure") for part in parts):
        return Message("tool", parts)
    return Message("assistant" if role == "model" else role, parts)


def _google_request(request: Json) -> list[Any]:
    def content(item: Any, role: str) -> Json:
        parts = item["parts"] if isinstance(item, dict) and "parts" in item else item
        return {"role": (isinstance(item, dict) and item.get("role")) or role, "parts": parts}

    config = request["config"] if isinstance(request.get("config"), dict) else request
    system = _first(config, "system_instruction", "systemInstruction")
    contents = [content(each, "user") for each in _listed(request["contents"])]
    return [{**content(system, "system"), "role": "system"}, *contents] if system else contents


def _items(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        return _listed(value)
    if "contents" in value and value.keys() & {"model", "config"}:
        return _google_request(value)
    if isinstance(value.get("candidates"), list):
        return [each.get("content") or each if isinstance(each, dict) else each for each in value["candidates"]]
    if isinstance(value.get("messages"), list):  # Such as a graph's state, whose other fields matter too.
        rest = {name: each for name, each in value.items() if name != "messages"}
        return [*value["messages"], rest] if rest else list(value["messages"])
    return _listed(_first(value, "choices", "generations") or value)


def read_messages(value: Any) -> list[Message]:
    """The conversation in a span's input or output, or nothing if it holds none."""
    items = [item for each in _items(value) for item in _listed(each)]  # LangChain logs a list of conversations.
    found = [_message(item) for item in items]
    if not any(found):
        return []
    messages: list[Message] = []
    for item, message in zip(items, found, strict=True):
        is_loose = isinstance(item, dict) and _type(item).endswith("_call")
        if message and is_loose and messages and messages[-1].role == message.role:
            messages[-1].parts.extend(message.parts)  # Responses lists the calls of one turn as separate items.
        else:
            messages.append(message or Message("", [Part("other", item)]))
    return messages
