"""Create, list, get, patch, put and delete, once for every kind of resource."""

import secrets
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from braintrust._local.http_types import Json, Refusal, Response

from .call import Call, missing
from .database import now
from .merge import deep_merge, union
from .resource_kinds import FIELD_TYPES, KINDS, UNTYPED_FIELDS, Kind
from .routing import route, spelt_in_operation
from .validation import items, optional, parse_count, required

_FILTER_NAMES = {"ids": "id", "ai_secret_type": "type"}


def checked_fields(kind: Kind, body: Json, *, complete: bool) -> Json:
    """The fields of this kind that the body sets. Like the service, ignore any others."""
    if complete:
        for name in kind.required.split():
            required(body, name, FIELD_TYPES.get(name, str))
    return {
        name: body[name] if name in UNTYPED_FIELDS else optional(body, name, FIELD_TYPES.get(name, str))
        for name in kind.writable
        if body.get(name) is not None
    }


def _identity(call: Call, kind: Kind, fields: Json) -> list[Any]:
    return [call.org_id, *map(fields.get, kind.unique.split())]


def lookup(call: Call, kind: Kind, fields: Json) -> Json | None:
    return call.store.match(kind.name, *_identity(call, kind, fields))


def save(call: Call, kind: Kind, saved: Json, body: Json) -> Json:
    if kind.derive:
        kind.derive(call, saved, body)
    other = lookup(call, kind, saved)
    if other and other["id"] != saved["id"]:
        raise Refusal(400, f"Another {kind.name} already has this {kind.unique.split()[-1]}", text=True)
    parent = call.find(kind.parent, saved[f"{kind.parent}_id"])["id"] if kind.parent else None
    return call.store.put(kind.name, call.org_id, saved, *_identity(call, kind, saved), parent=parent)


def create(call: Call, kind: Kind, body: Json, replacing: Json | None = None) -> Json:
    created: Json = dict.fromkeys(kind.fields)
    owner = {"org_id": call.org_id, "user_id": call.caller.user_id}
    created.update({name: owner[name] for name in kind.filled.split() if name in owner})
    created.update(checked_fields(kind, body, complete=True), id=str(uuid.uuid4()), created=now())
    if replacing:
        created.update(id=replacing["id"], created=replacing["created"])
    return save(call, kind, created, body)


def get_or_create(call: Call, kind: Kind, body: Json) -> tuple[Json, bool]:
    """The object, and whether it was there already."""
    call.check_org(body)
    if kind.name == "experiment":
        body = {**body, "name": _experiment_name(call, body)}
    existing = lookup(call, kind, checked_fields(kind, body, complete=True))
    return existing or create(call, kind, body), existing is not None


def project_named(call: Call, name: str) -> Json:
    return get_or_create(call, KINDS["project"], {"name": name})[0]


def _experiment_name(call: Call, body: Json) -> str:
    given: str | None = optional(body, "name")
    name = given or f"{(optional(body, 'repo_info', dict) or {}).get('branch') or 'experiment'}-{int(time.time())}"
    if (body.get("ensure_new") or not given) and lookup(call, KINDS["experiment"], {**body, "name": name}):
        return f"{name}-{secrets.token_hex(4)}"
    return name


def _post(kind: Kind, call: Call) -> Response:
    found, existed = get_or_create(call, kind, call.body)
    if existed and kind.name == "environment":
        raise Refusal(400, f"An environment with the slug {found['slug']} already exists")
    announced = existed and kind.name in ("project", "dataset", "dataset_snapshot")
    return Response.json(found, {"x-bt-found-existing": "true"} if announced else None)


def _put(kind: Kind, call: Call) -> Json:
    call.check_org(call.body)
    return create(call, kind, call.body, replacing=lookup(call, kind, call.body))


def _get(kind: Kind, call: Call, id: str) -> Json:
    return call.find(kind.name, id, 403, text=False)


def patch(kind: Kind, call: Call, id: str) -> Json:
    patched = deep_merge(call.find(kind.name, id), patch_fields(kind, call.body))
    for name in kind.writable:
        if name.startswith("member_"):
            members = union(patched[name] or [], optional(call.body, f"add_{name}", list) or [])
            removed = optional(call.body, f"remove_{name}", list) or []
            patched[name] = [member for member in members if member not in removed]
    return save(call, kind, patched, call.body)


def patch_fields(kind: Kind, body: Json) -> Json:
    """A patch cannot clear a field, nor move an object to another parent."""
    fields = checked_fields(kind, body, complete=False)
    fields.pop(f"{kind.parent}_id", None)
    return fields


