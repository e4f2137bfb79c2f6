"""LiteLLM answers in OpenAI's shapes, whichever provider it calls."""

import sys
from collections.abc import Mapping
from typing import Any

from .._core.endpoint import Fields, numbers
from .._core.models import fields, plain
from ..openai import chat, media, responses, simple
from ..openai.base import OpenAIEndpoint


class _LiteLLM(OpenAIEndpoint):
    library = provider = "litellm"
    is_framework = True

    def __init__(self, name: str, *positional: str) -> None:
        super().__init__(name)
        self.positional = positional
        self.parameters = self.parameters | {"custom_llm_provider", "thinking"}

    def metadata(self, arguments: Mapping[str, Any]) -> Fields:
        metadata = super().metadata(arguments)
        if provider := metadata.pop("custom_llm_provider", None) or _provider_of(metadata.get("model")):
            metadata["provider"] = provider
        return metadata

    def usage(self, reply: Any) -> dict[str, float]:
        usage = fields(fields(reply).get("usage"))
        counts = {
            "prompt_cached_tokens": usage.get("cache_read_input_tokens"),
            "prompt_cache_creation_tokens": usage.get("cache_creation_input_tokens"),
            "cached": 1 if _hidden(reply).get("cache_hit") else None,
        }
        return {**numbers(counts), **super().usage(reply)}

    def result(self, reply: Any) -> Fields:
        row = super().result(reply)
        if provider := _hidden(reply).get("custom_llm_provider"):
            row["metadata"] = {**(row.get("metadata") or {}), "provider": provider}
        return row


def _provider_of(model: Any) -> str | None:
    """A first answer, until the reply names it. `get_llm_provider` may print, and for some providers it logs in."""
    litellm = sys.modules.get("litellm")
    prefix, slash, _ = str(model).partition("/")
    if slash and prefix in getattr(litellm, "provider_list", ()):
        return prefix
    provider: str | None = getattr(litellm, "model_cost", {}).get(model, {}).get("litellm_provider")
    return provider


def _hidden(reply: Any) -> Fields:
    found = reply.get("_hidden_params") if type(reply) is dict else getattr(reply, "_hidden_params", None)
    return fields(found)


class _ChatCollector(chat.ChatCollector):
    _last: Any = None

    def hear(self, chunk: Any) -> None:
        self._last = chunk
        super().hear(chunk)

    def reply(self) -> Fields:
        reply, hidden = super().reply(), _hidden(self._last)
        # That is where the usage is when the caller did not ask for it. It is all zeros if there was none.
        if "usage" not in reply and fields(hidden.get("usage")).get("total_tokens"):
            reply["usage"] = hidden["usage"]
        return {**reply, "_hidden_params": hidden}


class Chat(_LiteLLM, chat.Chat):
    collector = _ChatCollector


class TextCompletion(_LiteLLM, chat.TextCompletion):
    collector = _ChatCollector


class Responses(_LiteLLM, responses.Responses):
    pass


class Embedding(_LiteLLM, simple.Embedding):
    pass


class Moderation(_LiteLLM, simple.Moderation):
    pass


class Speech(_LiteLLM, media.Speech):
    pass


class Transcription(_LiteLLM, media.Transcription):
    pass


class Images(_LiteLLM, media.Images):
    pass


class _Rerank(OpenAIEndpoint):
    parameters = frozenset({"model", "top_n", "rank_fields", "return_documents", "max_chunks_per_doc"})
    task = "rerank"

    def input(self, arguments: Mapping[str, Any]) -> Any:
        return {"query": arguments.get("query"), "documents": arguments.get("documents")}

    def usage(self, reply: Any) -> dict[str, float]:
        meta = fields(fields(reply).get("meta"))
        billed = fields(meta.get("billed_units"))
        usage = super().usage({"usage": {**billed, **fields(meta.get("tokens"))}})
        return {**usage, **numbers({"search_units": billed.get("search_units")})}

    def result(self, reply: Any) -> Fields:
        return {"output": plain(fields(reply).get("results"))}


class Rerank(_LiteLLM, _Rerank):
    pass


#: By the name of the function.
ENDPOINTS = {
    "completion": Chat("Completion", "model", "messages"),
    "text_completion": TextCompletion("Completion", "prompt", "model"),
    "responses": Responses("Response", "input", "model"),
    "embedding": Embedding("Embedding", "model", "input"),
    "moderation": Moderation("Moderation", "input", "model"),
    "speech": Speech("Speech", "model", "input", "voice"),
    "transcription": Transcription("Transcription", "model", "file"),
    "image_generation": Images("Image Generation", "prompt", "model"),
    "rerank": Rerank("Rerank", "model", "query", "documents"),
}
