"""Tracing for the `anthropic` library, on Bedrock and Vertex too."""

from .client import patch_anthropic, setup_anthropic, wrap_anthropic, wrap_anthropic_client

__all__ = ["patch_anthropic", "setup_anthropic", "wrap_anthropic", "wrap_anthropic_client"]
