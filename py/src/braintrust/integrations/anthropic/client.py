"""Which of the client's methods are traced."""

import warnings
from typing import TypeVar

from .._core.patching import is_installed
from .._core.setup import ensure_logger
from .._core.stainless import patch_classes, wrap_client
from .messages import Messages

C = TypeVar("C")
_METHODS = {name: Messages(f"anthropic.messages.{name}") for name in ("create", "parse", "stream")}
_PATHS = {"messages": _METHODS, "beta.messages": _METHODS}
_MODULES = ("resources.messages", "resources.beta.messages", "lib.bedrock._beta_messages", "lib.vertex._beta_messages")


def wrap_anthropic(client: C) -> C:
    """Trace the model calls of a sync or async client, and of its copies. It returns the same client."""
    return wrap_client(client, _PATHS)


def wrap_anthropic_client(client: C) -> C:
    warnings.warn("wrap_anthropic_client is deprecated. Use wrap_anthropic.", DeprecationWarning, stacklevel=2)
    return wrap_anthropic(client)


def patch_anthropic() -> bool:
    """Trace every client, those that exist already too. False if `anthropic` is not installed."""
    if not is_installed("anthropic"):
        return False
    patch_classes("anthropic", {f"{module}.Messages": _METHODS for module in _MODULES})
    return True


def setup_anthropic(api_key: str | None = None, project_id: str | None = None, project_name: str | None = None) -> bool:
    """Start a logger if there is need for one, and trace every client."""
    ensure_logger(api_key, project_id, project_name)
    return patch_anthropic()
