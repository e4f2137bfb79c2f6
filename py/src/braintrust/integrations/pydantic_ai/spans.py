"""Adds to Pydantic AI's spans what the service's documented mapping would not find in them."""

import json
from typing import Any

from braintrust.otel.open_spans import set_tokens_aside
from braintrust.otel.processor import BraintrustSpanProcessor
from braintrust.tracing.faults import report

from .._core.endpoint import function_tool
from .._core.tools import logged_tools

Attributes = dict[str, Any]
#: Attributes that are copied under the name of a row's field. Older releases use the first of two names.
_COPIED = {
    "gen_ai.system": "metadata.provider",
    "gen_ai.provider.name": "metadata.provider",
    "gen_ai.response.model": "metadata.model",
    "gen_ai.response.time_to_first_chunk": "metrics.time_to_first_token",
    "gen_ai.usage.details.cache_read_tokens": "metrics.prompt_cached_tokens",
    "gen_ai.usage.cache_read.input_tokens": "metrics.prompt_cached_tokens",
    "gen_ai.usage.details.cache_write_tokens": "metrics.prompt_cache_creation_tokens",
    "gen_ai.usage.cache_creation.input_tokens": "metrics.prompt_cache_creation_tokens",
    "gen_ai.usage.details.reasoning_tokens": "metrics.completion_reasoning_tokens",
    "gen_ai.usage.reasoning.output_tokens": "metrics.completion_reasoning_tokens",
}
_MOVED = {
    "tool_arguments": "input",
    "gen_ai.tool.call.arguments": "input",
    "tool_response": "output",
    "gen_ai.tool.call.result": "output",
    "final_result": "output",
}


class PydanticAIProcessor(BraintrustSpanProcessor):
    def __init__(self, tool_logging: str) -> None:
        # A filter for AI spans, if the environment sets one, would cut the runs into pieces.
        super().__init__(custom_filter=lambda span: True)
        self._tool_logging = tool_logging

    def extend(self, attributes: Attributes) -> None:
        try:
            if "agent_name" in attributes:
                _describe_run(attributes)
            elif "gen_ai.input.messages" in attributes:
                _add_instructions(attributes)
            for name in _MOVED.keys() & attributes.keys():
                value = attributes.pop(name)
                attributes[f"braintrust.{_MOVED[name]}_json"] = value if _is_structured(value) else json.dumps(value)
            attributes.update(
                {f"braintrust.{to}": attributes[name] for name, to in _COPIED.items() if name in attributes}
            )
            self._describe_tools(attributes)
        except Exception as error:
            report("read a span of Pydantic AI", error)

    def _describe_tools(self, attributes: Attributes) -> None:
        definitions = json.loads(attributes.pop("gen_ai.tool.definitions", "[]"))
        tools = [function_tool(*map(tool.get, ("name", "description", "parameters"))) for tool in definitions]
        if logged := logged_tools(tools, self._tool_logging):
            attributes["braintrust.metadata"] = json.dumps({"tools": logged})
        if self._tool_logging != "full":
            attributes.pop("model_request_parameters", None)


def _describe_run(attributes: Attributes) -> None:
    attributes["braintrust.span_attributes.type"] = "task"
    set_tokens_aside(attributes)  # Older releases repeat the model calls' tokens here.
    messages = json.loads(attributes.get("pydantic_ai.all_messages", "[]"))
    new = messages[attributes.get("pydantic_ai.new_message_index", 0) :]
    parts = next((message["parts"] for message in new if message["role"] == "user"), None)
    if parts:
        prompt = parts[0].get("content") if len(parts) == 1 and parts[0]["type"] == "text" else parts
        attributes["braintrust.input_json"] = json.dumps({"user_prompt": prompt})


def _add_instructions(attributes: Attributes) -> None:
    """They are part of what the model was told, so they go first in its input."""
    if parts := attributes.pop("gen_ai.system_instructions", None):
        system = {"role": "system", "parts": json.loads(parts)}
        attributes["gen_ai.input.messages"] = json.dumps([system, *json.loads(attributes["gen_ai.input.messages"])])


def _is_structured(value: object) -> bool:
    """Pydantic AI writes text as it is and other values as JSON, so only objects and arrays can be told from text."""
    try:
        return isinstance(value, str) and isinstance(json.loads(value), dict | list)
    except ValueError:
        return False
