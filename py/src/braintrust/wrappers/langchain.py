"""Tracing for LangChain."""

from braintrust.integrations.langchain import BraintrustCallbackHandler, set_global_handler, setup_langchain

__all__ = ["BraintrustCallbackHandler", "set_global_handler", "setup_langchain"]