def delete(kind: Kind, call: Call, id: str) -> Json:
    deleted = call.find(kind.name, id)
    call.store.delete(id)
    return {**deleted, "deleted_at": now()} if "deleted_at" in deleted else deleted


def _delete_matching(kind: Kind, call: Call) -> Json:
    found = lookup(call, kind, call.body)
    if found is None:
        raise Refusal(400, f"No {kind.name} matches this request", text=True)
    return delete(kind, call, found["id"])


def matching(call: Call, kind: Kind, candidates: Iterable[Json], query: dict[str, list[str]]) -> Iterator[Json]:
    names = {**_FILTER_NAMES, f"{kind.name}_name": "name"}
    filters = [(names.get(name, name), wanted) for name, wanted in query.items()]
    filters = [(name, wanted) for name, wanted in filters if name in kind.fields]
    if "project_name" in query and kind.parent == "project":
        project = lookup(call, KINDS["project"], {"name": query["project_name"][-1]})
        filters.append(("project_id", [project["id"]] if project else []))
    if query.get("org_name", [call.org["name"]]) != [call.org["name"]]:
        return iter(())
    return (each for each in candidates if all(each.get(name) in wanted for name, wanted in filters))


def page(call: Call, kind: Kind, view: Callable[[Iterator[Json]], Iterator[Json]] = iter) -> list[Json]:
    """One page of a list, newest first. `view` may change or leave out the objects that match."""
    after, before = call.query.get("starting_after"), call.query.get("ending_before")
    if after and before:
        raise Refusal(400, "Give only one of starting_after and ending_before")
    position = None
    if cursor := after or before:
        position = call.store.position(kind.name, cursor)
        if position is None:
            raise missing(kind.name, cursor)
    if before and position:
        candidates = call.store.newer(kind.name, call.org_id, position)
    else:
        candidates = call.store.older(kind.name, call.org_id, position)
    limit = parse_count(call.query.get("limit"), "limit", 1000 if kind.name == "experiment" else None)
    found = list(islice(view(matching(call, kind, candidates, call.request.query)), limit))
    return found[::-1] if before else found


def _list(kind: Kind, call: Call) -> Json:
    if kind.name in ("acl", "view"):
        required(call.query, "object_type")
        required(call.query, "object_id")
    return {"objects": page(call, kind)}


@route("aclListOrg", "GET /v1/acl/list_org")
def _list_acls(call: Call) -> list[Json]:
    return page(call, KINDS["acl"])


@route("aclBatchUpdate", "POST /v1/acl/batch_update")
def _update_acls(call: Call) -> Json:
    kind = KINDS["acl"]
    added = [get_or_create(call, kind, item) for item in items(call.body, "add_acls")]
    present = (lookup(call, kind, item) for item in items(call.body, "remove_acls"))
    return {
        "added_acls": [acl for acl, existed in added if not existed],
        "removed_acls": [delete(kind, call, acl["id"]) for acl in present if acl],
    }


# For each method: its operation id in the OpenAPI document, and its request line.
_METHODS = {
    "list": ("get{name}", "GET {path}"),
    "get": ("get{name}Id", "GET {path}/{{}}"),
    "post": ("post{name}", "POST {path}"),
    "put": ("put{name}", "PUT {path}"),
    "patch": ("patch{name}Id", "PATCH {path}/{{}}"),
    "delete": ("delete{name}Id", "DELETE {path}/{{}}"),
}
_ENVIRONMENT_OPERATIONS = {
    "list": "listEnvironments",
    "get": "getEnvironment",
    "post": "createEnvironment",
    "patch": "updateEnvironment",
    "delete": "deleteEnvironment",
}


def add_routes(name: str, kind: Kind, handlers: dict[str, Callable[..., Any]]) -> None:
    for method in kind.methods.split():
        operation, line = _METHODS[method]
        operation, path = operation.format(name=spelt_in_operation(name)), f"/v1/{name}"
        if name == "environment":
            operation, path = _ENVIRONMENT_OPERATIONS[method], "/environment"
        route(operation, line.format(path=path))(partial(handlers[method], kind))


for _name, _kind in KINDS.items():
    add_routes(_name, _kind, {"list": _list, "get": _get, "post": _post, "put": _put, "patch": patch, "delete": delete})
route("deleteAcl", "DELETE /v1/acl")(partial(_delete_matching, KINDS["acl"]))
route("deleteAiSecret", "DELETE /v1/ai_secret")(partial(_delete_matching, KINDS["ai_secret"]))
