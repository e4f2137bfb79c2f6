"""The commits among which the service looks for an experiment's baseline.

They are the base branch's history from where the work left it. A branch's own commits would compare it with itself.
"""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from braintrust._runtime.git import run_git

_MAX_ANCESTORS = 1000
_REMOTE_SECONDS = 3
_ORIGIN = "refs/remotes/origin/"
_USUAL_BASES = [_ORIGIN + name for name in ("main", "master", "develop")]


def find_ancestors(commit: str, is_dirty: bool) -> dict[str, Any]:
    """Without the network: `ancestor_commits`, or `ask_remote` if only the remote can name the base branch."""
    start = commit if is_dirty else f"{commit}^"
    listing = run_git("for-each-ref", "--format=%(refname) %(symref)", *_USUAL_BASES, f"{_ORIGIN}HEAD") or ""
    targets = dict(line.partition(" ")[::2] for line in listing.split("\n"))
    usual = [ref for ref in _USUAL_BASES if ref in targets]
    if base := usual[0] if len(usual) == 1 else targets.get(f"{_ORIGIN}HEAD"):
        return {"ancestor_commits": _history(start, base, None)}
    if usual or run_git("for-each-ref", "--count=1", _ORIGIN):
        return {"ask_remote": {"folder": os.getcwd(), "start": start}}
    return {"ancestor_commits": []}


def ancestor_commits(found: Mapping[str, Any]) -> list[str] | None:
    """Finishes what `find_ancestors` began. It may wait for the remote, so it is left until registration."""
    if question := found.get("ask_remote"):
        base = _remote_default(question["folder"])
        return _history(question["start"], base, question["folder"]) if base else []
    return found.get("ancestor_commits")


def _history(start: str, base: str, folder: str | None) -> list[str]:
    fork = run_git("merge-base", "--", start, base, folder=folder)
    commits = fork and run_git("rev-list", "--first-parent", f"--max-count={_MAX_ANCESTORS}", fork, "--", folder=folder)
    return (commits or "").split()


@lru_cache(maxsize=16)
def _remote_default(folder: str) -> str | None:
    answer = run_git("ls-remote", "--symref", "origin", "HEAD", folder=folder, timeout=_REMOTE_SECONDS)
    named = re.match(r"ref: refs/heads/(\S+)", answer or "")
    return _ORIGIN + named[1] if named else None
