"""Tracing for the `openai` library, with Azure and any compatible server."""

from .client import patch_openai, setup_openai, wrap_openai

__all__ = ["patch_openai", "setup_openai", "wrap_openai"]
