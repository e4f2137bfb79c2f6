"""How much of a model's tool definitions a framework's span gets."""

from collections.abc import Mapping
from typing import Any

_CHOICES = ("full", "names", "none")


def checked_tool_logging(tool_logging: str) -> str:
    if tool_logging not in _CHOICES:
        raise ValueError(f"tool_logging must be one of {', '.join(_CHOICES)}, got {tool_logging!r}")
    return tool_logging


def logged_tools(tools: list[Any], tool_logging: str) -> list[Any] | None:
    """`tools` are in OpenAI's form."""
    if tool_logging != "names":
        return tools if tool_logging == "full" else None
    return [tool.get("function", tool).get("name") or tool.get("type") for tool in tools if isinstance(tool, Mapping)]
