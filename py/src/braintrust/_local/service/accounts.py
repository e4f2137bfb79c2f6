"""Login, organizations, their members and their keys."""

import secrets
import uuid
from dataclasses import replace

from braintrust._local.http_types import Json, Refusal, Request, Response

from . import resources
from .call import Call, Caller, Service
from .database import now
from .resource_kinds import KINDS, preview
from .routing import route
from .validation import items, optional, required


def new_key() -> str:
    return f"sk-local-{secrets.token_hex(16)}"


def add_api_key(service: Service, key: str, org_name: str) -> None:
    """Let a key in, creating its organization if the database does not have it."""
    org = service.store.named_org(org_name)
    if org is None:
        id = str(uuid.uuid4())
        org = {**dict.fromkeys(KINDS["organization"].fields), "id": id, "name": org_name, "created": now()}
        service.store.put("organization", id, org, id, org_name)
    caller = Caller(org["id"], user_id="", key_id="")
    user, _ = resources.get_or_create(Call(service, caller), KINDS["user"], {"email": "user@example.com"})
    call = Call(service, replace(caller, user_id=user["id"]))
    _issue(call, "api_key", key, {"name": "local"})


def _issue(call: Call, kind: str, key: str, fields: Json) -> Json:
    record = resources.create(call, KINDS[kind], {**fields, "preview_name": preview(key)})
    call.service.keys[key] = replace(call.caller, key_id=record["id"], key_kind=kind)
    return {**record, "key": key}


@route("login", "GET,POST /api/apikey/login")
def _login(call: Call) -> Json:
    org = {
        "id": call.org_id,
        "name": call.org["name"],
        # Never the organization's own settings: a patch must not send a test's traffic off this machine.
        "api_url": call.service.url,
        "proxy_url": call.service.url,
        "realtime_url": None,
        "is_universal_api": call.org["is_universal_api"],
        "git_metadata": call.service.git_metadata,
    }
    return {"org_info": [org]}


@route("ping", "GET /ping")
def _ping(call: Call) -> Json:
    return call.find("user", call.caller.user_id)


@route("version", "GET /version")
def _version(call: Call) -> Json:
    return {"version": "local", "logs3_payload_max_bytes": call.service.logs3_payload_max_bytes}


@route("getIndex", "GET /v1", keyless=True)
def _index(service: Service, request: Request) -> Response:
    return Response.text("The local Braintrust backend")


@route("postServiceToken", "POST /v1/service_token")
def _create_token(call: Call) -> Json:
    call.check_org(call.body)
    return _issue(call, "service_token", new_key(), call.body)


@route("putServiceToken", "PUT /v1/service_token")
def _replace_token(call: Call) -> Json:
    for token in list(call.store.newer("service_token", call.org_id)):
        if token["name"] == call.body.get("name"):
            call.store.delete(token["id"])
    return _create_token(call)


@route("deleteServiceToken", "DELETE /v1/service_token")
def _delete_token(call: Call) -> Json:
    return resources.delete(KINDS["service_token"], call, required(call.body, "id"))


@route("patchOrganizationMembers", "PATCH /v1/organization/members")
def _change_members(call: Call) -> Json:
    call.check_org(call.body)
    invite, remove = (optional(call.body, name, dict) or {} for name in ("invite_users", "remove_users"))
    users = [call.find("user", id) for id in items(invite, "ids", str)]
    users += [_user(call, {"email": email}) for email in items(invite, "emails", str)]
    added = [{"id": user["id"], "email": user["email"]} for user in users]
    added += [_service_account(call, account) for account in items(invite, "service_accounts")]
    for group in _groups(call, invite):
        members = list(dict.fromkeys([*(group["member_users"] or []), *(user["id"] for user in added)]))
        resources.save(call, KINDS["group"], {**group, "member_users": members}, {})
    for user in list(call.store.newer("user", call.org_id)):
        if user["id"] in items(remove, "ids", str) or user["email"] in items(remove, "emails", str):
            call.store.delete(user["id"])
    return {"status": "success", "org_id": call.org_id, "send_email_error": None, "added_users": added}


def _user(call: Call, fields: Json) -> Json:
    return resources.get_or_create(call, KINDS["user"], fields)[0]


def _service_account(call: Call, account: Json) -> Json:
    user = _user(call, {"email": f"{uuid.uuid4()}@example.com", "given_name": required(account, "name")})
    added = {"id": user["id"], "email": user["email"]}
    if name := optional(account, "token_name"):
        token = _issue(call, "service_token", new_key(), {"name": name, "service_account_id": user["id"]})
        added.update(api_key=token["key"], token_name=name)
    return added


def _groups(call: Call, invite: Json) -> list[Json]:
    groups = [call.find("group", id) for id in [*items(invite, "group_ids", str), optional(invite, "group_id")] if id]
    for name in filter(None, [*items(invite, "group_names", str), optional(invite, "group_name")]):
        group = resources.lookup(call, KINDS["group"], {"name": name})
        if group is None:
            raise Refusal(400, f"No group is named {name}", text=True)
        groups.append(group)
    return groups
