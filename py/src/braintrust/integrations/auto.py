"""`auto_instrument`, and the table of the libraries that it knows."""

import logging
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from braintrust.tracing.faults import report

from ._core.patching import is_installed

#: For each flag, the function under `braintrust.integrations` that traces the library and says whether it is there.
_TRACED = {
    "openai": "openai.patch_openai",
    "anthropic": "anthropic.patch_anthropic",
    "litellm": "litellm.patch_litellm",
    "google_genai": "google_genai.patch_google_genai",
    "langchain": "langchain.patch_langchain",
    "pydantic_ai": "pydantic_ai.patch_pydantic_ai",
}
#: The official SDK's other flags, each with the module that shows that its library is installed.
_NOT_TRACED = {
    "ai_sdk": "ai",
    "google_discoveryengine": "google.cloud.discoveryengine",
    "instructor": "instructor",
    "openrouter": "openrouter",
    "mistral": "mistralai",
    "huggingface_hub": "huggingface_hub",
    "transformers": "transformers",
    "agno": "agno",
    "agentscope": "agentscope",
    "claude_agent_sdk": "claude_agent_sdk",
    "cursor_sdk": "cursor_sdk",
    "antigravity": "google.antigravity",
    "dspy": "dspy",
    "adk": "google.adk",
    "llamaindex": "llama_index",
    "openai_agents": "agents",
    "cohere": "cohere",
    "autogen": "autogen_agentchat",
    "bedrock": "botocore",
    "crewai": "crewai",
    "strands": "strands",
    "temporal": "temporalio",
    "livekit_agents": "livekit.agents",
    "pipecat": "pipecat",
    "typesafe": "typesafe_sdk",
    "mcp_client": "mcp",
    "mcp_server": "mcp",
}
_RESULT_KEYS = {"bedrock": "bedrock_runtime", "mcp_client": "mcp", "mcp_server": "mcp"}
_announced: set[str] = set()


def auto_instrument(
    *,
    openai: bool = True,
    anthropic: bool = True,
    litellm: bool = True,
    ai_sdk: bool = True,
    pydantic_ai: bool = True,
    google_genai: bool = True,
    google_discoveryengine: bool = True,
    instructor: bool = True,
    openrouter: bool = True,
    mistral: bool = True,
    huggingface_hub: bool = True,
    transformers: bool = True,
    agno: bool = True,
    agentscope: bool = True,
    claude_agent_sdk: bool = True,
    cursor_sdk: bool = True,
    antigravity: bool = True,
    dspy: bool = True,
    adk: bool = True,
    langchain: bool = True,
    llamaindex: bool = True,
    openai_agents: bool = True,
    cohere: bool = True,
    autogen: bool = True,
    bedrock: bool = True,
    crewai: bool = True,
    strands: bool = True,
    temporal: bool = True,
    livekit_agents: bool = True,
    pipecat: bool = True,
    typesafe: bool = True,
    mcp_client: bool = True,
    mcp_server: bool = True,
    span_customizers: Sequence[Any] | None = None,
) -> dict[str, bool]:
    """Trace the model libraries that are installed, without importing them. `openai=False` and the like leave one out.

    Returns whether each library that was not left out is traced, and warns about those that are installed but are not.
    """
    wanted = dict(locals())
    if span_customizers:
        # Going on without them could log what they were meant to remove.
        raise ValueError("span_customizers are not supported. To change what is logged, use set_masking_function.")
    flags = [flag for flag in {**_TRACED, **_NOT_TRACED} if wanted[flag]]
    results = {_RESULT_KEYS.get(flag, flag): flag in _TRACED and _trace(flag) for flag in flags}
    untraced = [
        flag for flag in flags if flag in _NOT_TRACED and flag not in _announced and is_installed(_NOT_TRACED[flag])
    ]
    if untraced:
        _announced.update(untraced)
        logging.getLogger("braintrust").warning(
            "auto_instrument does not trace these installed libraries: %s. Calls that they make through %s are "
            "traced, and their own OpenTelemetry spans can be sent with braintrust.otel. Pass %s to silence this.",
            ", ".join(untraced),
            ", ".join(flag for flag, is_traced in results.items() if is_traced) or "a wrapped client",
            ", ".join(f"{flag}=False" for flag in untraced),
        )
    return results


def _trace(flag: str) -> bool:
    module, _, function = _TRACED[flag].rpartition(".")
    try:
        return bool(getattr(import_module(f".{module}", __package__), function)())
    except Exception as error:
        report(f"trace {flag}", error)
        return False
