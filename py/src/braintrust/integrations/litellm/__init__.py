"""Tracing for LiteLLM."""

from .module import patch_litellm, setup_litellm, wrap_litellm

__all__ = ["patch_litellm", "setup_litellm", "wrap_litellm"]
