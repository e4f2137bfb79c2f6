"""Tracing for Pydantic AI, through the OpenTelemetry spans that it makes itself."""

from .agents import patch_pydantic_ai, setup_pydantic_ai

__all__ = ["patch_pydantic_ai", "setup_pydantic_ai"]
