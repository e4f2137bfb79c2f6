"""Recognising the code that a run was made with, so that `--resume` does not pass other code on its results."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from braintrust._runtime.git import run_git


def code_version(folder: Path, outputs: Sequence[Path]) -> str | None:
    """A digest of the commit, the tracked files that differ from it and the untracked Python files. None outside git.

    Other untracked files are left out, since runs write caches and logs. So are the command's own `outputs`.
    """
    root = run_git("rev-parse", "--show-toplevel", folder=str(folder))
    # With `--branch`, a clean checkout prints a line too, which tells it from a failure.
    status = root and run_git("status", "--porcelain", "-z", "--branch", "--no-renames", "-uall", folder=root)
    if not root or not status:
        return None
    digest = hashlib.blake2b((run_git("rev-parse", "HEAD", folder=root) or "").encode(), digest_size=12)
    entries = filter(None, status.split("\0")[1:])
    for name in sorted({entry[3:] for entry in entries if entry[0] != "?" or entry.endswith(".py")}):
        path = Path(root, name)
        if not any(map(path.is_relative_to, outputs)):
            digest.update(ascii((name, _content(path, outputs))).encode())
    return digest.hexdigest()


def _content(path: Path, outputs: Sequence[Path]) -> str | None:
    """None for a file that was deleted or cannot be read."""
    with suppress(OSError):
        if (path / ".git").exists():
            return code_version(path, outputs)  # A submodule.
        return hashlib.blake2b(path.read_bytes()).hexdigest()
    return None
