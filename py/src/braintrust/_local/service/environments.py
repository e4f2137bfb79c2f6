"""Which version of a prompt or dataset each environment points at."""

import uuid

from braintrust._local.http_types import Json, Refusal

from . import resources
from .call import Call
from .database import now
from .resource_kinds import KINDS
from .routing import route
from .validation import parse_version, required

_STORED_AS = {"prompt": "function", "dataset": "dataset"}


def _check_target(call: Call, object_type: str, object_id: str) -> None:
    if object_type not in _STORED_AS:
        raise Refusal(400, f"The object type must be prompt or dataset, not {object_type!r}")
    call.find(_STORED_AS[object_type], object_id, text=False)


def assignment(call: Call, object_id: str, slug: str) -> Json | None:
    if resources.lookup(call, KINDS["environment"], {"slug": slug}) is None:
        return None
    return call.store.match("environment_object", object_id, slug)


def assign(call: Call, object_type: str, object_id: str, slug: str, version: str) -> Json:
    _check_target(call, object_type, object_id)
    if resources.lookup(call, KINDS["environment"], {"slug": slug}) is None:
        raise Refusal(400, f"No environment has the slug {slug}")
    assigned = {
        **(assignment(call, object_id, slug) or {"id": str(uuid.uuid4()), "created": now()}),
        "object_type": object_type,
        "object_id": object_id,
        "object_version": str(parse_version(version)),
        "environment_slug": slug,
    }
    return call.store.put("environment_object", call.org_id, assigned, object_id, slug, parent=object_id)


@route("listEnvironmentObjects", "GET /environment-object/{}/{}")
def _list(call: Call, object_type: str, object_id: str) -> Json:
    _check_target(call, object_type, object_id)
    return {"objects": list(call.store.children("environment_object", object_id))}


@route("getEnvironmentObject", "GET /environment-object/{}/{}/{}")
def get_assignment(call: Call, object_type: str, object_id: str, slug: str) -> Json:
    _check_target(call, object_type, object_id)
    assigned = assignment(call, object_id, slug)
    if assigned is None:
        raise Refusal(400, f"No version of {object_type} {object_id} is assigned to the environment {slug}")
    return assigned


@route("postEnvironmentObject", "POST /environment-object/{}/{}")
def _post(call: Call, object_type: str, object_id: str) -> Json:
    slug = required(call.body, "environment_slug")
    if assignment(call, object_id, slug):
        raise Refusal(400, f"A version of {object_type} {object_id} is already assigned to the environment {slug}")
    return _put(call, object_type, object_id, slug)


@route("putEnvironmentObject", "PUT /environment-object/{}/{}/{}")
def _put(call: Call, object_type: str, object_id: str, slug: str) -> Json:
    return assign(call, object_type, object_id, slug, required(call.body, "object_version"))


@route("deleteEnvironmentObject", "DELETE /environment-object/{}/{}/{}")
def _delete(call: Call, object_type: str, object_id: str, slug: str) -> Json:
    assigned = get_assignment(call, object_type, object_id, slug)
    call.store.delete(assigned["id"])
    return assigned
