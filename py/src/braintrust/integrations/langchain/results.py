"""What a model run's span takes from its `LLMResult`."""

from typing import Any

from .._core.endpoint import Fields, numbers, total
from .._core.models import fields
from ..openai.base import OpenAIEndpoint

_DETAILS = {
    "prompt_cached_tokens": ("input_token_details", "cache_read"),
    "prompt_cache_creation_tokens": ("input_token_details", "cache_creation"),
    "prompt_cache_creation_5m_tokens": ("input_token_details", "ephemeral_5m_input_tokens"),
    "prompt_cache_creation_1h_tokens": ("input_token_details", "ephemeral_1h_input_tokens"),
    "prompt_audio_tokens": ("input_token_details", "audio"),
    "completion_audio_tokens": ("output_token_details", "audio"),
    "completion_reasoning_tokens": ("output_token_details", "reasoning"),
}


def _messages(result: Any) -> list[Fields]:
    return [fields(fields(each).get("message")) for group in result.generations for each in group]


def usage(result: Any) -> dict[str, float]:
    """Each choice of one request carries the usage of all of them, so only the first counts."""
    counts = next(filter(None, (message.get("usage_metadata") for message in _messages(result))), None)
    if counts is None:
        output = result.llm_output or {}
        return OpenAIEndpoint("").usage({"usage": output.get("token_usage") or output.get("usage")})
    prompt, completion = counts.get("input_tokens"), counts.get("output_tokens")
    metrics = {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "tokens": counts.get("total_tokens") or total(prompt, completion),
        **{metric: (counts.get(group) or {}).get(name) for metric, (group, name) in _DETAILS.items()},
    }
    if metrics["prompt_cache_creation_5m_tokens"] or metrics["prompt_cache_creation_1h_tokens"]:
        del metrics["prompt_cache_creation_tokens"]
    return numbers(metrics)


def model_and_provider(result: Any) -> Fields:
    sources = [*(message.get("response_metadata") or {} for message in _messages(result)), result.llm_output or {}]
    found = {}
    for source in reversed(sources):
        if model := source.get("model_name") or source.get("model"):
            found["model"] = model
        if provider := source.get("model_provider"):
            found["provider"] = provider
        if tier := source.get("service_tier"):
            found["served_service_tier"] = tier
    return found
