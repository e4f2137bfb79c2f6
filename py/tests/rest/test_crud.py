"""Each resource's life cycle, through the generated client and against the local backend."""

import re
import uuid

import pytest

from braintrust.api import BraintrustHTTPError, paginate
from rest_surface import OPERATIONS, RESOURCES, snake


def body_for(kind, project, dataset):
    in_project = {"project_id": project}
    on_project = {"object_type": "project", "object_id": project}
    webhook = {"type": "webhook", "url": "https://example.com/hook"}
    automation = {"event_type": "logs", "btql_filter": "", "interval_seconds": 60, "action": webhook}
    fields = {
        "acl": {**on_project, "user_id": str(uuid.uuid4()), "permission": "read"},
        "agent": in_project,
        "ai_secret": {"secret": "not a real secret"},
        "dataset": in_project,
        "dataset_snapshot": {"dataset_id": dataset, "xact_id": "1000192656880881099"},
        "env_var": {**on_project, "value": "not a real secret"},
        "environment": {"slug": "first"},
        "experiment": in_project,
        "function": {**in_project, "slug": "first", "function_data": {"type": "prompt"}},
        "group": {},
        "mcp_server": {**in_project, "url": "https://example.com/mcp"},
        "project": {},
        "project_automation": {**in_project, "config": automation},
        "project_score": {**in_project, "score_type": "slider"},
        "project_tag": in_project,
        "prompt": {**in_project, "slug": "first"},
        "role": {},
        "service_token": {"service_account_id": str(uuid.uuid4())},
        "span_iframe": {**in_project, "url": "https://example.com/frame"},
        "view": {**on_project, "view_type": "logs"},
    }[kind]
    return fields if kind == "acl" else {"name": "first", **fields}


def methods_of(client, kind):
    """A resource's methods on its collection and on one object, by verb."""
    resource = getattr(client, f"{kind}s")
    found = {}
    for operation in OPERATIONS.values():
        if match := re.fullmatch(rf"(?:/v1)?/{kind}(/\{{\w+\}})?", operation.path):
            found[operation.method + (" one" if match[1] else "")] = getattr(resource, snake(operation.id))
    return found


CREATABLE = [
    name[:-1]
    for name in RESOURCES
    if any(one.method == "POST" and one.path.removeprefix("/v1") == f"/{name[:-1]}" for one in OPERATIONS.values())
]


@pytest.mark.parametrize("kind", CREATABLE)
def test_life_cycle(client, backend, project, dataset, kind):
    methods, body = methods_of(client, kind), body_for(kind, project, dataset)
    scope = {"object_type": "project", "object_id": project} if kind in ("acl", "view") else {}
    view_scope = scope if kind == "view" else {}

    def listed():
        return {item["id"] for item in paginate(methods["GET"], **scope)}

    def read():
        return methods["GET one"](object_id, **view_scope)

    object_id = methods["POST"](body=body)["id"]
    assert object_id in listed()
    assert read().get("name") == body.get("name")
    if "PUT" in methods:
        object_id = methods["PUT"](body=body)["id"]
        assert read()["name"] == "first"
    if "PATCH one" in methods:
        methods["PATCH one"](object_id, body={"name": "second", **view_scope})
        assert read()["name"] == "second"
    assert methods["DELETE one"](object_id, **({"body": scope} if view_scope else {}))["id"] == object_id
    assert object_id not in listed()
    with pytest.raises(BraintrustHTTPError) as gone:
        read()
    assert gone.value.status_code in (400, 403)
    if "DELETE" in methods:
        again = methods["POST"](body=body)["id"]
        assert methods["DELETE"](body={"id": again} if kind == "service_token" else body)["id"] == again
        assert again not in listed()
    assert {request.operation for request in backend.requests()} >= {
        name for name in OPERATIONS if snake(name) in {method.__name__ for method in methods.values()}
    }


def test_resources_that_the_api_cannot_create(client):
    (user,) = paginate(client.users.get_user)
    assert client.users.get_user_id(user["id"]) == user

    (organization,) = paginate(client.organizations.get_organization)
    client.organizations.patch_organization_id(organization["id"], body={"realtime_url": "wss://example.com"})
    assert client.organizations.get_organization_id(organization["id"])["realtime_url"] == "wss://example.com"

    (key,) = paginate(client.api_keys.get_api_key)
    assert client.api_keys.get_api_key_id(key["id"]) == key
    assert client.api_keys.delete_api_key_id(key["id"])["id"] == key["id"]


def test_acls_in_a_batch(client, project):
    grant = body_for("acl", project, None)
    (added,) = client.acls.acl_batch_update(body={"add_acls": [grant]})["added_acls"]
    assert list(paginate(client.acls.acl_list_org)) == [added]
    assert client.acls.acl_batch_update(body={"remove_acls": [grant]})["removed_acls"] == [added]


def test_project_logs_and_cross_object_insert(client, project):
    client.logs.post_project_logs_id_insert(project, body={"events": [{"id": "a", "input": 1}]})
    client.cross_object.post_cross_object_insert(body={"project_logs": {project: {"events": [{"id": "b"}]}}})
    client.logs.post_project_logs_id_feedback(project, body={"feedback": [{"id": "a", "scores": {"good": 1}}]})
    events = list(paginate(client.logs.post_project_logs_id_fetch, project))
    assert {event["id"]: event["scores"] for event in events} == {"a": {"good": 1}, "b": None}
    assert client.logs.get_project_logs_id_fetch(project)["events"] == events
