import uuid

import pytest


def names(http, kind="project", **query):
    return [each["name"] for each in http.ok("GET", f"/v1/{kind}", **query)["objects"]]


def test_lists_page_in_both_directions(http):
    ids = {name: http.create("project", name=name)["id"] for name in "abcde"}
    assert names(http, limit=2) == ["e", "d"]
    assert names(http, limit=2, starting_after=ids["d"]) == ["c", "b"]
    assert names(http, limit=2, ending_before=ids["a"]) == ["c", "b"]
    assert names(http, ids=[ids["a"], ids["c"]]) == ["c", "a"]
    assert names(http, limit=0) == names(http, org_name="another") == []
    http.ok("DELETE", f"/v1/project/{ids['d']}")
    assert names(http, starting_after=ids["d"]) == ["c", "b", "a"]


def test_an_existing_project_is_announced_and_left_alone(http):
    first, second = (http.post("/v1/project", json={"name": "p", "description": text}) for text in "ab")
    assert "x-bt-found-existing" not in first.headers
    assert (second.headers["x-bt-found-existing"], second.json()) == ("true", first.json())


def test_patch_merges_and_cannot_clear_a_field_or_take_a_name(http, project, dataset):
    path = f"/v1/dataset/{dataset}"
    http.ok("PATCH", path, {"description": "d", "metadata": {"a": {"x": 1}}})
    patched = http.ok("PATCH", path, {"description": None, "metadata": {"a": {"y": 2}}})
    assert (patched["description"], patched["metadata"]) == ("d", {"a": {"x": 1, "y": 2}})
    http.create("dataset", project_id=project, name="taken")
    assert http.patch(path, json={"name": "taken"}).status_code == 400


def test_group_members_are_added_and_removed(http):
    group = http.create("group", name="g", member_users=["a", "b"])["id"]
    patched = http.ok("PATCH", f"/v1/group/{group}", {"add_member_users": ["b", "c"], "remove_member_users": ["a"]})
    assert patched["member_users"] == ["b", "c"]
    invite = {"invite_users": {"emails": ["new@example.com"], "group_name": "g"}}
    (added,) = http.ok("PATCH", "/v1/organization/members", invite)["added_users"]
    assert http.ok("GET", f"/v1/group/{group}")["member_users"] == ["b", "c", added["id"]]


def test_deleting_a_project_deletes_what_it_holds(local, http, project, experiment):
    http.log({}, experiment_id=experiment)
    http.ok("DELETE", f"/v1/project/{project}")
    assert http.get(f"/v1/experiment/{experiment}").status_code == 403
    assert local.objects("experiment") == local.rows() == []


def test_organizations_share_nothing(local, connect, http, experiment):
    other = connect(local, local.add_api_key(org_name="other"))
    assert other.ok("POST", "/api/apikey/login")["org_info"][0]["name"] == "other"
    assert names(other) == []
    assert other.post("/logs3", json={"rows": [{"experiment_id": experiment}]}).status_code == 403
    assert names(connect(local, local.add_api_key())) == ["shop"]


def test_keys_are_checked_and_can_be_revoked(local, connect):
    assert connect(local, "wrong").get("/ping").status_code == 401
    http = connect(local, local.add_api_key("second"))
    assert http.get("/ping").status_code == 200
    local.revoke_api_key("second")
    assert http.get("/ping").status_code == 401


def test_a_secret_is_never_given_back(http):
    created = http.create("ai_secret", name="n", secret="a-long-enough-secret")
    assert created["preview_secret"] == "...cret"
    assert "enough" not in http.get("/v1/ai_secret").text


def test_legacy_registration(http):
    register = {"project_name": "p", "experiment_name": "e"}
    first = http.ok("POST", "/api/experiment/register", register)["experiment"]
    assert http.ok("POST", "/api/experiment/register", {**register, "update": True})["experiment"] == first
    second = http.ok("POST", "/api/experiment/register", {**register, "base_experiment": "e"})["experiment"]
    assert (second["name"][:2], second["base_exp_id"]) == ("e-", first["id"])
    assert "base experiment" in http.post("/api/experiment/register", json={**register, "base_experiment": "x"}).text
    assert http.ok("POST", "/api/experiment/get", register) == [first]
    found = [http.ok("POST", "/api/dataset/register", {"project_name": "p"}) for _ in range(2)]
    assert [each["found_existing"] for each in found] == [False, True]
    assert http.ok("GET", "/api/project", id=first["project_id"]) == found[0]["project"]


def test_legacy_snapshots(http, dataset):
    snapshot = {"dataset_id": dataset, "dataset_snapshot_name": "v1", "xact_id": "1"}
    id = http.ok("POST", "/api/dataset_snapshot/register", snapshot)["dataset_snapshot"]["id"]
    http.ok("POST", "/api/dataset_snapshot/register", {**snapshot, "xact_id": "2", "update": True})
    http.ok("POST", "/api/dataset_snapshot/patch_id", {"id": id, "name": "v2"})
    (found,) = http.ok("GET", "/api/dataset_snapshot/get", dataset_id=dataset)
    assert (found["name"], found["xact_id"]) == ("v2", "2")
    http.ok("POST", "/api/dataset_snapshot/delete_id", {"id": id})
    assert http.ok("POST", "/api/dataset_snapshot/get", {"id": id}) == []


@pytest.mark.parametrize(
    ("line", "body", "status", "cause"),
    [
        ("POST /v1/project", "{}", 400, "name is required"),
        ("POST /v1/project", '{"name": 3}', 400, "name must be a string"),
        ("POST /v1/project", "[]", 400, "must be a JSON object"),
        ("POST /v1/project", '{"name": NaN}', 400, "not valid JSON"),
        ("POST /v1/project", '{"name": "p", "settings": {"a": 1e999}}', 400, "out of range"),
        ("POST /v1/project", b"\xff", 400, "not valid JSON"),
        pytest.param("POST /v1/project", "[" * 500_000, 400, "nested too deeply", id="deep"),
        ("POST /v1/project", '{"name": "p", "org_name": "x"}', 400, "organization x"),
        ("POST /v1/dataset", f'{{"name": "d", "project_id": "{uuid.UUID(int=1)}"}}', 400, "does not exist"),
        ("GET /v1/project?limit=-1", "", 400, "limit must be"),
        ("POST /v1/proxy/embeddings", "{}", 501, "does not implement POST /v1/proxy/embeddings"),
    ],
)
def test_bad_requests_name_their_cause(local, http, line, body, status, cause):
    response = http.request(*line.split(), data=body)
    assert (response.status_code, cause in response.text) == (status, True), response.text
    assert local.objects("project") == []


def test_repo_info_is_null_unless_it_was_given(http, project):
    for given in ({}, {"repo_info": {"commit": "abc"}}):
        made = http.ok("POST", "/v1/experiment", {"project_id": project, "ensure_new": True, **given})
        assert (
            made["repo_info"] == http.ok("GET", f"/v1/experiment/{made['id']}")["repo_info"] == given.get("repo_info")
        )
