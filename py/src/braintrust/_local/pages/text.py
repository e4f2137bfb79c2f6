"""Numbers, times and logged values as plain text."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

_INDENTED = json.JSONEncoder(ensure_ascii=False, indent=2)
_ONE_LINE = json.JSONEncoder(ensure_ascii=False)


def clipped(value: Any, limit: int, *, indent: bool = False) -> str:
    """A string as it is, and anything else as JSON. The work done depends on `limit`, not on the value's size."""
    if not isinstance(value, str):
        pieces, size = [], 0
        try:
            for piece in (_INDENTED if indent else _ONE_LINE).iterencode(value):
                pieces.append(piece)
                size += len(piece)
                if size > limit:
                    break
        except RecursionError:
            pieces.append("…")
        value = "".join(pieces)
    return str(value) if len(value) <= limit else f"{value[:limit]}…"


def label(value: Any) -> str:
    return "" if value is None else clipped(value, 200)


def error_line(error: Any) -> str:
    """The line that says what happened: in a Python traceback, the first after the last frame."""
    if isinstance(error, str) and '\n  File "' in error:
        lines = error.rpartition('\n  File "')[2].splitlines()[1:]
        error = next((line for line in lines if line[:1].strip()), error)
    return clipped(error, 300)


def seconds(value: float) -> str:
    if abs(value) < 1:
        return f"{value * 1000:.{0 if abs(value) >= 0.01 else 1}f} ms"
    return f"{value:.2f} s" if value < 120 else f"{value / 60:,.1f} min"


def number(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 1000 else f"{value:.3g}"


def percent(score: float) -> str:
    return f"{round(score * 100, 1):g}%"


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def local_time(timestamp: Any) -> str:
    with suppress(ValueError, OverflowError, OSError):
        return f"{datetime.fromisoformat(str(timestamp).replace('Z', '+00:00')).astimezone():%Y-%m-%d %H:%M:%S}"
    return label(timestamp)
