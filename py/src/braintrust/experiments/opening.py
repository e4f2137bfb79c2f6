"""`init`, and the shortcuts to the experiment that it makes current."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

from braintrust._rows import events
from braintrust._rows.masking import masked_settings
from braintrust._rows.serializable import Serializable
from braintrust._session.destinations import Destination
from braintrust._session.state import BraintrustState, get_state
from braintrust.datasets.dataset import Dataset
from braintrust.tracing.sink import Sink

from .experiment import Experiment, ReadonlyExperiment
from .git import GitMetadataSettings, RepoInfo, collect_git
from .summaries import ExperimentSummary


@overload
def init(
    project: str | None = ...,
    experiment: str | None = ...,
    description: str | None = ...,
    dataset: Dataset | Mapping[str, Any] | None = ...,
    parameters: Any = ...,
    open: Literal[False] = ...,
    base_experiment: str | None = ...,
    is_public: bool = ...,
    app_url: str | None = ...,
    api_key: str | None = ...,
    org_name: str | None = ...,
    metadata: Any = ...,
    tags: Sequence[str] | None = ...,
    git_metadata_settings: GitMetadataSettings | None = ...,
    set_current: bool = ...,
    update: bool | None = ...,
    project_id: str | None = ...,
    base_experiment_id: str | None = ...,
    repo_info: RepoInfo | None = ...,
    state: BraintrustState | None = ...,
) -> Experiment: ...
@overload
def init(
    project: str | None = ...,
    experiment: str | None = ...,
    *,
    open: Literal[True],
    app_url: str | None = ...,
    api_key: str | None = ...,
    org_name: str | None = ...,
    set_current: bool = ...,
    project_id: str | None = ...,
    state: BraintrustState | None = ...,
) -> ReadonlyExperiment: ...
def init(
    project: str | None = None,
    experiment: str | None = None,
    description: str | None = None,
    dataset: Dataset | Mapping[str, Any] | None = None,
    parameters: Any = None,
    open: bool = False,
    base_experiment: str | None = None,
    is_public: bool = False,
    app_url: str | None = None,
    api_key: str | None = None,
    org_name: str | None = None,
    metadata: Any = None,
    tags: Sequence[str] | None = None,
    git_metadata_settings: GitMetadataSettings | None = None,
    set_current: bool = True,
    update: bool | None = None,
    project_id: str | None = None,
    base_experiment_id: str | None = None,
    repo_info: RepoInfo | None = None,
    state: BraintrustState | None = None,
) -> Experiment | ReadonlyExperiment:
    """Start an experiment, in a project that is created if need be. It makes no request until it is used.

    A new experiment is made, under another name if this one is taken, unless `update` is true. With `open`, an
    existing one is opened for reading. Ids win over names. A `base_experiment` that does not exist is an error.
    """
    if not (project or project_id):
        raise ValueError("init needs project or project_id")
    if open and (update or not experiment):
        raise ValueError("open=True reads an experiment, so it needs the experiment's name and cannot go with update")
    state = get_state(state)
    account = state.account(api_key=api_key, app_url=app_url, org_name=org_name, make_default=True)
    if open and experiment:
        return ReadonlyExperiment(account, experiment, project, project_id)
    fields = {
        "ensure_new": not update,
        "name": experiment or None,
        "description": description,
        "public": is_public,
        "base_exp_id": base_experiment_id,
        "metadata": metadata,
        "tags": tags,
        "repo_info": _as_dict(repo_info),
    }
    fields |= _link_fields("parameters", parameters)
    if not isinstance(dataset, Dataset):
        fields |= _link_fields("dataset", dataset)
    own_settings, policy = _as_dict(git_metadata_settings), account.org.git_metadata if account.is_logged_in else None
    may_collect = not repo_info and (own_settings or policy or not account.is_logged_in)
    destination = Destination(
        account,
        "experiment",
        project_name=project,
        project_id=project_id,
        fields=masked_settings(events.checked(fields), state.masking_function),
        base_experiment=None if base_experiment_id else base_experiment,
        git=collect_git(own_settings, policy, not (base_experiment or base_experiment_id)) if may_collect else None,
        dataset=dataset._link(account) if isinstance(dataset, Dataset) else None,
    )
    result = Experiment(Sink(state, destination), dataset)
    if set_current:
        state.current_experiment = result
    return result


init_experiment = init


def current_experiment() -> Experiment | None:
    experiment: Experiment | None = get_state().current_experiment
    return experiment


def _as_dict(value: Serializable | Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    return value.as_dict() if isinstance(value, Serializable) else value


def _link_fields(name: str, value: Any) -> dict[str, Any]:
    if value is None:
        return {}
    if isinstance(value, Mapping) and "id" in value:
        return {f"{name}_id": value["id"], f"{name}_version": value.get("version")}
    if hasattr(value, "id"):
        return {f"{name}_id": value.id, f"{name}_version": value.version}
    raise ValueError(f"{name} must be a loaded object or a dict with an id, got {type(value).__name__}")


def log(**event: Any) -> str:
    """Deprecated: call `log` on the experiment."""
    return _current("log").log(**event)


def summarize(summarize_scores: bool = True, comparison_experiment_id: str | None = None) -> ExperimentSummary:
    """Deprecated: call `summarize` on the experiment."""
    return _current("summarize").summarize(summarize_scores, comparison_experiment_id)


def _current(method: str) -> Experiment:
    warnings.warn(f"braintrust.{method} is deprecated: use experiment.{method}", DeprecationWarning, stacklevel=3)
    experiment: Experiment | None = get_state().current_experiment
    if experiment is None:
        raise ValueError("There is no current experiment. Call braintrust.init() first.")
    return experiment
