"""Tracing for LangChain and LangGraph."""

from typing import TYPE_CHECKING

from .context import clear_global_handler, get_global_handler, patch_langchain, set_global_handler, setup_langchain

__all__ = [
    "BraintrustCallbackHandler",
    "clear_global_handler",
    "get_global_handler",
    "patch_langchain",
    "set_global_handler",
    "setup_langchain",
]

if TYPE_CHECKING:
    from .handler import BraintrustCallbackHandler
else:

    def __getattr__(name: str) -> object:
        """The handler's base class is LangChain's, which may be slow to import or absent."""
        if name != "BraintrustCallbackHandler":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .handler import BraintrustCallbackHandler

        return BraintrustCallbackHandler
