"""Tracing for Google GenAI."""

from braintrust.integrations.google_genai import setup_genai

__all__ = ["setup_genai"]
