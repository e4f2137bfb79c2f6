"""The state of the git checkout, as far as the organization and the caller both allow it to be recorded."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from braintrust._rows.serializable import Serializable

_MAX_DIFF_BYTES = 64 * 1024
_MAX_ANCESTORS = 1000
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


def git_fields(*settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """The fields for an experiment's registration that all of `settings` allow. With no settings there are none."""
    given = [_allowed(each) for each in settings if each]
    allowed = _FIELDS.intersection(*given) if given else frozenset()
    last_commit = _git("log", "-1", "--format=" + "%x00".join(_OF_LAST_COMMIT.values())) if allowed else None
    if not last_commit:
        return {}
    info: dict[str, Any] = dict(zip(_OF_LAST_COMMIT, last_commit.split("\0"), strict=False))
    if "branch" in allowed:
        info["branch"] = _git("symbolic-ref", "--quiet", "--short", "HEAD")
    if "tag" in allowed:
        info["tag"] = _git("describe", "--tags", "--exact-match")
    if allowed & {"dirty", "git_diff"}:
        diff = _git("diff", "--no-ext-diff", "--no-color", "HEAD", "--")
        info["dirty"] = bool(diff)
        info["git_diff"] = diff and diff.encode()[:_MAX_DIFF_BYTES].decode(errors="ignore")
    fields: dict[str, Any] = {"repo_info": {name: value for name, value in info.items() if name in allowed}}
    if "commit" in allowed:
        # The service picks the baseline from these.
        fields["ancestor_commits"] = (_git("rev-list", f"--max-count={_MAX_ANCESTORS}", "HEAD", "--") or "").split()
    return fields


def _allowed(settings: Mapping[str, Any]) -> frozenset[str]:
    collect = settings.get("collect")
    return _FIELDS if collect == "all" else frozenset(settings.get("fields") or () if collect == "some" else ())


def _git(*arguments: str) -> str | None:
    """None outside a checkout, or without git."""
    import subprocess

    command = ["git", "--no-optional-locks", "-c", "log.showSignature=false", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip() or None
