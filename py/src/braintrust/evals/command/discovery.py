"""Finding eval files, and selecting cases."""

import ast
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from braintrust.evals.cases import EvalCase

_SKIPPED_FOLDERS = {"site-packages", ".git"}


def eval_files(path: str) -> Iterator[str]:
    """The path itself, or the `eval_*.py` below it. A folder that cannot be read raises."""
    if not os.path.isdir(path):
        yield path
        return
    for folder, folders, files in os.walk(path, onerror=_raise):
        folders[:] = sorted(set(folders) - _SKIPPED_FOLDERS)
        yield from (os.path.normpath(Path(folder, name)) for name in sorted(files) if fnmatchcase(name, "eval_*.py"))


def _raise(error: OSError) -> None:
    raise error


def line_of_eval_call(file: str) -> int | None:
    for node in ast.walk(ast.parse(Path(file).read_bytes())):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in ("Eval", "EvalAsync"):
            return node.lineno
    return None


def matches(filters: Sequence[tuple[str, re.Pattern[str]]], case: EvalCase) -> bool:
    """Whether each pattern matches the start of the value at its dotted path. Other values than text are JSON."""
    for path, pattern in filters:
        value: object = case
        for key in path.split("."):
            value = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
        if value is None:
            return False
        if not pattern.match(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)):
            return False
    return True
