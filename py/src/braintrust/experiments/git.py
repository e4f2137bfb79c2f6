"""The state of the git checkout, as far as the organization and the caller both allow it to be recorded."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from braintrust._rows.serializable import Serializable
from braintrust._runtime.git import run_git
from braintrust._session.ancestors import find_ancestors
from braintrust._session.provenance import allowed_git_fields

_MAX_DIFF_BYTES = 64 * 1024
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
    last_commit = run_git("log", "-1", "--format=" + "%x00".join(_OF_LAST_COMMIT.values())) if allowed else None
    if not last_commit:
        return None
    info: dict[str, Any] = dict(zip(_OF_LAST_COMMIT, last_commit.split("\0"), strict=False))
    with_ancestors = with_ancestors and "commit" in allowed
    if "branch" in allowed:
        info["branch"] = run_git("symbolic-ref", "--quiet", "--short", "HEAD")
    if "tag" in allowed:
        info["tag"] = run_git("describe", "--tags", "--exact-match")
    if with_ancestors or allowed & {"dirty", "git_diff"}:
        info["dirty"] = bool(run_git("status", "--porcelain", "--untracked-files=no"))
    if "git_diff" in allowed:
        diff = run_git("diff", "--no-ext-diff", "--no-color", "HEAD", "--") if info["dirty"] else None
        info["git_diff"] = diff and diff.encode()[:_MAX_DIFF_BYTES].decode(errors="ignore")
    git = {"repo_info": {name: value for name, value in info.items() if name in allowed}, "was_asked_for": bool(own)}
    return git | find_ancestors(info["commit"], info["dirty"]) if with_ancestors else git
