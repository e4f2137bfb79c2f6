"""Which of LiteLLM's functions are traced."""

import functools
from typing import Any, TypeVar

from .._core import stainless
from .._core.call import Call
from .._core.patching import is_installed, patch, traced_call, when_imported
from .._core.setup import ensure_logger
from .._core.streams import follow_in_place
from .endpoints import ENDPOINTS

M = TypeVar("M")


def wrap_litellm(litellm: M) -> M:
    """Trace the module's functions, and return it. A function that was imported from it earlier stays untraced."""
    for name, endpoint in ENDPOINTS.items():
        for each in (name, f"a{name}"):
            patch(litellm, each, functools.partial(traced_call, endpoint=endpoint, finish=_finish))
    return litellm


def patch_litellm() -> bool:
    """Trace LiteLLM, now or when it is imported. False if it is not installed."""
    if not is_installed("litellm"):
        return False
    when_imported("litellm", wrap_litellm)
    return True


def setup_litellm(api_key: str | None = None, project_id: str | None = None, project_name: str | None = None) -> bool:
    """Start a logger if there is need for one, and trace LiteLLM."""
    ensure_logger(api_key, project_id, project_name)
    return patch_litellm()


def _finish(call: Call, result: Any) -> Any:
    kind = type(result)
    if (hasattr(kind, "__next__") or hasattr(kind, "__anext__")) and not hasattr(kind, "__stream__"):
        return follow_in_place(call, result)
    # For speech and transcription it gives OpenAI's own objects.
    return stainless.finish(call, result)
