import json
import pickle

import pytest
from hypothesis import given, strategies as st

from braintrust import (
    CaseCounts,
    DatasetSummary,
    DataSummary,
    ExperimentSummary,
    SummaryFailed,
    SummarySkipped,
    SummarySuccess,
)
from braintrust.api import BraintrustHTTPError

BANNER = "\n=========================SUMMARY=========================\n"
RESPONSE = {
    "scores": {
        "acc": {"name": "acc", "score": 0.5, "diff": -0.25, "improvements": 1, "regressions": 2},
        "length": {"name": "length", "score": 0.05, "diff": 0, "improvements": 0, "regressions": 0},
        "new": {"name": "new", "score": 1, "improvements": 0, "regressions": 0},
    },
    "metrics": {
        "duration": {"name": "duration", "metric": 1.5, "unit": "s", "diff": 0.1, "improvements": 1, "regressions": 0},
        "tokens": {"name": "tokens", "metric": 30, "unit": "tok", "diff": -4, "improvements": 2, "regressions": 0},
        "errors": {"name": "errors", "metric": 0, "unit": "", "improvements": 0, "regressions": 0},
    },
}
ERROR = BraintrustHTTPError(
    method="GET",
    url="http://127.0.0.1/summarize",
    status_code=503,
    response_body="busy",
    response_headers={"x-request-id": "r1"},
    attempts=4,
    retryable=True,
)


def summary_of(comparison, cases=None):
    return ExperimentSummary("p", "pid", "eid", "new", "http://p", "http://e", "old", comparison, cases)


def test_printed_form_shows_a_metric_change_in_its_own_unit():
    assert str(summary_of(SummarySuccess.from_dict(RESPONSE))) == BANNER + (
        "new compared to old:\n"
        "50.00% (-25.00%) 'acc'    score\t(1 improvements, 2 regressions)\n"
        "05.00% (-) 'length' score\t(0 improvements, 0 regressions)\n"
        "100.00% 'new'    score\n"
        "\n"
        "1.50s (+0.10s) 'duration'\t(1 improvements, 0 regressions)\n"
        "30tok (-4tok) 'tokens'  \t(2 improvements, 0 regressions)\n"
        "\n"
        "See results for new at http://e"
    )


def test_a_metric_is_printed_unless_it_is_zero_and_unchanged():
    metrics = {"never_logged": {"metric": 0, "diff": 0}, "errors": {"metric": 0, "diff": -2}, "calls": {"metric": 3}}
    summary = summary_of(SummarySuccess.from_dict({"metrics": metrics}))
    assert str(summary.comparison) == "0 (-2) 'errors'\t(0 improvements, 0 regressions)\n3 calls"
    assert summary.metrics.keys() == summary.as_dict()["metrics"].keys() == metrics.keys()


def test_keys_come_in_the_official_order():
    data = summary_of(SummarySuccess.from_dict(RESPONSE)).as_dict()
    assert " ".join(data) == (
        "project_name project_id experiment_id experiment_name project_url experiment_url "
        "comparison_experiment_name comparison scores metrics"
    )
    assert list(data["comparison"]) == ["scores", "metrics", "status"]
    assert " ".join(data["scores"]["acc"]) == "name _longest_score_name score improvements regressions diff"
    assert " ".join(data["metrics"]["tokens"]) == "name _longest_metric_name metric unit improvements regressions diff"
    assert data["scores"] == data["comparison"]["scores"]


@pytest.mark.parametrize("cases", [None, CaseCounts(10, 9, {"judge": 1})])
@pytest.mark.parametrize(
    "comparison", [SummarySuccess.from_dict(RESPONSE), SummarySkipped("not asked"), SummaryFailed.from_error(ERROR)]
)
def test_round_trips(comparison, cases):
    summary = summary_of(comparison, cases)
    assert ExperimentSummary.from_dict_deep(json.loads(summary.as_json())) == summary
    assert ExperimentSummary.from_dict(summary.as_dict()) == summary
    assert pickle.loads(pickle.dumps(summary)) == summary


@given(st.dictionaries(st.text(), st.tuples(st.none() | st.floats(0, 1), st.none() | st.floats(-1, 1))))
def test_any_scores_print_and_round_trip(scores):
    entries = {name: {"score": score, "diff": diff} for name, (score, diff) in scores.items()}
    summary = summary_of(SummarySuccess.from_dict({"scores": entries}))
    assert all(f"'{name}'" in str(summary) for name in scores)
    assert ExperimentSummary.from_dict(json.loads(summary.as_json())) == summary


def test_older_shape_has_only_top_level_scores():
    summary = summary_of(SummarySuccess.from_dict(RESPONSE))
    older = summary.as_dict()
    del older["comparison"]
    assert ExperimentSummary.from_dict_deep(older) == summary


def test_comparison_wins_over_the_mirrored_scores():
    data = {**summary_of(SummaryFailed.from_error(ERROR)).as_dict(), **RESPONSE}
    assert ExperimentSummary.from_dict(data).scores == {}


@pytest.mark.parametrize(
    ("data", "message"), [({}, "neither"), ({"comparison": {"status": "pending"}, "scores": {}}, "'pending'")]
)
def test_what_is_no_summary_is_not_read_as_an_empty_success(data, message):
    with pytest.raises(ValueError, match=message):
        ExperimentSummary.from_dict({"project_name": "p", "experiment_name": "e", **data})


def test_unknown_fields_are_tolerated():
    success = SummarySuccess.from_dict({"scores": {"a": {"score": 1, "p95": 2}}, "metrics": None, "extra": 1})
    assert success.scores["a"].score == 1
    assert ExperimentSummary.from_dict({**summary_of(success).as_dict(), "extra": 1}) == summary_of(success)
    assert DataSummary.from_dict({"new_records": 1, "total_records": 2, "bytes": 3}) == DataSummary(1, 2)


def test_failure_says_unavailable_and_keeps_the_error():
    summary = summary_of(SummaryFailed.from_error(ERROR))
    assert "summary unavailable" in str(summary)
    comparison = json.loads(summary.as_json())["comparison"]
    assert comparison["status"] == "failed"
    assert comparison["reason"].startswith("summary unavailable")
    error = comparison["error"]
    assert (error["status_code"], error["response_body"], error["request_id"]) == (503, "busy", "r1")


def test_crashes_are_printed():
    printed = str(summary_of(SummarySuccess.from_dict(RESPONSE), CaseCounts(10, 9, {"judge": 1})))
    assert "INCOMPLETE: 9 of 10 cases crashed\nINCOMPLETE: scorer 'judge' crashed on 1 of 10 cases" in printed
    assert "INCOMPLETE" not in str(summary_of(SummarySkipped("not asked"), CaseCounts(10)))


def test_fields_can_be_read_by_key():
    summary = summary_of(SummarySuccess.from_dict(RESPONSE))
    assert summary["scores"]["acc"]["score"] == 0.5
    with pytest.raises(KeyError):
        summary["nothing"]


@pytest.mark.parametrize(
    ("counts", "line"), [(DataSummary(1, 2), "Total records: 2 (1 new or updated records)\n"), (None, "")]
)
def test_dataset_summary(counts, line):
    summary = DatasetSummary("p", "d", "http://p", "http://d", counts)
    assert str(summary) == f"{BANNER}{line}See results for all datasets in p at http://p\nSee results for d at http://d"
    assert DatasetSummary.from_dict_deep(json.loads(summary.as_json())) == summary
