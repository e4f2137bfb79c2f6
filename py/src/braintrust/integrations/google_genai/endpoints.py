"""Gemini's requests and replies."""

import base64
import inspect
from collections.abc import Mapping
from typing import Any

from .._core.endpoint import Collector, Endpoint, Fields, function_tool, numbers, total
from .._core.media import attachment
from .._core.models import append_text, fields, joined, plain

#: The options of the HTTP request and the reply's headers may hold credentials. The history repeats other spans.
_LEFT_OUT = frozenset({"http_options", "httpOptions", "sdk_http_response", "automatic_function_calling_history"})


def _logged(value: Any) -> Any:
    return _with_text_for_bytes(plain(value))


def _with_text_for_bytes(value: Any) -> Any:
    """Such as the signature of a thought, which is base64 on the wire."""
    if type(value) is dict:
        return {key: _with_text_for_bytes(item) for key, item in value.items() if key not in _LEFT_OUT}
    if type(value) is list:
        return [_with_text_for_bytes(item) for item in value]
    return base64.b64encode(value).decode() if type(value) is bytes else value


class ContentCollector(Collector):
    def __init__(self) -> None:
        self._reply: Fields = {}
        self._candidates: dict[int, Fields] = {}
        self._parts: dict[int, list[Fields]] = {}

    def add(self, chunk: Any) -> bool:
        chunk = fields(chunk)
        self._reply.update(
            {key: chunk[key] for key in ("usage_metadata", "model_version", "prompt_feedback") if chunk.get(key)}
        )
        has_content = False
        for candidate in plain(chunk.get("candidates")) or ():
            index = candidate.get("index", 0)
            parts = self._parts.setdefault(index, [])
            for part in candidate.pop("content", {}).get("parts", ()):
                has_content = has_content or part.get("text") != ""
                last = parts[-1] if parts else {}
                if "text" in part and "text" in last and bool(part.get("thought")) == bool(last.get("thought")):
                    append_text(last, "text", part.pop("text"))
                    last.update(part)
                else:
                    parts.append(part)
            self._candidates.setdefault(index, {}).update(candidate)
        return has_content

    def reply(self) -> Fields | None:
        if not self._candidates:
            return self._reply or None
        candidates = [
            {**self._candidates[index], "content": {"role": "model", "parts": joined(self._parts[index])}}
            for index in sorted(self._candidates)
        ]
        text = "".join(part.get("text", "") for part in candidates[0]["content"]["parts"] if not part.get("thought"))
        return {"candidates": candidates, **self._reply, **({"text": text} if text else {})}


class _Google(Endpoint):
    library, provider = "google-genai", "google"
    parameters = frozenset({"model"})
    content = "contents"

    def input(self, arguments: Mapping[str, Any]) -> Any:
        config = {name: value for name, value in fields(arguments.get("config")).items() if value is not None}
        # The tools are in the metadata. They may be sessions or the user's objects, which are not to be walked.
        config = _logged({name: value for name, value in config.items() if name != "tools" and name not in _LEFT_OUT})
        return {
            "model": arguments.get("model"),
            self.content: _logged(arguments.get(self.content)),
            "config": config or None,
        }


class GenerateContent(_Google):
    parameters = frozenset({"model", "config"})
    collector = ContentCollector

    def metadata(self, arguments: Mapping[str, Any]) -> Fields:
        tools = [each for tool in fields(arguments.get("config")).get("tools") or () for each in _tools(tool)]
        return {"model": arguments.get("model"), **({"tools": tools} if tools else {})}

    def usage(self, reply: Any) -> dict[str, float]:
        usage = fields(fields(reply).get("usage_metadata"))
        metrics = {
            "prompt_tokens": total(usage.get("prompt_token_count"), usage.get("tool_use_prompt_token_count")),
            "completion_tokens": total(usage.get("candidates_token_count"), usage.get("thoughts_token_count")),
            "tokens": usage.get("total_token_count"),
            "prompt_cached_tokens": usage.get("cached_content_token_count"),
            "completion_reasoning_tokens": usage.get("thoughts_token_count"),
        }
        return numbers(metrics)

    def result(self, reply: Any) -> Fields:
        model = fields(reply).get("model_version")
        return {"output": _logged(reply), "metadata": {"model": model} if model else None}


def _tools(tool: Any) -> list[Any]:
    """Functions in OpenAI's form. Of Google's own tools only the name is kept, as their settings may hold keys."""
    if callable(tool):
        return [function_tool(getattr(tool, "__name__", type(tool).__name__), tool.__doc__, _schema_of(tool))]
    if not isinstance(tool, Mapping) and not hasattr(tool, "function_declarations"):
        return [{"type": type(tool).__name__}]
    logged = []
    for name, value in fields(tool).items():
        if name in ("function_declarations", "functionDeclarations"):
            for each in plain(value) or ():
                schema = (
                    each.get("parameters_json_schema") or each.get("parametersJsonSchema") or each.get("parameters")
                )
                logged.append(function_tool(each.get("name"), each.get("description"), schema))
        elif value is not None:
            logged.append({"type": name})
    return logged


def _schema_of(function: Any) -> Any:
    from google.genai.types import FunctionDeclaration  # type: ignore[import-untyped]

    declare = FunctionDeclaration.from_callable_with_api_option
    # The versions that have the option warn without it.
    options = {"use_json_schema": True} if "use_json_schema" in inspect.signature(declare).parameters else {}
    try:
        declaration = fields(declare(callable=function, **options))
    except Exception:
        return None
    return declaration.get("parameters_json_schema") or declaration.get("parameters")


class EmbedContent(_Google):
    task = "embed"

    def usage(self, reply: Any) -> dict[str, float]:
        statistics = (fields(fields(each).get("statistics")) for each in fields(reply).get("embeddings") or ())
        count = total(*(each.get("token_count") for each in statistics))
        return numbers({"prompt_tokens": count, "tokens": count})

    def result(self, reply: Any) -> Fields:
        vectors = [fields(each).get("values") or () for each in fields(reply).get("embeddings") or ()]
        return {"output": {"embedding_length": len(vectors[0]) if vectors else None, "embeddings_count": len(vectors)}}


class GenerateImages(_Google):
    task = "draw"
    content = "prompt"

    def result(self, reply: Any) -> Fields:
        images = plain(fields(reply).get("generated_images")) or []
        for each in images:
            image = each.get("image", {})
            if "image_bytes" in image:
                each["image_url"] = {"url": attachment(image.pop("image_bytes"), image.get("mime_type") or "image/png")}
        return {"output": {"generated_images": images, "generated_images_count": len(images)}}
