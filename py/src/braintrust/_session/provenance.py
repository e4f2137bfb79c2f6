"""What an experiment ran on: its checkout and dataset. The outbox keeps both, for the process that registers it."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from braintrust.api.errors import BraintrustAPIError
from braintrust.api.pagination import paginate

from .ancestors import ancestor_commits

if TYPE_CHECKING:
    from braintrust.api.client import BraintrustClient


class DatasetLink(NamedTuple):
    #: These two may make requests.
    id: Callable[[], str]
    version: Callable[[], str | None]
    #: What is known without one: the `destination`, and a `version` or an `environment`. Failing those, the version
    #: to look `as_of`, and if rows were `read`, their number and newest transaction.
    describe: Callable[[], dict[str, Any] | None]


def allowed_git_fields(settings: Mapping[str, Any], among: Iterable[str]) -> set[str]:
    collect = settings.get("collect")
    return {
        name for name in among if collect == "all" or (collect == "some" and name in (settings.get("fields") or ()))
    }


def permitted_git(git: Mapping[str, Any], policy: Mapping[str, Any] | None) -> dict[str, Any]:
    """The part of what was collected that the organization allows. Without its policy, the caller must have asked."""
    info = git["repo_info"]
    allowed = allowed_git_fields(policy, info) if policy else set(info) if git["was_asked_for"] else set()
    rest = git if "commit" in allowed else {"was_asked_for": git["was_asked_for"]}
    return {**rest, "repo_info": {name: value for name, value in info.items() if name in allowed}}


def git_fields(git: Mapping[str, Any], policy: Mapping[str, Any] | None) -> dict[str, Any]:
    """For the body of a registration."""
    git = permitted_git(git, policy)
    fields = {"repo_info": git["repo_info"] or None, "ancestor_commits": ancestor_commits(git)}
    return {name: value for name, value in fields.items() if value is not None}


def stored_version(client: "BraintrustClient", org_name: str, dataset_id: str, link: Mapping[str, Any]) -> str | None:
    """The version for a link that `DatasetLink.describe` gave."""
    if link.get("version"):
        return str(link["version"])
    if link.get("environment"):
        found = client.environment_objects.get("dataset", dataset_id, link["environment"], org_name=org_name)
        return str(found["object_version"])

    def rows_at(version: str | None) -> tuple[int, int]:
        """How many there are, and the newest transaction among them."""
        body: Any = {"limit": 1000, "version": version} if version else {"limit": 1000}
        rows = paginate(client.openapi.datasets.post_dataset_id_fetch, dataset_id, body=body)
        transactions = [int(row["_xact_id"]) for row in rows]
        return len(transactions), max(transactions, default=0)

    count, newest = link.get("read") or rows_at(link["as_of"])
    if not count and not link.get("read"):
        count, newest = rows_at(None)  # The dataset's rows waited in the outbox too.
    if not count:
        return "0" if link.get("read") else None
    with suppress(BraintrustAPIError):
        # The newest row's version still has the rows that were deleted after it.
        if rows_at(str(newest)) != (count, newest) == rows_at(link["as_of"]):
            return str(link["as_of"])
    return str(newest)
