"""The state of the git checkout, as far as the organization and the caller both allow it to be recorded."""

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from braintrust._rows.serializable import Serializable
from braintrust._runtime.programs import find_program
from braintrust._session.provenance import allowed_git_fields

_MAX_DIFF_BYTES = 64 * 1024
_MAX_ANCESTORS = 1000
_BASE_BRANCHES = ("main", "master", "develop")
_OF_LAST_COMMIT = {
    "commit": "%H",
    "author_name": "%an",
    "author_email": "%ae",
    "commit_time": "%cI",
    "commit_message": "%B",
}


@dataclass
class RepoInfo(Serializable):
    commit: str | None = None
    branch: str | None = None
    tag: str | None = None
    dirty: bool | None = None
    author_name: str | None = None
    author_email: str | None = None
    commit_message: str | None = None
    commit_time: str | None = None
    git_diff: str | None = None


_FIELDS = frozenset(field.name for field in dataclasses.fields(RepoInfo))


@dataclass
class GitMetadataSettings(Serializable):
    """`fields` names fields of `RepoInfo`, and counts when `collect` is `some`."""

    collect: Literal["all", "some", "none"] = "all"
    fields: list[str] | None = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.collect not in ("all", "some", "none"):
            raise ValueError(f"collect must be 'all', 'some' or 'none', got {self.collect!r}")


def collect_git(
    own: Mapping[str, Any] | None, policy: Mapping[str, Any] | None, with_ancestors: bool
) -> dict[str, Any] | None:
    """The checkout as it is now, for `provenance.git_fields`, which applies a policy that is not known yet."""
    allowed = set(_FIELDS)
    for settings in filter(None, (own, policy)):
        allowed = allowed_git_fields(settings, allowed)
    last_commit = _git("log", "-1", "--format=" + "%x00".join(_OF_LAST_COMMIT.values())) if allowed else None
    if not last_commit:
        return None
    info: dict[str, Any] = dict(zip(_OF_LAST_COMMIT, last_commit.split("\0"), strict=False))
    if "branch" in allowed:
        info["branch"] = _git("symbolic-ref", "--quiet", "--short", "HEAD")
    if "tag" in allowed:
        info["tag"] = _git("describe", "--tags", "--exact-match")
    if allowed & {"dirty", "git_diff"}:
        diff = _git("diff", "--no-ext-diff", "--no-color", "HEAD", "--")
        info["dirty"] = bool(diff)
        info["git_diff"] = diff and diff.encode()[:_MAX_DIFF_BYTES].decode(errors="ignore")
    git = {"repo_info": {name: value for name, value in info.items() if name in allowed}, "was_asked_for": bool(own)}
    # The service picks the baseline from the ancestors.
    return {**git, "ancestor_commits": _ancestors()} if with_ancestors and "commit" in allowed else git


def _ancestors() -> list[str]:
    """The base branch's history from where this work left it. A branch's own commits would compare it with itself."""
    base_branch = _base_branch()
    is_dirty = base_branch and _git("status", "--porcelain", "--untracked-files=no")
    start = base_branch and _git("merge-base", "HEAD" if is_dirty else "HEAD^", base_branch)
    commits = start and _git("rev-list", "--first-parent", f"--max-count={_MAX_ANCESTORS}", start, "--")
    return (commits or "").split()


def _base_branch() -> str | None:
    usual = [f"refs/remotes/origin/{name}" for name in _BASE_BRANCHES]
    found = [ref for ref in (_git("for-each-ref", "--format=%(refname)", *usual) or "").split() if ref in usual]
    if len(found) == 1:
        return found[0]
    # Only a clone knows the remote's default without asking.
    if default := _git("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"):
        return default
    if not _git("for-each-ref", "--count=1", "refs/remotes/origin"):
        return None
    named = re.match(r"ref: refs/heads/(\S+)", _git("ls-remote", "--symref", "origin", "HEAD") or "")
    return f"refs/remotes/origin/{named[1]}" if named else None


def _git(*arguments: str) -> str | None:
    """None outside a checkout, or without git."""
    import subprocess

    git = find_program("git")
    if git is None:
        return None
    try:
        done = subprocess.run(
            [git, "--no-optional-locks", "-c", "log.showSignature=false", *arguments],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=10,
            check=True,
            # Neither git nor ssh may ask for a password: ssh would on the session's terminal.
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"},
            start_new_session=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip() or None
