"""Turns a stored prompt and its variables into the arguments of a model call."""

import json
import logging
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

from . import mustache

# Settings of the Braintrust proxy, which model providers refuse.
_NOT_FOR_THE_MODEL = ("use_cache",)
# Inside a message, the keys that hold a template or lead to one.
_TEMPLATED = frozenset(
    {"content", "text", "image_url", "url", "file", "file_data", "file_id", "filename"}
    | {"tool_calls", "tool_call_id", "function", "function_call", "id", "name", "arguments"}
)


def model_arguments(
    data: Mapping[str, Any], defaults: Mapping[str, Any], variables: Mapping[str, Any], label: str
) -> dict[str, Any]:
    """The result shares nothing with `data` or `defaults`, so callers may change it. `label` is for errors."""
    renderer = _Renderer(data.get("template_format"), variables, label)
    options = data.get("options") or {}
    params = {name: value for name, value in (options.get("params") or {}).items() if name not in _NOT_FOR_THE_MODEL}
    arguments: dict[str, Any] = _copy({**defaults, **params})
    if options.get("model"):
        arguments["model"] = options["model"]
    if not arguments.get("model"):
        raise ValueError(f"{label} names no model. Set one on the prompt, or pass defaults={{'model': ...}}.")
    response_format = arguments.get("response_format")
    if isinstance(response_format, dict) and response_format.get("type") == "json_schema":
        holder = response_format.get("json_schema") or {}
        if schema := holder.get("schema"):
            holder["schema"] = renderer.parsed(schema, "response format")

    block = data.get("prompt") or {}
    if block.get("type") == "chat":
        arguments["messages"] = [renderer.message(message) for message in block.get("messages") or ()]
        tools = block.get("tools")
        if tools and not (isinstance(tools, str) and tools.isspace()):
            arguments["tools"] = renderer.parsed(tools, "tools")
    elif block.get("type") == "completion":
        arguments["prompt"] = renderer.text(block.get("content") or "")
    else:
        raise ValueError(f"{label} has no chat or completion template")
    return arguments


class _Renderer:
    def __init__(self, template_format: str | None, variables: Mapping[str, Any], label: str) -> None:
        if template_format not in (None, "mustache", "none"):
            raise ValueError(
                f"{label} uses the template format {template_format!r}, and only 'mustache' and 'none' can be "
                "rendered here. Change its format, or run it on the server with invoke()."
            )
        self._is_literal = template_format == "none"
        self._mustache = mustache.Renderer(variables, bool(variables.get("strict")), partial(_warn_once, label))
        self._label = label

    def text(self, template: str, as_json: bool = False) -> str:
        return template if self._is_literal else self._mustache.render(template, as_json)

    def message(self, message: Mapping[str, Any]) -> dict[str, Any]:
        """A stored null means "not set", and providers refuse it everywhere but in `content`."""
        return {key: self._field(key, value) for key, value in message.items() if value is not None or key == "content"}

    def _field(self, key: str, value: Any) -> Any:
        if key not in _TEMPLATED:
            return _copy(value)
        if isinstance(value, str):
            return self.text(value, key == "arguments")
        if isinstance(value, dict):
            return self.message(value)
        if isinstance(value, list):
            return [self._field(key, item) for item in value]
        return value

    def parsed(self, template: Any, what: str) -> Any:
        """Render JSON text and parse it, or render the strings of a value that is already parsed."""
        if not isinstance(template, str):
            return self._strings(template)
        try:
            return json.loads(self.text(template, as_json=True))
        except json.JSONDecodeError as error:
            raise ValueError(f"{self._label} has no valid JSON for its {what} once rendered: {error}") from error

    def _strings(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self._strings(key): self._strings(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._strings(item) for item in value]
        return value


@lru_cache(maxsize=4096)
def _warn_once(label: str, name: str) -> None:
    logging.getLogger("braintrust").warning(
        "%s uses the variable %r, which was not given and is left blank. strict=True makes this an error.", label, name
    )


def _copy(value: Any) -> Any:
    """Copies containers only: defaults may hold objects, such as a client's timeout, that must stay themselves."""
    if type(value) is dict:
        return {key: _copy(item) for key, item in value.items()}
    if type(value) is list:
        return [_copy(item) for item in value]
    return value
