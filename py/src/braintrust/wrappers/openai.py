"""Tracing for OpenAI."""

from braintrust.integrations.openai import patch_openai, setup_openai, wrap_openai

__all__ = ["patch_openai", "setup_openai", "wrap_openai"]
