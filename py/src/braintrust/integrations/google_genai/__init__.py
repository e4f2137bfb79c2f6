"""Tracing for the `google-genai` library."""

from .models import patch_google_genai, setup_genai

__all__ = ["patch_google_genai", "setup_genai"]
