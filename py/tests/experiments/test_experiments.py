import json
import subprocess

import pytest

import braintrust
from braintrust.api import BraintrustHTTPError, BraintrustRetryExhaustedError
from braintrust.testing.faults import Status

AT_ONCE = {"Retry-After": "0"}


def run(name, *scores, **options):
    experiment = braintrust.init("p", name, **options)
    for n, score in enumerate(scores):
        experiment.log(input=n, output=f"out {n}", scores={"s": score})
    return experiment


def test_a_project_s_first_experiment_has_no_baseline_and_no_error(braintrust_local):
    experiment = run("first", 1, 0)
    summary = experiment.summarize()
    assert (summary.comparison_experiment_name, summary.scores["s"].score, summary.scores["s"].diff) == (
        None,
        0.5,
        None,
    )
    assert [request.status for request in braintrust_local.requests("getBaseExperiment")] == [400]
    assert experiment.fetch_base_experiment() is None


def test_the_baseline_is_the_given_one_else_the_named_one_else_the_last(braintrust_local):
    first = run("first", 0, 0)
    first.flush()
    run("second", 1, 1).flush()
    last = run("third", 1, 0)
    assert "third compared to second:" in str(last.summarize())
    assert last.fetch_base_experiment().name == "second"
    assert last.summarize(comparison_experiment_id=first.id).scores["s"].diff == 0.5
    assert run("named", 1, base_experiment="first").summarize().comparison_experiment_name == "first"


def test_a_missing_named_baseline_raises_and_creates_nothing(braintrust_local):
    with pytest.raises(ValueError, match="no base experiment named 'typo'"):
        _ = braintrust.init("p", "e", base_experiment="typo").id
    with pytest.raises(braintrust.BraintrustDeliveryError, match="no base experiment named 'typo'"):
        run("e", 1, base_experiment="typo").summarize()
    assert braintrust_local.objects("experiment") == []


def test_a_summary_that_keeps_failing_raises(braintrust_local):
    braintrust_local.fault("getExperimentIdSummarize", Status(503, AT_ONCE), times=None)
    with pytest.raises(BraintrustRetryExhaustedError):
        run("e", 1).summarize()
    assert len(braintrust_local.requests("getExperimentIdSummarize")) == 4


@pytest.mark.parametrize(
    ("answer", "attempts"),
    [
        (Status(503, AT_ONCE), 4),
        (Status(429, {"Retry-After": "48"}), 1),
        (Status(404), 1),
        (Status(200, body='{"base_exp_id": "00000000-0000-4000-8000-000000000000", "base_exp_name": "hidden"}'), 1),
    ],
)
def test_the_baseline_lookup_cannot_fail_a_summary(braintrust_local, caplog, answer, attempts):
    run("first", 0).flush()
    braintrust_local.fault("getBaseExperiment", answer, times=None)
    assert run("second", 1).summarize().comparison_experiment_name == "first"
    assert len(braintrust_local.requests("getBaseExperiment")) == attempts
    assert "could not be chosen by git ancestry" in caplog.text


def test_a_lenient_summary_says_that_it_is_unavailable(braintrust_local):
    braintrust_local.fault("getExperimentIdSummarize", Status(403, body="not yours"))
    summary = run("e", 1).summarize(strict=False)
    assert isinstance(summary.comparison, braintrust.SummaryFailed)
    assert (summary.experiment_name, summary.scores) == ("e", {})
    assert "summary unavailable" in str(summary).lower() and "not yours" in summary.as_json()
    assert braintrust.ExperimentSummary.from_dict_deep(json.loads(summary.as_json())) == summary


@pytest.mark.parametrize("body", ["<html>", {}, [], {"scores": "x"}])
def test_a_200_that_is_no_summary_is_no_success(braintrust_local, body):
    braintrust_local.fault("getExperimentIdSummarize", Status(200, body=body))
    with pytest.raises(braintrust.api.BraintrustAPIError):
        run("e", 1).summarize()


def test_without_scores_no_summary_is_requested(braintrust_local):
    assert isinstance(run("e", 1).summarize(False).comparison, braintrust.SummarySkipped)
    assert braintrust_local.requests("getExperimentIdSummarize") == []


