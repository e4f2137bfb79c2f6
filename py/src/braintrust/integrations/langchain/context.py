"""The handler that every run gets without being given it."""

import functools
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from .._core.patching import is_installed, when_imported
from .._core.setup import ensure_logger

if TYPE_CHECKING:
    from .handler import BraintrustCallbackHandler


class _GlobalHandler:
    """What LangChain takes for a context variable. New threads and other tasks get the handler that was set last."""

    def __init__(self) -> None:
        self._here: ContextVar[Any] = ContextVar("braintrust_langchain_handler")
        self._elsewhere: Any = None

    def get(self) -> Any:
        return self._here.get(self._elsewhere)

    def set(self, handler: Any) -> None:
        self._here.set(handler)
        self._elsewhere = handler


_global = _GlobalHandler()


def set_global_handler(handler: "BraintrustCallbackHandler") -> None:
    """Trace every run with this handler, except those that are given one of their own."""
    _register()
    _global.set(handler)


def get_global_handler() -> "BraintrustCallbackHandler | None":
    handler: BraintrustCallbackHandler | None = _global.get()
    return handler


def clear_global_handler() -> None:
    _global.set(None)


def patch_langchain() -> bool:
    """Set a global handler if there is none, now or when LangChain is imported. False if it is not installed."""
    if not is_installed("langchain_core"):
        return False
    # Each run imports this module, to find the global handlers.
    when_imported("langchain_core.tracers.context", _ensure_handler)
    return True


def setup_langchain(api_key: str | None = None, project_id: str | None = None, project_name: str | None = None) -> bool:
    """Start a logger if there is need for one, and trace every run."""
    ensure_logger(api_key, project_id, project_name)
    if not is_installed("langchain_core"):
        return False
    _ensure_handler()
    return True


def _ensure_handler(_: object = None) -> None:
    from .handler import BraintrustCallbackHandler

    if get_global_handler() is None:
        set_global_handler(BraintrustCallbackHandler())


@functools.cache
def _register() -> None:
    from langchain_core.tracers.context import register_configure_hook  # type: ignore[import-not-found]

    from .handler import BraintrustCallbackHandler

    register_configure_hook(_global, inheritable=True, handle_class=BraintrustCallbackHandler)
