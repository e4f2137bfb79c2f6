"""Registering the evals in a sandbox snapshot, so that they can be run from Braintrust."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from braintrust._session.state import BraintrustState, get_state

from .definitions import IfExists, check_if_exists, check_unique, slugify, without_nulls

GROUP_KEY = "_bt_sandbox_group_name"
RUNNING_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@dataclass
class SandboxConfig:
    provider: Literal["modal"]
    snapshot_ref: str


@dataclass
class RegisteredSandboxFunction:
    eval_name: str
    id: str
    name: str
    slug: str


@dataclass
class RegisterSandboxResult:
    project_id: str
    functions: list[RegisteredSandboxFunction]


def bundle_data(runtime: Mapping[str, str], location: Mapping[str, Any], **fields: Any) -> dict[str, Any]:
    """The `function_data` of code that runs from a bundle or in a sandbox."""
    return {"type": "code", "data": {"type": "bundle", "runtime_context": runtime, "location": location, **fields}}


def register_sandbox(
    name: str,
    project: str,
    sandbox: SandboxConfig,
    *,
    entrypoints: Sequence[str] | None = None,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    if_exists: IfExists | None = None,
    api_key: str | None = None,
    app_url: str | None = None,
    org_name: str | None = None,
    state: BraintrustState | None = None,
) -> RegisterSandboxResult:
    """Start the sandbox, and store one function for each eval in it. `name` groups them in the web app.

    Functions that exist are replaced, unless `if_exists` says otherwise. A sandbox without evals is a ValueError.
    """
    check_if_exists(if_exists)
    if isinstance(entrypoints, str):
        raise TypeError(f"entrypoints must be a list, such as [{entrypoints!r}]")
    account = get_state(state).account(api_key=api_key, app_url=app_url, org_name=org_name)
    project_id, publishing = account.project(project)["id"], account.client.publishing
    runtime = {"runtime": "python", "version": RUNNING_PYTHON}
    source = without_nulls(
        sandbox_spec={"provider": sandbox.provider, "snapshot_ref": sandbox.snapshot_ref}, entrypoints=entrypoints
    )
    evals = publishing.list_sandbox_evals(
        body={**source, "runtime_context": runtime, "project_id": project_id}, org_name=account.org.name
    )
    if not evals:
        raise ValueError(f"The sandbox {sandbox.snapshot_ref!r} has no evals. Check entrypoints: {entrypoints}")
    slugs = {eval_name: slugify(eval_name) for eval_name in evals}
    if unusable := [eval_name for eval_name, slug in slugs.items() if not slug]:
        raise ValueError(f"The evals {unusable} need a Latin letter or digit in their name, to make a slug from")
    check_unique([(project, slug) for slug in slugs.values()])
    entries = [
        without_nulls(
            project_id=project_id,
            org_name=account.org.name,
            name=eval_name,
            slug=slugs[eval_name],
            function_type="sandbox",
            function_data=bundle_data(
                runtime,
                {"type": "sandbox", **source, "eval_name": eval_name, "evaluator_definition": definition},
                bundle_id=None,
                preview=None,
            ),
            metadata={**(metadata or {}), GROUP_KEY: name},
            if_exists=if_exists or "replace",
            description=description,
        )
        for eval_name, definition in evals.items()
    ]
    ids = {each["slug"]: each["id"] for each in publishing.insert_functions(entries).get("functions") or ()}
    if missing := [slug for slug in slugs.values() if slug not in ids]:
        raise ValueError(f"The server did not confirm {missing} in the project {project!r}. It confirmed: {ids}")
    return RegisterSandboxResult(
        project_id, [RegisteredSandboxFunction(each, ids[slug], each, slug) for each, slug in slugs.items()]
    )
