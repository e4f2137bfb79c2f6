"""Tracing for Pydantic AI."""

from braintrust.integrations.pydantic_ai import setup_pydantic_ai

__all__ = ["setup_pydantic_ai"]
