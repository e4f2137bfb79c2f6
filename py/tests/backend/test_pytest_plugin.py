"""`pytest --braintrust`, run as users run it, with a backend that stands for the hosted service."""

from functools import partial

import pytest

from braintrust.testing.faults import Status
from pytest_runs import PASSING, run_pytest

OUTCOMES = """
import unittest

import pytest

import braintrust

pytestmark = pytest.mark.braintrust(project="shop", tags=["all"])
braintrust.init_logger("app")


@braintrust.traced
def answer():
    return 42


@pytest.fixture
def secret():
    return "hunter" + "2"


@pytest.fixture
def bad_setup():
    raise OSError("no database")


@pytest.fixture
def bad_teardown():
    yield
    raise OSError("still open")


@pytest.mark.braintrust(input="q", expected=42, metadata={"model": "m"})
def test_passes(braintrust_span):
    assert braintrust.current_span() is braintrust_span
    braintrust_span.log(output=answer(), scores={"style": 0.5})


@pytest.mark.parametrize("number", [1, 2])
def test_one(number, secret):
    assert number == 1


def test_setup(bad_setup): ...
def test_teardown(bad_teardown): ...
@pytest.mark.skip(reason="later")
def test_skip_mark(): ...
def test_skip_call(): pytest.skip("no GPU")
@pytest.mark.xfail(reason="hard")
def test_xfail(): assert False
@pytest.mark.xfail
def test_xpass(): ...
@pytest.mark.xfail(strict=True)
def test_strict_xpass(): ...
@pytest.mark.xfail(run=False)
def test_not_run(): ...
@pytest.mark.braintrust(expect=1)
def test_typo(): ...


def test_subtests(subtests):
    for number in (1, 2, 1):
        with subtests.test():
            assert number == 1


def test_local(braintrust_local, braintrust_span):
    braintrust_span.log(output=answer())
    assert [row["output"] for row in braintrust_local.rows()] == [42]


class TestAsync(unittest.IsolatedAsyncioTestCase):
    async def test_async(self):
        answer()
"""

SCORES = {
    **dict.fromkeys(["passes", "one[1]", "xpass", "local", "async"], 1),
    **dict.fromkeys(["one[2]", "setup", "teardown", "xfail", "strict_xpass", "subtests", "typo"], 0),
    **dict.fromkeys(["skip_mark", "skip_call", "not_run"]),
}


@pytest.fixture
def run(tmp_path, local):
    return partial(run_pytest, tmp_path, local.env)


def test_each_outcome_gets_its_score(run, local):
    done = run(OUTCOMES, "--braintrust", "--braintrust-experiment=nightly")
    assert done.returncode == 1 and "See results for nightly" in done.stdout, done.stdout + done.stderr
    assert "not expect" in done.stdout
    rows = local.rows(project="shop", experiment="nightly")
    assert len(rows) == len(local.rows())
    tests = {row["span_attributes"]["name"].removeprefix("test_"): row for row in rows if row["is_root"]}
    assert {name: (row["scores"] or {}).get("pass") for name, row in tests.items()} == SCORES
    assert all(row["span_attributes"]["type"] == "eval" and "end" in row["metrics"] for row in tests.values())
    fields = [tests["passes"][name] for name in ("input", "output", "expected", "metadata", "tags", "scores")]
    assert fields == ["q", 42, 42, {"model": "m"}, ["all"], {"style": 0.5, "pass": 1}]
    assert (tests["one[2]"]["input"], tests["skip_call"]["metadata"]) == ({"number": 2}, {"skipped": "no GPU"})
    errors = {name: row["error"] for name, row in tests.items() if row["error"]}
    assert errors.keys() == {"one[2]", "setup", "teardown", "strict_xpass", "subtests", "typo"}
    assert "assert 2 == 1" in errors["one[2]"] and "still open" in errors["teardown"]
    assert "hunter2" not in str(rows)
    parents = [row["span_parents"] for row in rows if not row["is_root"]]
    assert parents == [[tests["passes"]["span_id"]], [tests["async"]["span_id"]]]


def test_switched_off_it_logs_nothing(run, local):
    done = run(PASSING, "--braintrust-project=shop")
    assert (done.returncode, local.requests()) == (0, []), done.stdout


@pytest.mark.parametrize(
    ("operation", "options", "message"),
    [
        ("logs3", ["--braintrust-no-summary"], "The results for shop did not all arrive"),
        ("getExperimentIdSummarize", [], "The summary for shop could not be read"),
    ],
)
def test_a_run_whose_results_are_lost_fails(run, local, operation, options, message):
    local.fault(operation, Status(400), times=None)
    done = run(PASSING, "--braintrust", "--braintrust-project=shop", *options)
    assert done.returncode == 1 and "5 passed" in done.stdout and message in done.stderr, done.stdout + done.stderr
    assert "See results" not in done.stdout


def test_a_parameters_marker_wins_over_the_functions(run, local):
    source = """
import pytest

@pytest.mark.braintrust(expected="usual", tags=["t"])
@pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.braintrust(expected="special"))])
def test_it(n): ...
"""
    assert run(source, "--braintrust").returncode == 0
    assert [(row["expected"], row["tags"]) for row in local.rows()] == [("usual", ["t"]), ("special", ["t"])]


@pytest.mark.parametrize("option", ["--collect-only", "--setup-plan", "--setup-only"])
def test_a_run_that_calls_no_test_makes_no_experiment(run, local, option):
    assert (run(PASSING, "--braintrust", option).returncode, local.requests()) == (0, [])


@pytest.mark.parametrize(("second", "is_cut"), [("raise KeyboardInterrupt", True), ("1 / 0", True), ("...", False)])
def test_the_summary_of_a_run_that_stopped_early_says_so(run, second, is_cut):
    source = f"import pytest\npytestmark = pytest.mark.braintrust\ndef test_1(): ...\ndef test_2(): {second}"
    out = run(f"{source}\ndef test_3(): ...", "--braintrust", "-x").stdout
    assert ("'pass' score" in out, "INCOMPLETE" in out) == (True, is_cut)
