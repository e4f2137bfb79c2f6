"""Call every operation of the OpenAPI document, and validate what comes back against the document."""

import json
import re
import uuid

import jsonschema
import pytest

import reference

# The service itself breaks the document here: it answers with a tombstone.
TOMBSTONES = {"deletePromptId", "deleteFunctionId"}
SPAN = {"id": "a", "input": 1, "scores": {"s": 1}, "metrics": {"start": 1, "end": 2}, "tags": ["t"]}


def as_json_schema(node):
    """OpenAPI 3.0 says `nullable` where JSON Schema has a null type."""
    if isinstance(node, list):
        return [as_json_schema(each) for each in node]
    if not isinstance(node, dict):
        return node
    converted = {key: as_json_schema(value) for key, value in node.items()}
    return {"anyOf": [{"type": "null"}, converted]} if node.get("nullable") is True else converted


class Walk:
    def __init__(self, local, http):
        self.local, self.http = local, http
        spec = json.loads(reference.spec_path().read_text(encoding="utf-8"))
        self.components = as_json_schema(spec["components"])
        self.operations = {
            operation["operationId"]: (method.upper(), path, operation)
            for path, methods in spec["paths"].items()
            for method, operation in methods.items()
            if not {"CORS", "Proxy"} & set(operation["tags"])
        }
        self.called, self.problems = set(), []

    def __call__(self, name, id="", body=None, **query):
        method, path, operation = self.operations[name]
        response = self.http.request(method, re.sub(r"\{\w+\}", id, path), json=body, params=query)
        assert (self.local.requests()[-1].operation, response.status_code) == (name, 200), response.text
        self.called.add(name)
        content = operation["responses"]["200"]["content"].get("application/json")
        if content is None:
            return None
        validator = jsonschema.Draft4Validator({**as_json_schema(content["schema"]), "components": self.components})
        if name not in TOMBSTONES:
            self.problems += [f"{name} {e.json_path}: {e.message:.200}" for e in validator.iter_errors(response.json())]
        return response.json()

    def manage(self, kind, body, **scope):
        created = self(f"post{kind}", body=body)
        if f"put{kind}" in self.operations:
            assert self(f"put{kind}", body=body)["id"] == created["id"]
        assert self(f"post{kind}", body=body)["id"] == created["id"]
        if f"patch{kind}Id" in self.operations:
            assert self(f"patch{kind}Id", created["id"], {"name": "renamed"})["name"] == "renamed"
        self.read_and_delete(kind, created["id"], **scope)

    def read_and_delete(self, kind, id, **scope):
        assert self(f"get{kind}Id", id, **scope)["id"] == id
        assert id in [each["id"] for each in self(f"get{kind}", **scope)["objects"]]
        if f"delete{kind}Id" in self.operations:
            self(f"delete{kind}Id", id, scope)
            assert id not in [each["id"] for each in self(f"get{kind}", **scope)["objects"]]


@pytest.fixture
def call(local, http):
    return Walk(local, http)


def walk_resources(call, project, dataset):
    named, target = {"project_id": project, "name": "n"}, {"object_type": "project", "object_id": project}
    retention = {"event_type": "retention", "object_type": "project_logs", "retention_days": 3}
    grant = {**target, "user_id": str(uuid.uuid4()), "permission": "read"}
    for kind, body in {
        **dict.fromkeys(["Project", "Role", "Group"], {"name": "n"}),  # noqa: RUF024
        **dict.fromkeys(["Experiment", "Dataset", "Agent", "ProjectTag"], named),
        **dict.fromkeys(["SpanIframe", "McpServer"], {**named, "url": "http://127.0.0.1:1"}),  # noqa: RUF024
        "Prompt": {**named, "slug": "s"},
        "Function": {**named, "slug": "s", "function_data": {"type": "prompt"}},
        "ProjectAutomation": {**named, "config": retention},
        "ProjectScore": {**named, "score_type": "slider"},
        "AiSecret": {"name": "n", "secret": "a-long-enough-secret"},
        "EnvVar": {**target, "name": "n", "value": "v"},
        "DatasetSnapshot": {"dataset_id": dataset, "name": "n", "xact_id": "1"},
    }.items():
        call.manage(kind, body)
    call.manage("View", {**target, "view_type": "logs", "name": "n"}, **target)
    call.manage("Acl", grant, **target)
    assert len(call("aclBatchUpdate", body={"add_acls": [grant, grant]})["added_acls"]) == 1
    assert call("aclListOrg") == [call("deleteAcl", body=grant)]
    assert call("postAiSecret", body={"name": "n"}) == call("deleteAiSecret", body={"name": "n"})
    environment = call("createEnvironment", body={"name": "n", "slug": "s"})["id"]
    renamed = call("updateEnvironment", environment, {"name": "m"})
    assert call("listEnvironments")["objects"] == [call("getEnvironment", environment)] == [renamed]
    call("deleteEnvironment", environment)


def walk_accounts(call):
    org = call("getOrganization")["objects"][0]["id"]
    call("patchOrganizationId", org, {"is_universal_api": True})
    call.read_and_delete("Organization", org)
    invited = {"emails": ["new@example.com"], "service_accounts": [{"name": "ci", "token_name": "t"}]}
    user, account = call("patchOrganizationMembers", body={"invite_users": invited})["added_users"]
    call.read_and_delete("User", user["id"])
    token = {"name": "n", "service_account_id": account["id"]}
    call("deleteServiceToken", body={"id": call("postServiceToken", body=token)["id"]})
    call.read_and_delete("ServiceToken", call("putServiceToken", body=token)["id"])
    call.local.add_api_key()
    call.read_and_delete("ApiKey", call("getApiKey")["objects"][0]["id"])


def walk_rows(call, project, dataset, experiment):
    for kind, id in {"ProjectLogs": project, "Dataset": dataset, "Experiment": experiment}.items():
        call(f"post{kind}IdInsert", id, {"events": [SPAN]})
        call(f"post{kind}IdFeedback", id, {"feedback": [{"id": "a", "comment": "c", "tags": ["u"]}]})
        (row,) = call(f"post{kind}IdFetch", id, {})["events"]
        assert call(f"get{kind}IdFetch", id)["events"] == [row]
    inserted = call("postCrossObjectInsert", body={"dataset": {dataset: {"events": [{"id": "b"}]}}})
    assert inserted == {"dataset": {dataset: {"row_ids": ["b"]}}}
    call("getDatasetIdSummarize", dataset, summarize_data="true")
    call("getExperimentIdSummarize", experiment, summarize_scores="true")
    function = {"function_id": call.local.register_function(project, "one", lambda input: 1)}
    call("postFunctionIdInvoke", function["function_id"], {})
    run = {"project_id": project, "data": {"dataset_id": dataset}, "task": function, "scores": [function]}
    call("evalLaunch", body=run)
    call("getFunction")


def test_every_operation_answers_as_the_document_says(call, project, dataset, experiment):
    call("getIndex")
    walk_resources(call, project, dataset)
    walk_accounts(call)
    walk_rows(call, project, dataset, experiment)
    assert call.called == call.operations.keys()
    assert call.problems == []
