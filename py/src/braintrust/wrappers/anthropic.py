"""Tracing for Anthropic."""

from braintrust.integrations.anthropic import patch_anthropic, wrap_anthropic, wrap_anthropic_client

__all__ = ["patch_anthropic", "wrap_anthropic", "wrap_anthropic_client"]
