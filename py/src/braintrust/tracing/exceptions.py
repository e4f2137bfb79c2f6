"""What a span says about the exception that ended it. Some exceptions are control flow, and no failure."""

import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any

from braintrust._rows.credentials import redact_text

_Describe = Callable[[Any], dict[str, Any] | None]


def _plain(_: BaseException) -> dict[str, Any]:
    return {}


def _flag(name: str) -> _Describe:
    return lambda _: {name: True}


def _end_of_items(error: BaseException) -> dict[str, Any] | None:
    """Anywhere but in an iterator's own method, it comes from a `next()` that found nothing."""
    names = {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}
    return {} if names & {"__next__", "__anext__"} else None


def _redirect(error: Any) -> dict[str, Any] | None:
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return {} if isinstance(status, int) and status < 400 else None


#: By top-level package and class name, so that no library is imported. Each gives metadata, or None for a failure.
_CONTROL_FLOW: dict[tuple[str, str], _Describe] = {
    ("builtins", "GeneratorExit"): _plain,
    ("builtins", "StopIteration"): _end_of_items,
    ("builtins", "StopAsyncIteration"): _end_of_items,
    ("builtins", "SystemExit"): lambda error: None if error.code else {},
    ("asyncio", "CancelledError"): _flag("cancelled"),
    ("braintrust", "Terminated"): _flag("cancelled"),
    ("trio", "Cancelled"): _flag("cancelled"),
    ("greenlet", "GreenletExit"): _flag("cancelled"),
    ("langgraph", "GraphInterrupt"): _flag("interrupted"),
    ("langgraph", "GraphBubbleUp"): _plain,
    ("pydantic_ai", "ApprovalRequired"): _flag("interrupted"),
    ("pydantic_ai", "CallDeferred"): _flag("interrupted"),
    ("llama_index", "WaitingForEvent"): _flag("interrupted"),
    ("workflows", "WaitingForEvent"): _flag("interrupted"),
    ("temporalio", "ContinueAsNewError"): _plain,
    ("celery", "Ignore"): _plain,
    ("streamlit", "ScriptControlException"): _plain,
    ("click", "Exit"): lambda error: None if error.exit_code else {},
    ("typer", "Exit"): lambda error: None if error.exit_code else {},
    ("starlette", "HTTPException"): _redirect,
    ("werkzeug", "HTTPException"): _redirect,
    ("aiohttp", "HTTPException"): _redirect,
}


def as_fields(error: BaseException) -> dict[str, Any]:
    """The traceback as `error`, or for control flow at most a note in `metadata`."""
    try:
        metadata = _control_flow(error)
        if metadata is None:
            return {"error": error_text(error, error.__traceback__)}
    except Exception:
        # An exception whose attributes raise. That must not replace it on its way up.
        frames = "".join(traceback.format_tb(error.__traceback__))
        return {"error": f"Traceback (most recent call last):\n{frames}{type(error).__name__}"}
    return {"metadata": metadata} if metadata else {}


def error_text(error: BaseException, frames: TracebackType | None) -> str:
    """The traceback. A message may quote a URL or a setting with its credential; lines of source stay as they are."""
    parts = traceback.format_exception(type(error), error, frames)
    return "".join(part if 'File "' in part[:40] else redact_text(part) for part in parts)


def _control_flow(error: Any) -> dict[str, Any] | None:
    for kind in type(error).__mro__:
        if kind.__name__ == "BaseExceptionGroup":
            # A task group wraps what its tasks raise.
            parts = [_control_flow(each) for each in error.exceptions]
            return None if None in parts else {key: value for part in parts for key, value in (part or {}).items()}
        if describe := _CONTROL_FLOW.get((str(kind.__module__).partition(".")[0], kind.__name__)):
            return describe(error)
    return None
