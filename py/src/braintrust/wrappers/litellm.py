"""Tracing for LiteLLM."""

from braintrust.integrations.litellm import patch_litellm, wrap_litellm

__all__ = ["patch_litellm", "wrap_litellm"]
