import json

import pytest

ROWS = [
    {"id": "a", "input": "it's", "metadata": {"n": 1}, "root_span_id": "r"},
    {"id": "b", "input": "x", "metadata": {"n": 3}, "root_span_id": "r"},
    {"id": "c", "input": "x", "metadata": {"n": 2}},
    {"id": "d"},
]


@pytest.fixture
def source(http, experiment):
    http.log(*ROWS, experiment_id=experiment)
    return f"experiment('{experiment}')"


def tree(name, id, **clauses):
    call = {"op": "function", "name": {"op": "ident", "name": [name]}, "args": [{"op": "literal", "value": id}]}
    return {"select": [{"op": "star"}], "from": call, **clauses}


@pytest.mark.parametrize(
    ("clauses", "ids"),
    [
        ("", "dcba"),
        ("WHERE input = 'it''s'", "a"),
        (r"WHERE input = 'it\'s'", "a"),
        ("WHERE input != 'x'", "a"),
        ("WHERE NOT input = 'x'", "a"),
        ("WHERE input IS NULL OR input != 'x'", "da"),
        ("WHERE input != null AND (metadata.n - 1 >= 2 OR id = 'a')", "ba"),
        ("WHERE metadata.n IN (1, 2)", "ca"),
        ("WHERE metadata.n = true", ""),
        ("WHERE root_span_id = 'r' AND metadata.n > -1", "ba"),
        ("WHERE false", ""),
        ("ORDER BY metadata.n DESC LIMIT 3;", "bca"),
        ("ORDER BY input DESC, metadata.n", "cbad"),
    ],
)
def test_sql(http, source, clauses, ids):
    rows = http.ok("POST", "/btql", {"query": f"SELECT id FROM {source} {clauses}"})["data"]
    assert rows == [{"id": id} for id in ids]


def test_aggregates_have_no_cursor(http, source):
    query = f"select count(*) as rows, count(input) as inputs, max(metadata.n) as top from {source}"
    answer = http.ok("POST", "/btql", {"query": query})
    assert (answer["data"], "cursor" in answer) == ([{"rows": 4, "inputs": 3, "top": 3}], False)


def test_jsonl_pages_by_the_header(http, source):
    query, found = f"select: id | from: {source} spans | limit: 3", []
    cursor = ""
    while (response := http.post("/btql", json={"query": query + cursor, "fmt": "jsonl"})).text:
        found.append([json.loads(line)["id"] for line in response.text.splitlines()])
        cursor = f" | cursor: '{response.headers['x-bt-cursor']}'"
    assert (found, "x-bt-cursor" in response.headers) == ([["d", "c", "b"], ["a"]], False)


def test_an_outdated_version_cannot_pass_a_filter_that_the_current_one_fails(http, dataset):
    version = http.log({"id": "a", "input": 1}, {"id": "b", "input": 1}, dataset_id=dataset)
    http.log({"id": "a", "input": 2}, dataset_id=dataset)
    query = f"SELECT id FROM dataset('{dataset}') WHERE input = 1"
    first = http.ok("POST", "/btql", {"query": query})
    assert first["data"] == [{"id": "b"}]
    assert http.ok("POST", "/btql", {"query": f"{query} OFFSET '{first['cursor']}'"})["data"] == []
    assert len(http.ok("POST", "/btql", {"query": query, "version": version})["data"]) == 2


def test_the_audit_log_of_rows_includes_deletions(http, dataset):
    writes = [{}, {}, {"_is_merge": True, "input": 1}, {"_object_delete": True}]
    versions = [http.log(write, id="a", dataset_id=dataset) for write in writes]
    entries = http.ok("POST", "/btql", {"query": tree("dataset", dataset), "audit_log": True})["data"][::-1]
    assert [entry["_xact_id"] for entry in entries] == versions
    assert [entry["audit_data"]["action"] for entry in entries] == ["upsert", "upsert", "merge", "delete"]


def test_prompt_history(http, project):
    created = http.create("prompt", project_id=project, name="p", slug="p")
    patched = http.ok("PATCH", f"/v1/prompt/{created['id']}", {"description": "d"})
    http.create("prompt", project_id=project, name="other", slug="other")
    same_id = {"op": "eq", "left": {"op": "ident", "name": ["id"]}, "right": {"op": "literal", "value": created["id"]}}
    query = tree("project_prompts", project, filter=same_id)
    history = http.ok("POST", "/btql", {"query": query, "audit_log": True})
    assert [(row["_xact_id"], row["audit_data"]["action"]) for row in history["data"]] == [
        (patched["_xact_id"], "merge"),
        (created["_xact_id"], "upsert"),
    ]
    rest = http.ok("POST", "/btql", {"query": {**query, "cursor": history["cursor"]}, "audit_log": True})
    assert rest["data"] == []
    assert len(http.ok("POST", "/btql", {"query": query})["data"]) == 1


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM {} GROUP BY input",
        "SELECT * FROM {} WHERE input LIKE 'x%'",
        "SELECT * FROM {} WHERE lower(input) = 'x'",
        "SELECT * FROM {} WHERE input > 1",
        'SELECT * FROM {} WHERE "input" = 1',
        "SELECT * FROM {} ORDER BY 1",
        "SELECT estimated_cost FROM {}",
        "SELECT avg(metadata.n) AS n FROM {}",
        "SELECT id, count(*) AS n FROM {}",
        "SELECT * FROM {} LIMIT 1 OFFSET 2",
        "select: * | from: {} summary",
        "select: * | from: {} | sample: 1",
        "SELECT DISTINCT input FROM {}",
        "SELECT input i FROM {}",
        "SELECT metadata.n * 2 AS n FROM {}",
        "SELECT * FROM {} WHERE created > now() - interval 1 day",
        "SELECT * FROM {} WHERE input NOT IN (1)",
        "SELECT * FROM {} WHERE coalesce(input, 1) = 1",
        "SELECT * FROM (SELECT * FROM {})",
        "dimensions: input | from: {}",
    ],
)
def test_the_rest_of_the_language_is_refused_not_guessed(http, source, query):
    response = http.post("/btql", json={"query": query.format(source)})
    assert (response.status_code, "does not implement" in response.text) == (501, True), response.text


@pytest.mark.parametrize(
    "query",
    [
        "SELEC * FROM {}",
        "SELECT * FORM {}",
        "SELECT id FORM {}",
        "SELECT * FROM {} WHER input = 1",
        "SELECT * FROM {} WHERE input =",
        "SELECT * FROM {} WHERE (input = 1",
        "SELECT * FROM {} WHERE input = 1)",
        "SELECT * FROM {} WHERE input = 'open",
        "SELECT * FROM {} WHERE input = 1 ADN id = 'a'",
        "SELECT * FROM {} WHERE input IS NUL",
        "SELECT * FROM {} WHERE inptu = 1",
        "SELECT * FROM {} ORDER input",
        "SELECT * FROM datset('id')",
        "select: * | from: {} | limt: 1",
        "select: * | from {} | filter input = 1",
    ],
)
def test_a_typo_is_a_syntax_error(http, source, query):
    response = http.post("/btql", json={"query": query.format(source)})
    assert (response.status_code, "Syntax error" in response.text) == (400, True), response.text
