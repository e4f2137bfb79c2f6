import threading

import pytest

from braintrust.testing.faults import CutBody


def test_versions_and_environments(local, http, project):
    fields = {"project_id": project, "name": "p", "slug": "a/b"}
    first, second = (http.ok("PUT", "/v1/prompt", {**fields, "description": text}) for text in ("one", "two"))

    def load(**selector):
        found = http.ok("GET", "/v1/prompt", project_name="shop", slug="a/b", **selector)["objects"]
        return [each["description"] for each in found]

    pretty = f"{int(first['_xact_id']) * 205891132094649 % 2**64:016x}"
    assert [load(), load(version=first["_xact_id"]), load(version=pretty)] == [["two"], ["one"], ["one"]]
    assert load(version="1") == load(environment="staging") == []
    local.assign_environment("prompt", first["id"], "staging", first["_xact_id"])
    assert load(environment="staging") == ["one"]
    assert http.get("/v1/prompt", params={"version": pretty, "environment": "staging"}).status_code == 400
    http.ok("DELETE", f"/v1/prompt/{second['id']}")
    assert load() == load(version=pretty) == []


def test_environment_assignments(http, dataset):
    path, body = f"/environment-object/dataset/{dataset}", {"environment_slug": "prod", "object_version": "1"}
    assert http.post(path, json=body).status_code == 400
    http.ok("POST", "/environment", {"name": "Production", "slug": "prod"})
    assert [http.post(path, json=body).status_code for _ in range(2)] == [200, 400]
    moved = http.ok("PUT", f"{path}/prod", {"object_version": "2"})
    assert http.ok("GET", path)["objects"] == [http.ok("GET", f"{path}/prod")] == [moved]
    assert [http.delete(f"{path}/prod").status_code for _ in range(2)] == [200, 400]


def test_insert_functions_is_atomic_and_follows_if_exists(local, http, project):
    def insert(slugs, name, if_exists):
        entry = {"project_id": project, "name": name, "function_data": {"type": "prompt"}, "if_exists": if_exists}
        response = http.post("/insert-functions", json={"functions": [{**entry, "slug": slug} for slug in slugs]})
        return response.status_code, [each["name"] for each in local.objects("prompt")]

    assert insert("a", "first", "error") == (200, ["first"])
    assert insert("ba", "second", "error") == (400, ["first"])
    assert insert("ba", "third", "ignore") == (200, ["first", "third"])
    assert insert("a", "fourth", "replace") == (200, ["fourth", "third"])


@pytest.fixture
def invoke(local, http):
    def invoke(handler, **fields):
        local.register_function("shop", "f", handler)
        return http.post("/function/invoke", json={"project_name": "shop", "slug": "f", **fields}, stream=True)

    return invoke


def failing(input):
    yield "part"
    raise KeyError("why")


def test_plain_invocation(invoke):
    assert invoke(lambda input, metadata: [input, metadata], input=1, metadata={"a": 2}).json() == [1, {"a": 2}]
    assert invoke(lambda input: (letter for letter in input), input="aé").json() == "aé"
    failed = invoke(failing)
    assert (failed.status_code, failed.json()["Message"]) == (500, "KeyError: 'why'")


def test_each_event_is_sent_as_it_is_yielded(invoke):
    received = threading.Event()

    def handler(input):
        yield "é"
        yield "console", {"waited": received.wait(30)}

    chunks = invoke(handler, stream=True).iter_content(None)
    assert next(chunks) == 'event: text_delta\ndata: "é"\n\n'.encode()
    received.set()
    assert b"".join(chunks) == b'event: console\ndata: {"waited": true}\n\nevent: done\ndata: \n\n'


def test_a_stream_reports_an_exception_as_an_event(invoke):
    assert "event: error\ndata: \"KeyError: 'why'\"\n\nevent: done" in invoke(failing, stream=True).text


def test_a_cut_stream_lacks_its_end(local, invoke):
    local.fault("invoke", CutBody())
    chunks = invoke(lambda input: {"a": 1}, stream=True).iter_content(None)
    assert next(chunks) == b'event: json_delta\ndata: {"a": 1}\n\n'
    with pytest.raises(OSError, match="ended prematurely"):
        next(chunks)


def test_a_handler_may_use_the_backend(local, invoke):
    assert invoke(lambda input: len(local.objects("project"))).json() == 1


def test_what_has_no_callable_is_not_run(local, http, project):
    id = http.create("prompt", project_id=project, name="p", slug="p")["id"]
    assert http.post(f"/v1/function/{id}/invoke", json={}).status_code == 501
    assert http.post("/function/invoke", json={"project_name": "shop", "slug": "missing"}).status_code == 400
    listing = {"project_id": project, "sandbox_spec": {"snapshot_ref": "im-1"}}
    assert http.post("/function/sandbox-list", json=listing).status_code == 501
    local.register_sandbox("im-1", ["greeting"])
    assert http.ok("POST", "/function/sandbox-list", listing) == {"greeting": {"parameters": {}, "scores": []}}


def test_a_launched_eval_runs_the_registered_functions(local, http, project):
    local.register_function("shop", "halve", lambda input: 4 / input)
    local.register_function(None, "Exact", lambda input: float(input["output"] == input["expected"]))
    run = {
        "project_id": project,
        "data": {"data": [{"input": input, "expected": 2} for input in (2, 1, 0)]},
        "task": {"project_name": "shop", "slug": "halve"},
        "scores": [{"global_function": "Exact"}],
    }
    assert http.ok("POST", "/v1/eval", run)["scores"]["Exact"]["score"] == 0.5
    assert [(row["output"], bool(row["error"])) for row in local.rows()] == [(2, False), (4, False), (None, True)]
    assert http.post("/v1/eval", json={**run, "stream": True}).status_code == 501
