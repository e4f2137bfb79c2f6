"""The Messages API."""

from collections.abc import Mapping
from time import time
from typing import Any

from braintrust._rows.credentials import REDACTED

from .._core.endpoint import Collector, Endpoint, Fields, function_tool, names, numbers, total
from .._core.models import append_text, fields, joined, json_or_text, plain, schema_format

_OUTPUT = ("role", "content", "model", "stop_reason", "stop_sequence", "stop_details")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_TEXTS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class MessageCollector(Collector):
    def __init__(self) -> None:
        self._message: Fields = {}
        self._usage: Fields = {}
        self._blocks: dict[int, Fields] = {}

    def hear(self, chunk: Any) -> None:
        # Nearly every event only adds to a text, and this is several times quicker for those.
        try:
            delta = chunk.delta
            if (name := _TEXTS.get(delta.type)) and type(text := getattr(delta, name)) is str:
                self._blocks[chunk.index][name].append(text)
                self.last_heard_at = time()
                return
        except Exception:
            pass
        super().hear(chunk)

    def add(self, chunk: Any) -> bool:
        event = fields(chunk)
        kind = event.get("type")
        if kind == "content_block_delta":
            block = self._blocks.get(event["index"]) or self._blocks.setdefault(event["index"], {"type": "text"})
            has_content = False
            for name, value in fields(event["delta"]).items():
                if name == "type" or not value:
                    continue
                has_content = True
                if type(value) is str:
                    append_text(block, name, value)
                elif name == "citation":
                    block.setdefault("citations", []).append(plain(value))
            return has_content
        if kind == "content_block_start":
            block = self._blocks[event["index"]] = plain(event["content_block"])
            return any(block.get(name) for name in ("text", "thinking", "name", "data"))
        if kind == "message_start":
            self._message = dict(fields(event["message"]))
            self._add_usage(self._message.get("usage"))
        elif kind == "message_delta":
            self._message.update(plain(event["delta"]))
            self._add_usage(event.get("usage"))
        elif kind == "error":
            self._message["error"] = event["error"]
        return False

    def reply(self) -> Fields | None:
        if not self._message and not self._blocks:
            return None
        content = [joined(self._blocks[index]) for index in sorted(self._blocks)]
        for block in content:
            if "partial_json" in block:
                block["input"] = json_or_text(block.pop("partial_json"))
        return {**self._message, "content": content, "usage": self._usage}

    def _add_usage(self, usage: Any) -> None:
        """Counts are cumulative."""
        self._usage.update({name: value for name, value in fields(usage).items() if value is not None})


class Messages(Endpoint):
    library = provider = "anthropic"
    parameters = names(
        """model max_tokens temperature top_k top_p stop_sequences tools tool_choice stream thinking output_config
        output_format service_tier speed inference_geo betas context_management thread compaction diagnostics"""
    )
    iterables = ("messages", "system", "tools")
    collector = MessageCollector

    def span_name(self, arguments: Mapping[str, Any]) -> str:
        return "anthropic.messages.stream" if arguments.get("stream") else self.name

    def input(self, arguments: Mapping[str, Any]) -> Any:
        messages, system = arguments.get("messages"), arguments.get("system")
        return [*(messages or ()), {"role": "system", "content": system}] if system else messages

    def metadata(self, arguments: Mapping[str, Any]) -> Fields:
        metadata = dict(arguments)
        if metadata.get("tools"):
            metadata["tools"] = [tool_in_openai_form(tool) for tool in metadata["tools"]]
        if "output_format" in metadata:
            metadata["output_format"] = schema_format(metadata["output_format"])
        return metadata

    def usage(self, reply: Any) -> dict[str, float]:
        usage = fields(fields(reply).get("usage"))
        read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
        lifetimes = fields(usage.get("cache_creation"))
        short, long = lifetimes.get("ephemeral_5m_input_tokens"), lifetimes.get("ephemeral_1h_input_tokens")
        prompt = total(usage.get("input_tokens"), read, written)
        metrics = {
            "prompt_tokens": prompt,
            "completion_tokens": usage.get("output_tokens"),
            "tokens": total(prompt, usage.get("output_tokens")),
            "prompt_cached_tokens": read,
            "prompt_cache_creation_tokens": written if short is None and long is None else None,
            "prompt_cache_creation_5m_tokens": short,
            "prompt_cache_creation_1h_tokens": long,
            "completion_reasoning_tokens": fields(usage.get("output_tokens_details")).get("thinking_tokens"),
        }
        for name, count in fields(usage.get("server_tool_use")).items():
            metrics[f"server_tool_use_{name}"] = count
        return numbers(metrics)

    def result(self, reply: Any) -> Fields:
        message = fields(reply)
        output = plain({name: message[name] for name in _OUTPUT if message.get(name) is not None})
        for block in output.get("content", ()):
            if block.get("parsed_output") is not None:
                output.setdefault("parsed_output", block["parsed_output"])
        metadata = {"model": message["model"]} if message.get("model") else {}
        if tier := fields(message.get("usage")).get("service_tier"):
            metadata["served_service_tier"] = metadata["usage_service_tier"] = tier
        return {"output": output, "metadata": metadata, "error": fields(message.get("error")).get("message")}

    def tools(self, reply: Any) -> list[Fields]:
        blocks = [fields(block) for block in fields(reply).get("content") or ()]
        calls = [block for block in blocks if block.get("type") in _SERVER_CALLS]
        if not calls:
            return []
        results = {block["tool_use_id"]: block for block in blocks if "tool_use_id" in block}
        return [_tool_span(call, results.get(call.get("id"), {})) for call in calls]


def tool_in_openai_form(tool: Any) -> Any:
    """Anthropic's own tools, such as web search, have no schema and stay as they are."""
    tool = tool.to_dict() if callable(getattr(tool, "to_dict", None)) else tool
    if not isinstance(tool, Mapping) or "input_schema" not in tool:
        return tool
    return function_tool(tool.get("name"), tool.get("description"), tool["input_schema"], strict=tool.get("strict"))


def _tool_span(call: Fields, result: Fields) -> Fields:
    output = plain(result.get("content"))
    for found in output if type(output) is list else ():
        if "encrypted_content" in found:
            found["encrypted_content"] = REDACTED  # It is long and unreadable, and the model's span has it.
    about = {"tool_use_id": call.get("id"), "tool_call_type": call["type"], "tool_result_type": result.get("type")}
    return {
        "name": call.get("name"),
        "input": plain(call.get("input")),
        "output": output,
        "error": fields(output).get("error_code") or ("The tool call failed" if result.get("is_error") else None),
        "metadata": {name: value for name, value in about.items() if value is not None},
    }
