"""How a program reports what it saw: one JSON object, in the file that its first argument names."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

_seen = {}


def _plain(value):
    return dict(value) if isinstance(value, Mapping) else f"<{type(value).__name__}>"


def see(name, value):
    assert name not in _seen
    _seen[name] = json.loads(json.dumps(value, default=_plain))
    Path(sys.argv[1]).write_text(json.dumps(_seen), encoding="utf-8")


def outcome(name, call):
    """The call's result, or the nearest built-in class of what it raises."""
    try:
        result = call()
    except BaseException as error:
        result = "raises " + next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")
    see(name, result)
