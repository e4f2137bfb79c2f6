"""What all of OpenAI's endpoints share."""

from typing import Any

from .._core.endpoint import Endpoint, Fields, total
from .._core.models import fields

_COUNTS = {
    "prompt_tokens": "prompt_tokens",
    "input_tokens": "prompt_tokens",
    "completion_tokens": "completion_tokens",
    "output_tokens": "completion_tokens",
    "total_tokens": "tokens",
}
_DETAILS = {f"{name}_details": metric.removesuffix("tokens") for name, metric in _COUNTS.items()}
_DETAILS["input_token_details"] = "prompt_"
_COUNTS["cost"] = "cost"  # OpenRouter and LiteLLM report it.
_RENAMED = {"cache_write_tokens": "cache_creation_tokens"}


class OpenAIEndpoint(Endpoint):
    library = provider = "openai"

    def usage(self, reply: Any) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for name, value in fields(fields(reply).get("usage")).items():
            if type(value) is int or type(value) is float:
                if name in _COUNTS:
                    metrics[_COUNTS[name]] = value
            elif value is not None and name in _DETAILS:
                prefix = _DETAILS[name]
                for detail, count in fields(value).items():
                    if type(count) is int or type(count) is float:
                        metrics[prefix + _RENAMED.get(detail, detail)] = count
        if "tokens" not in metrics and (both := total(metrics.get("prompt_tokens"), metrics.get("completion_tokens"))):
            metrics["tokens"] = both
        return metrics


def outcome(reply: Fields, output: Any) -> Fields:
    """The output, with the model and tier that served the request, and the error of a reply that has status 200."""
    metadata = {}
    if model := reply.get("model"):
        metadata["model"] = model
    if tier := reply.get("service_tier"):
        metadata["served_service_tier"] = tier
    row = {"output": output, "metadata": metadata or None}
    if error := reply.get("error"):
        row["error"] = str(fields(error).get("message") or error)
    return row
