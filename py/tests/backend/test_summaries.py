import itertools

import pytest

numbers = itertools.count()


def case(input, score, **root):
    """A trace as Eval logs it, with the score on a child."""
    trace = {"root_span_id": f"trace-{next(numbers)}"}
    return [{**trace, "input": input, **root}, {**trace, "span_parents": ["root"], "scores": {"s": score}}]


@pytest.fixture
def run(http, project):
    def run(name, *cases, **fields):
        id = http.create("experiment", project_id=project, name=name, **fields)["id"]
        http.log(*itertools.chain(*cases), experiment_id=id)
        return id

    return run


def summary(http, id, **query):
    return http.ok("GET", f"/v1/experiment/{id}/summarize", summarize_scores="true", **query)


def test_a_first_experiment_has_no_baseline(http, run):
    first = run("first", case("a", 1), case("b", 0), case("c", None))
    run("later")
    assert "comparison_experiment_name" not in summary(http, first)
    assert summary(http, first)["scores"] == {"s": {"name": "s", "score": 0.5, "improvements": 0, "regressions": 0}}
    assert http.post("/api/base_experiment/get_id", json={"id": first}).status_code == 400


def test_examples_are_paired_by_input(http, run):
    run("before", case({"x": 1, "y": 2}, 0), case("b", 1), case("c", 1), case("only before", 0))
    after = run("after", case("c", 1), case("b", 0.5), case({"y": 2, "x": 1}, 1), case("only after", 0.5))
    expected = {"name": "s", "score": 0.75, "diff": 0.25, "improvements": 1, "regressions": 1}
    assert summary(http, after)["scores"] == {"s": expected}


def test_rounding_is_not_a_regression(http, run):
    run("three trials", *(case("a", 0.1) for _ in range(3)))
    entry = summary(http, run("one trial", case("a", 0.1)))["scores"]["s"]
    assert (entry["diff"], entry["regressions"]) == (0, 0)


def test_the_comparison_key_of_the_project_pairs_examples(http, project, run):
    http.ok("PATCH", f"/v1/project/{project}", {"settings": {"comparison_key": "input.id"}})
    run("before", case({"id": 1, "at": 1}, 0))
    assert summary(http, run("after", case({"id": 1, "at": 2}, 1)))["scores"]["s"]["improvements"] == 1


def test_baseline_precedence(http, project, run):
    a, b, _ = (run(name) for name in "abc")
    plain, based = run("plain"), run("based", base_exp_id=b)

    def baseline(id, **query):
        return summary(http, id, **query)["comparison_experiment_name"]

    assert [baseline(plain), baseline(based), baseline(based, comparison_experiment_id=a)] == ["c", "b", "a"]
    http.ok("PATCH", f"/v1/project/{project}", {"settings": {"baseline_experiment_id": a}})
    assert [baseline(plain), baseline(based)] == ["a", "b"]
    assert http.ok("POST", "/api/base_experiment/get_id", {"id": plain})["base_exp_name"] == "a"


def test_metrics_cover_the_trace_but_not_its_scorers(http, run):
    spans = case("a", 1, metrics={"start": 1, "end": 3})
    child = {**spans[1], "scores": None, "metrics": {"prompt_tokens": 3, "completion_tokens": 4}}
    spans.append({**child, "span_attributes": {"type": "llm"}, "error": "failed"})
    spans.append({**child, "span_attributes": {"type": "llm", "purpose": "scorer"}})
    metrics = http.ok("GET", "/experiment-comparison2", experiment_id=run("e", spans))["metrics"]
    assert {name: entry["metric"] for name, entry in metrics.items() if entry["metric"]} == {
        "llm_calls": 1,
        "errors": 1,
        "llm_errors": 1,
        "duration": 2,
        "prompt_tokens": 3,
        "completion_tokens": 4,
        "total_tokens": 7,
    }
