"""Which methods of `client.models` are traced. Chats go through them too.

With automatic function calling, one public call makes several requests and runs the user's functions between them,
and its result has only the last request's tokens. So it is the private methods, one request each, that get spans.
A version that lacks them gets one span for each public call.
"""

import contextvars
import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from braintrust.tracing import streams

from .._core.call import Call
from .._core.endpoint import Fields
from .._core.patching import Function, around, is_async, is_installed, patch, start_call, traced_call, when_imported
from .._core.setup import ensure_logger
from .._core.streams import follow
from .endpoints import EmbedContent, GenerateContent, GenerateImages

_STREAM = GenerateContent("generate_content_stream")
_ONE_STREAM = "_generate_content_stream"
_METHODS = {
    "generate_content": GenerateContent("generate_content"),
    "embed_content": EmbedContent("embed_content"),
    "generate_images": GenerateImages("generate_images"),
}


def patch_google_genai() -> bool:
    """Trace every client, those that exist already too. False if `google-genai` is not installed."""
    if not is_installed("google.genai"):
        return False
    when_imported("google.genai.models", _patch_module)
    return True


def setup_genai(api_key: str | None = None, project_id: str | None = None, project_name: str | None = None) -> bool:
    """Start a logger if there is need for one, and trace every client."""
    ensure_logger(api_key, project_id, project_name)
    return patch_google_genai()


def _patch_module(module: ModuleType) -> None:
    for models in (module.Models, module.AsyncModels):
        for name, endpoint in _METHODS.items():
            one_request = f"_{name}" if name == "generate_content" and hasattr(models, f"_{name}") else name
            patch(models, one_request, functools.partial(traced_call, endpoint=endpoint))
        as_a_whole = functools.partial(traced_call, endpoint=_STREAM, finish=follow)
        patch(models, "generate_content_stream", _traced_stream if hasattr(models, _ONE_STREAM) else as_a_whole)


def _traced_stream(method: Function) -> Function:
    """A stream's requests are made while it is read, but belong where it was created."""

    def start(models: Any, kwargs: Fields) -> tuple[Any, Call | None]:
        first = start_call(_STREAM, kwargs)
        if first is None:
            return models, None
        unused, context = [first], contextvars.copy_context()

        def begin(args: object, kwargs: Fields, span_info: object) -> Call | None:
            return unused.pop() if unused else context.run(start_call, _STREAM, kwargs)

        # A copy of `client.models` that makes this stream's requests only.
        own = copy.copy(models)
        own._generate_content_stream = around(models._generate_content_stream, begin, follow, _STREAM)
        return own, first

    def wrapper(models: Any, *args: Any, **kwargs: Any) -> Any:
        models, first = start(models, kwargs)
        with _ending_on_error(first):
            return _ending(first, method(models, *args, **kwargs))

    async def async_wrapper(models: Any, *args: Any, **kwargs: Any) -> Any:
        models, first = start(models, kwargs)
        with _ending_on_error(first):
            return _ending(first, await method(models, *args, **kwargs))

    return functools.wraps(method)(async_wrapper if is_async(method) else wrapper)


@contextmanager
def _ending_on_error(first: Call | None) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if first is not None:
            first.end(error=error)
        raise


def _ending(first: Call | None, stream: Any) -> Any:
    """The stream may fail or be dropped before its first request."""
    return stream if first is None else streams.follow(stream, lambda _: None, first.end_stream)
