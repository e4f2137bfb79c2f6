import pytest
from hypothesis import HealthCheck, given, settings, strategies as st


def pages(http, path, **options):
    found = []
    while (page := http.ok("POST", f"{path}/fetch", options))["events"]:
        found.append(page["events"])
        options["cursor"] = page["cursor"]
    assert "cursor" not in page
    return found


FIRST = {"input": {"a": {"x": 1}, "list": [1, 2]}, "output": "o", "tags": ["t"], "span_id": "s", "root_span_id": "r"}


@pytest.mark.parametrize(
    ("update", "expected"),
    [
        ({"input": {"a": {"y": 2}, "list": [3]}}, {"input": {"a": {"x": 1, "y": 2}, "list": [3]}, "output": "o"}),
        ({"input": {"a": {"y": 2}}, "_merge_paths": [["input", "a"]]}, {"input": {"a": {"y": 2}, "list": [1, 2]}}),
        ({"_array_delete": [{"path": ["input", "list"], "delete": [1]}]}, {"input": {"a": {"x": 1}, "list": [2]}}),
        ({"output": None}, {"output": None}),
        ({"tags": ["u", "t"]}, {"tags": ["t", "u"]}),
        ({"tags": ["u"], "_merge_paths": [["tags"]]}, {"tags": ["u"]}),
        ({"span_id": "x", "root_span_id": "x", "span_parents": ["x"]}, {"span_id": "s", "span_parents": None}),
        ({"_is_merge": False, "input": 1}, {"input": 1, "output": None, "tags": None}),
    ],
)
def test_write_rules(local, http, experiment, update, expected):
    http.log(FIRST, {"_is_merge": True, **update}, id="a", experiment_id=experiment)
    (row,) = local.rows(experiment="first")
    assert {name: row[name] for name in expected} == expected


def test_rows_go_to_their_own_destinations(local, http, project, dataset, experiment):
    routes = [{"project_id": project, "log_id": "g"}, {"dataset_id": dataset}, {"experiment_id": experiment}]
    routes.append({"prompt_session_id": "playground", "log_id": "x"})
    http.log(*({"id": "same", "input": index, **route} for index, route in enumerate(routes)))
    found = [local.rows(project="shop"), local.rows(dataset="cases"), local.rows(experiment=experiment), local.rows()]
    assert [[row["input"] for row in rows] for rows in found] == [[0], [1], [2], [0, 1, 2, 3]]
    with pytest.raises(LookupError, match=r"no experiment 'frist'\. It has: \['first'\]"):
        local.rows(experiment="frist")


def test_a_comment_may_precede_its_row_and_be_sent_twice(local, http, experiment):
    comment = {"id": "c", "origin": {"id": "a"}, "comment": {"text": "hello"}}
    http.log(comment, {"id": "a"}, comment, experiment_id=experiment)
    (row,) = local.rows()
    assert [each["comment"] for each in row["comments"]] == [{"text": "hello"}]


def test_parent_id_joins_a_trace(local, http, experiment):
    http.log({"id": "a", **FIRST}, {"id": "b", "_parent_id": "a"}, experiment_id=experiment)
    child = local.rows()[1]
    assert (child["root_span_id"], child["span_parents"], child["is_root"]) == ("r", ["s"], False)


@pytest.mark.parametrize(
    "bad",
    [
        {"scores": {"s": 2}},
        {"metadata": []},
        {"id": "\ud800"},
        {"experiment_id": None},
        {"id": "good", "_is_merge": True, "_merge_paths": [[{}]]},
    ],
)
def test_one_bad_row_rejects_the_whole_request(local, http, experiment, bad):
    rows = [{"experiment_id": experiment, "id": "good"}, {"experiment_id": experiment, **bad}]
    assert http.post("/logs3", json={"rows": rows}).status_code == 400
    assert local.rows() == []


def test_a_forbidden_project_refuses_its_rows(local, http, project, experiment):
    local.forbid(project)
    assert http.post("/logs3", json={"rows": [{"experiment_id": experiment}]}).status_code == 403
    local.allow(project)
    http.log({}, experiment_id=experiment)
    assert len(local.rows()) == 1


def test_a_page_holds_whole_traces(http, experiment):
    spans = [{"id": f"{trace}{index}", "root_span_id": trace} for index in range(2) for trace in "abc"]
    http.log(*spans, experiment_id=experiment)
    found = pages(http, f"/v1/experiment/{experiment}", limit=2)
    assert [[row["id"] for row in page] for page in found] == [["c1", "c0", "b1", "b0"], ["a1", "a0"]]


def test_a_later_page_repeats_a_replaced_row_but_not_a_deleted_one(http, dataset):
    http.log({"id": "gone"}, {"id": "a", "input": "old"}, {"id": "b"}, dataset_id=dataset)
    http.log({"id": "a", "input": "new"}, {"id": "gone", "_object_delete": True}, dataset_id=dataset)
    found = pages(http, f"/v1/dataset/{dataset}", limit=2)
    assert [[(row["id"], row["input"]) for row in page] for page in found] == [
        [("a", "new"), ("b", None)],
        [("a", "old")],
    ]


def test_restore_brings_back_a_version(local, http, dataset):
    version = http.log({"id": "a", "input": 1}, {"id": "same"}, dataset_id=dataset)
    http.log({"id": "a", "input": 2}, {"id": "b"}, dataset_id=dataset)
    path, body = f"/v1/dataset/{dataset}/restore", {"version": version}
    assert http.ok("POST", f"{path}/preview", body) == {"rows_to_restore": 1, "rows_to_delete": 1}
    assert http.ok("POST", path, body)["xact_id"] > version
    assert {row["id"]: row["input"] for row in local.rows()} == {"a": 1, "same": None}
    assert http.ok("POST", path, body) == {"xact_id": None, "rows_restored": 0, "rows_deleted": 0}


writes = st.tuples(st.sampled_from("abcd"), st.sampled_from(["replace", "merge", "delete"]), st.sampled_from("xyz"))


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(writes, min_size=1, max_size=5), min_size=1, max_size=4), st.integers(1, 3))
def test_first_occurrences_give_the_state_at_each_version(http, project, batches, limit):
    experiment = http.create("experiment", project_id=project)["id"]
    model, states = {}, {}
    for number, batch in enumerate(batches):
        rows = []
        for index, (id, action, trace) in enumerate(batch):
            value = {f"{number}.{index}": 1}
            flags = {"_is_merge": action == "merge", "_object_delete": action == "delete"}
            rows.append({"id": id, "input": value, "root_span_id": trace, **flags})
            old = model.pop(id, {})
            if action != "delete":
                model[id] = {**old, **value} if action == "merge" else value
        states[http.log(*rows, experiment_id=experiment)] = dict(model)
    for version, state in states.items():
        seen = {}
        for page in pages(http, f"/v1/experiment/{experiment}", limit=limit, version=version):
            for row in page:
                seen.setdefault(row["id"], row["input"])
        assert seen == state
