"""The registration routes that older Python clients and the other official SDKs use."""

from itertools import islice

from braintrust._local.http_types import Json, Refusal

from . import resources
from .call import Call
from .merge import deep_merge
from .resource_kinds import KINDS
from .routing import route
from .validation import optional, parse_count, required


def _project(call: Call) -> Json:
    call.check_org(call.body)
    if id := optional(call.body, "project_id"):
        return call.find("project", id)
    return resources.project_named(call, required(call.body, "project_name"))


@route("registerProject", "POST /api/project/register")
def _register_project(call: Call) -> Json:
    return {"project": _project(call)}


@route("lookupProject", "GET /api/project")
def _get_project(call: Call) -> Json:
    return call.find("project", required(call.query, "id"))


def _register(call: Call, name: str, fields: Json) -> Json:
    """Get or create an object, and with `update` change the one that is found."""
    kind = KINDS[name]
    found, existed = resources.get_or_create(call, kind, fields)
    if existed and fields.get("update"):
        found = resources.save(call, kind, deep_merge(found, resources.patch_fields(kind, fields)), fields)
    return {name: found, "found_existing": existed}


@route("registerDataset", "POST /api/dataset/register")
def _register_dataset(call: Call) -> Json:
    project = _project(call)
    fields = {**call.body, "project_id": project["id"], "name": call.body.get("dataset_name") or "logs"}
    return {"project": project, **_register(call, "dataset", fields)}


@route("registerExperiment", "POST /api/experiment/register")
def _register_experiment(call: Call) -> Json:
    project, body = _project(call), call.body
    fields = {**body, "project_id": project["id"], "name": body.get("experiment_name")}
    if name := optional(body, "base_experiment"):
        fields["base_exp_id"] = base_named(call, project["id"], name)["id"]
    experiment, _ = resources.get_or_create(call, KINDS["experiment"], {**fields, "ensure_new": not body.get("update")})
    return {"project": project, "experiment": experiment}


def base_named(call: Call, project_id: str, name: str) -> Json:
    base = resources.lookup(call, KINDS["experiment"], {"project_id": project_id, "name": name})
    if base is None:
        raise Refusal(400, f"The base experiment {name} does not exist", text=True)
    return base


def _search(call: Call, name: str) -> list[Json]:
    given = call.body or call.query
    query = {key: [value] for key, value in given.items() if isinstance(value, str)}
    found = resources.matching(call, KINDS[name], call.store.older(name, call.org_id), query)
    return list(islice(found, parse_count(given.get("limit"), "limit", None)))


@route("lookupExperiments", "POST /api/experiment/get")
def _get_experiments(call: Call) -> list[Json]:
    return _search(call, "experiment")


@route("patchOrganization", "POST /api/organization/patch_id")
def _patch_organization(call: Call) -> Json:
    return resources.patch(KINDS["organization"], call, required(call.body, "id"))


@route("registerSnapshot", "POST /api/dataset_snapshot/register")
def _register_snapshot(call: Call) -> Json:
    return _register(call, "dataset_snapshot", {**call.body, "name": required(call.body, "dataset_snapshot_name")})


@route("lookupSnapshots", "GET,POST /api/dataset_snapshot/get")
def _get_snapshots(call: Call) -> list[Json]:
    return _search(call, "dataset_snapshot")


@route("patchSnapshot", "POST /api/dataset_snapshot/patch_id")
def _patch_snapshot(call: Call) -> Json:
    return resources.patch(KINDS["dataset_snapshot"], call, required(call.body, "id"))


@route("deleteSnapshot", "POST /api/dataset_snapshot/delete_id")
def _delete_snapshot(call: Call) -> Json:
    return resources.delete(KINDS["dataset_snapshot"], call, required(call.body, "id"))
