"""The official import path of the OpenAI wrapper."""

from .integrations.openai.client import NamedWrapper, patch_openai, wrap_openai

__all__ = ["NamedWrapper", "patch_openai", "wrap_openai"]
