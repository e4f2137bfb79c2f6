"""The first step of every `setup_*` function."""

from braintrust.tracing.context import current_logger, current_span
from braintrust.tracing.logger import init_logger
from braintrust.tracing.span import NOOP_SPAN


def ensure_logger(api_key: str | None, project_id: str | None, project_name: str | None) -> None:
    """Start a logger, unless a span is current, or there is a logger and the caller asked for no other."""
    if current_span() is NOOP_SPAN and (api_key or project_id or project_name or current_logger() is None):
        init_logger(project=project_name, project_id=project_id, api_key=api_key)
