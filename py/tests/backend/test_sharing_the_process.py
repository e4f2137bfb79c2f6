"""The backend shares its process with the program that it serves, and its lock with other requests."""

from braintrust._local.service import database


def test_an_insert_takes_few_statements(local, http, project):
    statements = []
    local._service.store._db.set_trace_callback(statements.append)
    events = [{"id": str(n), "input": n} for n in range(1000)]
    http.ok(
        "POST", f"/v1/project_logs/{project}/insert", {"events": [*events, {"id": "0", "output": 1, "_is_merge": True}]}
    )
    assert len(statements) < 50
    assert [(row["input"], row["output"]) for row in local.rows() if row["id"] == "0"] == [(0, 1)]


def test_a_long_read_lets_writes_in_and_counts_them(http, experiment, monkeypatch):
    path = f"/v1/experiment/{experiment}"
    http.ok("POST", f"{path}/insert", {"events": [{"id": str(n), "scores": {"s": 1}} for n in range(2500)]})
    late = [{"id": "0", "scores": {"s": 0}}, {"id": "2499", "scores": {"s": 0}}]
    steps = []

    def give_way(store):
        steps.append(None)
        if len(steps) == 2:
            raise database.TurnOver

    monkeypatch.setattr(database.Store, "give_way", give_way)
    monkeypatch.setattr(database, "sleep", lambda _: http.ok("POST", f"{path}/insert", {"events": late}))
    assert http.ok("GET", f"{path}/summarize", summarize_scores="true")["scores"]["s"]["score"] == 2498 / 2500