def test_names_fields_and_links_to_a_dataset(braintrust_local):
    dataset = braintrust.init_dataset("p", "d")
    dataset.insert(input=1)
    first = braintrust.init(
        "p", "e", "about", dataset, {"id": dataset.id, "version": "7"}, metadata={"m": 1}, tags=["t"]
    )
    assert (first.name, first.description, first.metadata, first.project.name) == ("e", "about", {"m": 1}, "p")
    assert (first.dataset_id, first.dataset_version) == (dataset.id, dataset.version)
    assert braintrust_local.requests("postExperiment")[0].json()["parameters_version"] == "7"
    assert braintrust.init("p", "e").name.startswith("e-")
    again = braintrust.init(project_id=first.project.id, experiment="e", update=True)
    assert (again.id, again.project.name, braintrust.current_experiment()) == (first.id, "p", again)
    assert not hasattr(first, "no_such_field")


@pytest.mark.parametrize(
    "call",
    [
        lambda: braintrust.init(),
        lambda: braintrust.init("p", open=True),
        lambda: braintrust.init("p", "e", open=True, update=True),
        lambda: braintrust.init("p", dataset="a name"),
        lambda: braintrust.init("p").log(output=1, scores={}),
        lambda: braintrust.init("p").log(input=1, output=1),
        lambda: braintrust.init("p").fetch(batch_size=0),
    ],
)
def test_wrong_arguments_fail_at_once(braintrust_local, call):
    with pytest.raises(ValueError):
        call()
    assert braintrust_local.requests() == []


def test_reading_sees_own_rows_and_cases_come_from_roots(braintrust_local):
    experiment = run("e", 1)
    with experiment.start_span(input="traced", output="got", expected="wanted") as span:
        span.start_span(input="child").end()
    assert len(list(experiment)) == 3
    opened = braintrust.init("p", "e", open=True)
    assert [(case["input"], case["expected"]) for case in opened.as_dataset(1)] == [("traced", "wanted"), (0, "out 0")]
    assert opened.version == experiment.version == max(row["_xact_id"] for row in opened)


def test_opening_tells_a_missing_experiment_from_an_outage(braintrust_local):
    missing = braintrust.init("p", "nope", open=True)
    braintrust_local.fault("getExperiment", Status(503, AT_ONCE), times=4)
    with pytest.raises(BraintrustHTTPError, match="503"):
        list(missing)
    with pytest.raises(ValueError, match="no experiment named 'nope'"):
        list(missing)


def test_the_deprecated_shortcuts(braintrust_local):
    experiment = braintrust.init("p", "e")
    with pytest.warns(DeprecationWarning):
        braintrust.log(input=1, scores={"s": 1})
        assert braintrust.summarize().experiment_id == experiment.close()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("old\n")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-b", "work"], ["add", "."], [*identity, "commit", "-m", "Ünï\n\nbody"]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)
    (tmp_path / "file").write_text("é\n" * 100_000, encoding="utf-8")


def registered(backend, **options):
    assert braintrust.init("p", "e", **options).id
    return backend.requests("postExperiment")[-1].json()


@pytest.mark.parametrize(
    ("organization", "own", "fields"),
    [
        (None, None, set()),
        ({"collect": "none"}, ("all",), set()),
        ({"collect": "all", "new_key": 1}, ("none",), set()),
        (None, ("some", ["branch"]), {"branch"}),
        ({"collect": "some", "fields": ["commit", "dirty"]}, None, {"commit", "dirty"}),
        ({"collect": "some", "fields": ["commit", "dirty"]}, ("some", ["dirty", "git_diff"]), {"dirty"}),
    ],
)
def test_git_metadata_is_what_both_settings_allow(braintrust_local, checkout, organization, own, fields):
    braintrust_local.git_metadata = organization
    body = registered(braintrust_local, git_metadata_settings=own and braintrust.GitMetadataSettings(*own))
    assert body.get("repo_info", {}).keys() == fields
    assert ("ancestor_commits" in body) == ("commit" in fields)


def test_git_metadata_in_full_and_overridden(braintrust_local, checkout):
    braintrust_local.git_metadata = {"collect": "all"}
    body = registered(braintrust_local)
    info = body["repo_info"]
    assert (info["branch"], info["dirty"], info["commit_message"], info["tag"]) == ("work", True, "Ünï\n\nbody", None)
    assert 65_000 < len(info["git_diff"].encode()) <= 65_536 and body["ancestor_commits"] == []
    assert registered(braintrust_local, repo_info=braintrust.RepoInfo(commit="abc"))["repo_info"]["branch"] is None


def test_outside_a_checkout_nothing_is_collected(braintrust_local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))  # Under nox, it lies inside this checkout.
    braintrust_local.git_metadata = {"collect": "all"}
    assert "repo_info" not in registered(braintrust_local)
