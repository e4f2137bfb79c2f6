"""Turns on Pydantic AI's instrumentation, with a tracer provider of our own."""

import logging
from types import ModuleType
from typing import Any

from .._core.patching import is_installed, when_imported
from .._core.setup import ensure_logger
from .._core.tools import checked_tool_logging

_log = logging.getLogger("braintrust")


class _Instrumentation:
    def __init__(self) -> None:
        self.tool_logging = "full"
        self.settings: Any = None
        self.is_on = True

    def turn_on(self, library: ModuleType) -> None:
        from pydantic_ai.models.instrumented import InstrumentationSettings  # type: ignore[import-not-found]

        from braintrust.otel.tracer import NestingTracerProvider

        from .spans import PydanticAIProcessor

        # Pydantic AI has no public way to read this. Replacing it would cut off the program's other backend.
        existing = getattr(library.Agent, "_instrument_default", False)
        self.is_on = not existing or existing is self.settings
        if self.is_on:
            self.settings = InstrumentationSettings(
                tracer_provider=NestingTracerProvider(PydanticAIProcessor(self.tool_logging))
            )
            library.Agent.instrument_all(self.settings)
        else:
            _log.warning(
                "Pydantic AI is instrumented already, and is left as it is. To send its spans to Braintrust, add "
                "braintrust.otel.BraintrustSpanProcessor to its tracer provider."
            )


_instrumentation = _Instrumentation()


def patch_pydantic_ai() -> bool:
    """Trace every agent that has no instrumentation of its own. False if that cannot be done."""
    if not is_installed("pydantic_ai"):
        return False
    if not is_installed("opentelemetry.sdk.trace"):
        _log.warning("Pydantic AI is not traced, because that needs OpenTelemetry: pip install opentelemetry-sdk")
        return False
    when_imported("pydantic_ai", _instrumentation.turn_on)
    return _instrumentation.is_on


def setup_pydantic_ai(
    api_key: str | None = None,
    project_id: str | None = None,
    project_name: str | None = None,
    *,
    tool_logging: str | None = None,
) -> bool:
    """Start a logger if there is need for one, and trace every agent.

    `tool_logging` says how much of the tools' definitions a model call's span gets: "full", "names" or "none".
    """
    if tool_logging is not None:
        _instrumentation.tool_logging = checked_tool_logging(tool_logging)
    ensure_logger(api_key, project_id, project_name)
    return patch_pydantic_ai()
