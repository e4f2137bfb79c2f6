"""Prompts, functions and parameters: two views of one store that keeps every version."""

import uuid
from collections.abc import Iterator
from dataclasses import replace

from braintrust._local.http_types import Json, Refusal, decode, encode

from . import environments, resources
from .call import Call, missing
from .database import now
from .merge import deep_merge
from .resource_kinds import Kind
from .routing import route
from .validation import items, optional, parse_version

PROMPT = Kind(
    "function",
    "list get post put patch delete",
    "project_id name slug",
    "description prompt_data tags metadata function_type",
    "_xact_id log_id org_id function_data",
    unique="project_id slug",
    parent="project",
)
FUNCTION = replace(
    PROMPT,
    required=f"{PROMPT.required} function_data",
    optional=f"{PROMPT.optional} origin function_schema",
    filled="_xact_id log_id org_id",
)


def as_read(kind: Kind, stored: Json) -> Json:
    """Reads give every field, where writes echo only what was sent."""
    return {**{name: stored.get(name) for name in kind.fields}, "function_data": _data(stored)}


def _data(stored: Json) -> Json:
    return stored.get("function_data") or {"type": "prompt"}


def _save(call: Call, function: Json, action: str, xact: int | None = None) -> Json:
    xact = xact or call.store.next_xact()
    saved = resources.save(call, FUNCTION, {**function, "_xact_id": str(xact)}, {})
    revision = (saved["id"], xact, action, encode(saved))
    call.store.execute("INSERT OR REPLACE INTO revisions VALUES (?, ?, ?, ?)", revision)
    return saved


def put(kind: Kind, call: Call, body: Json | None = None, xact: int | None = None) -> Json:
    fields = resources.checked_fields(kind, call.body if body is None else body, complete=True)
    existing = resources.lookup(call, kind, fields)
    id = existing["id"] if existing else str(uuid.uuid4())
    return _save(call, {**fields, "id": id, "created": now(), "org_id": call.org_id, "log_id": "p"}, "upsert", xact)


def _post(kind: Kind, call: Call) -> Json:
    existing = resources.lookup(call, kind, call.body)
    return as_read(kind, existing) if existing else put(kind, call)


def _patch(kind: Kind, call: Call, id: str) -> Json:
    patched = deep_merge(call.find("function", id), resources.patch_fields(kind, call.body))
    saved = _save(call, patched, "merge")
    return {**saved, "function_data": _data(saved)} if kind is FUNCTION else saved


def _delete(kind: Kind, call: Call, id: str) -> Json:
    deleted = resources.delete(kind, call, id)
    stub = {name: deleted[name] for name in ("id", "project_id", "org_id", "log_id", "slug")}
    return {**stub, "created": now(), "_xact_id": str(call.store.next_xact()), "_object_delete": True}


def select_version(call: Call, current: Json, selector: Json) -> Json | None:
    """The version that `selector` names by `version` or `environment`; with neither, the current one."""
    version, environment = selector.get("version"), optional(selector, "environment")
    if version and environment:
        raise Refusal(400, "Give only one of version and environment")
    if environment:
        assigned = environments.assignment(call, current["id"], environment)
        if assigned is None:
            return None
        version = assigned["object_version"]
    if not version:
        return current
    body = call.store.value(
        "SELECT body FROM revisions WHERE id = ? AND xact = ?", current["id"], parse_version(version)
    )
    return decode(body) if body else None


def history(call: Call, id: str, version: int) -> Iterator[tuple[str, Json]]:
    """The action and result of each write up to a version, newest first."""
    query = "SELECT action, body FROM revisions WHERE id = ? AND xact <= ? ORDER BY xact DESC"
    for action, body in call.store.execute(query, (id, version)):
        yield action, decode(body)


def _get(kind: Kind, call: Call, id: str) -> Json:
    found = select_version(call, call.find("function", id, text=False), call.query)
    if found is None:
        raise missing("function", id, text=False)
    return as_read(kind, found)


def is_shown(kind: Kind, function: Json) -> bool:
    return kind is FUNCTION or _data(function).get("type") == "prompt"


def _list(kind: Kind, call: Call) -> Json:
    def view(matches: Iterator[Json]) -> Iterator[Json]:
        name = call.query.get("prompt_name")
        shown = (each for each in matches if is_shown(kind, each) and name in (None, each["name"]))
        selected = (select_version(call, each, call.query) for each in shown)
        return (as_read(kind, each) for each in selected if each)

    found = resources.page(call, kind, view)
    if len(found) > 1 and kind is PROMPT and "environment" in call.query:
        raise Refusal(400, "A request with an environment must match a single prompt")
    return {"objects": found}


@route("insertFunctions", "POST /insert-functions")
def _insert(call: Call) -> Json:
    xact, results = call.store.next_xact(), []
    for entry in items(call.body, "functions"):
        if_exists = optional(entry, "if_exists") or "error"
        if if_exists not in ("error", "ignore", "replace"):
            raise Refusal(400, f"if_exists must be error, ignore or replace, not {if_exists!r}")
        existing = resources.lookup(call, FUNCTION, entry)
        if existing and if_exists == "error":
            raise Refusal(400, f"A function with the slug {existing['slug']} already exists in this project")
        saved = existing if existing and if_exists == "ignore" else put(FUNCTION, call, entry, xact)
        results.append(
            {**{name: saved[name] for name in ("id", "project_id", "slug")}, "found_existing": bool(existing)}
        )
    return {"status": "success", "xact_id": str(xact), "functions": results}


for _name, _kind in (("prompt", PROMPT), ("function", FUNCTION)):
    resources.add_routes(
        _name, _kind, {"list": _list, "get": _get, "post": _post, "put": put, "patch": _patch, "delete": _delete}
    )
