"""The gate over sequences of real runs. Its rates are in tests/evals/test_gate_statistics.py."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

import braintrust
from braintrust.testing.faults import Status
from eval_command import gated

COUNTING = "def task(v):\n open('calls', 'a').write('.')\n return v\n"
#: A value of 2 stands for a case that fails on its first call only.
FLAKY = "seen = []\ndef task(v):\n seen.append(v)\n return min(v, 1) if v < 2 else seen.count(2) > 1\n"


def calls():
    count = len(Path("calls").read_text())
    Path("calls").unlink()
    return count


def statuses(command, bodies, *flags):
    return [gated(command, body, *flags).status for body in bodies]


def test_a_broken_case_is_rerun_and_named_and_the_experiment_is_unchanged(command, braintrust_local):
    command(body="declare([1] * 20)")
    outcome = gated(command, COUNTING + "declare([1] * 19 + [0], task=task)", "--jsonl")
    [line] = outcome.lines
    [case] = line["report"]["cases"]
    assert (outcome.status, calls(), line["report"]["reruns"]) == (1, 20 + 48, 48)
    assert (case["status"], case["input"], case["baseline_output"], case["output"]) == ("broken", "19", "1", "0")
    assert (line["scores"]["acc"]["score"], len(braintrust_local.rows())) == (0.95, 2 * 20 * 3)
    assert braintrust_local.requests("btql") == []


def test_a_flaky_case_passes_and_keeps_its_first_score(command):
    command(body="declare([1] * 4)")
    outcome = gated(command, FLAKY + "declare([1, 1, 1, 2], task=task)")
    assert (outcome.status, "75.00% 'acc'" in outcome.out, "recovered when run again" in outcome.out) == (0, True, True)


@pytest.mark.parametrize(
    "eval",
    [
        "declare({}, task=lambda v: current_span().log(scores=dict(inner=task(v))), scores=[])",
        "async def spans(trace): return (await trace.get_spans(['task']))[0].output\n"
        "declare({}, task=task, scores=[spans])",
    ],
    ids=["logged by the task", "read from the trace"],
)
def test_reruns_see_scores_that_need_spans(command, eval):
    command(body=FLAKY + eval.format([1, 1]))
    assert statuses(command, [FLAKY + eval.format(values) for values in ([1, 0], [1, 2])]) == [1, 0]


def test_without_reruns_a_steady_eval_still_fails(command):
    command(body="declare([1] * 5)")
    assert gated(command, COUNTING + "declare([1] * 4 + [0], task=task)", "--max-reruns", "0").status == 1
    assert calls() == 5


def test_only_accept_makes_a_worse_run_the_baseline(command):
    good, bad = "declare([1, 1, 1])", COUNTING + "declare([1, 1, 0], task=task)"
    assert gated(command, good, "--accept").status == 0
    assert (command(body=bad).status, calls()) == (0, 3)
    braintrust.Eval("p", [{"input": n} for n in range(3)], int, [lambda input: {"name": "acc", "score": input < 2}])
    assert gated(command, bad).status == 1
    assert gated(command, bad, "--accept", "--fail-under", "acc=1").status == 1
    assert gated(command, bad).status == 1
    assert [gated(command, bad, *flags).status for flags in (["--accept"], [])] == [0, 0]


@pytest.mark.parametrize("flags", [[], ["--fail-on-regression"]])
def test_cases_that_are_fixed_or_added_are_guarded_from_then_on(command, flags):
    command(body="declare([1, 0])")
    assert command(*flags, body="declare([1, 1, 1])").status == 0
    assert statuses(command, ["declare([1, 0, 1])", "declare([1, 1, 0])"]) == [1, 1]


def test_tolerated_drops_add_up(command):
    command(body="declare([0.9] * 4)")
    bodies = [f"declare([{value}] * 4)" for value in (0.88, 0.86, 0.84)]
    assert statuses(command, bodies, "--tolerance", "0.05") == [0, 0, 1]


def test_a_named_baseline_does_not_lower_the_evals_own(command):
    command(body="declare([1, 0], experiment_name='old')")
    command(body="declare([1, 1])")
    assert [gated(command, "declare([1, 0])", *flags).status for flags in (["--baseline", "old"], [])] == [0, 1]
    assert "no base experiment named 'tpyo'" in gated(command, None, "--baseline", "tpyo").err


def test_an_experiment_that_the_first_release_passed_is_a_baseline(command):
    for name, passed, score in (("old", True, 1), ("failed", False, 0)):
        note = {"braintrust_eval": {"key": "eval_a.py", "passed": passed}}
        data = [{"input": n} for n in range(2)]
        scorer = lambda score=score: {"name": "acc", "score": score}  # noqa: E731
        braintrust.Eval("p", data, str, [scorer], experiment_name=name, metadata=note, trial_count=2)
    assert "(baseline 'old')" in gated(command, "declare([1, 0])").err
    assert gated(command, "declare([1, 1])").status == 0


def test_missing_cases_and_scores_are_counted(command):
    command(body="declare([1] * 20)")
    assert "17 of 20 cases are gone" in gated(command, "declare([1] * 3)").err
    assert "only 2 of 20 cases were scored, down from 20" in gated(command, "declare([1, 1] + [None] * 18)").err
    assert statuses(command, ["declare([1] * 18)", "declare([1] * 16)"]) == [0, 1]


def test_a_threshold_needs_enough_scored_cases(command):
    outcome = command("--fail-under", "acc=1", body="declare([1, None, None])")
    assert (outcome.status, "only 1 of 3 cases have score 'acc'" in outcome.err) == (1, True)
    assert command("--fail-under", "acc=1", "--min-scored", "0.3").status == 0


def test_a_filtered_run_is_compared_with_the_whole_one(command):
    command(body="declare([1, 1, 1])")
    assert statuses(command, ["declare([0, 1, 1])", "declare([1, 1, 0])"], "--filter", "input=0") == [1, 0]
    assert gated(command, "declare([1, 1, 0])").status == 1


def test_cases_pair_by_id_or_content_in_any_order(command):
    body = "Eval('p', {}, lambda input: 'a', [lambda output, expected: output == expected])"
    cases = [{"input": {"x": 1, "y": 2}, "expected": each} for each in "aab"]
    command(body=body.format([*cases, {"id": "k", "input": "old", "expected": "a"}]))
    cases = [{"input": {"y": 2.0, "x": 1}, "expected": each} for each in "baa"]
    bodies = [body.format([{"id": "k", "input": "new", "expected": each}, *cases]) for each in "ab"]
    assert statuses(command, bodies) == [0, 1]


def test_an_unreadable_baseline_fails_only_a_gated_run_and_is_not_replaced(command, braintrust_local):
    command(body="declare([1])")
    braintrust_local.fault("getExperiment", Status(403), times=2)
    assert command(body="declare([0])").status == 0
    assert "the baseline cannot be read" in gated(command, None).err
    assert "1 steady case broke" in gated(command, None).err


@pytest.mark.parametrize("route", ["initAttachment", "putObject", "getAttachment", "getObject"])
def test_the_gate_decides_the_same_without_an_object_store(command, braintrust_local, route):
    braintrust_local.fault(route, Status(404), times=1000)
    assert gated(command, "declare([0.9, 0.9, 0])", "--accept").status == 0
    drift = [f"declare([{value}, {value}, 0])" for value in (0.9, 0.8, 0.7)]
    assert statuses(command, drift, "--tolerance", "0.1") == [0, 0, 1]
    fixed_and_added = ["declare([0.9, 0.9, 1, 1])"] * 2 + ["declare([0.9, 0.9, 0, 1])", "declare([0.9, 0.9, 1, 0])"]
    assert statuses(command, fixed_and_added) == [0, 0, 1, 1]
    assert braintrust_local.requests("btql") == []


def test_rows_show_which_cases_of_a_noisy_score_are_steady(command, braintrust_local):
    braintrust_local.fault("initAttachment", Status(404), times=1000)
    body = "import random\nrandom.seed({})\n"
    body += "declare([{}] + [0.5] * 8, task=lambda v: random.random() < v, max_concurrency=1)"
    command(body=body.format(0, 1))
    assert statuses(command, [body.format(seed, 1) for seed in range(1, 6)]) == [0] * 5
    assert "steady case broke" in gated(command, body.format(6, 0)).err


def test_a_baseline_that_is_not_json_is_worked_out_again(command, braintrust_local):
    command(body="declare([1, 1])")
    braintrust_local.fault("getObject", Status(200), times=2)
    assert statuses(command, ["declare([1, 0])", "declare([1, 1])"]) == [1, 0]


def test_one_failed_write_of_the_outcome_does_not_fail_the_run(command, braintrust_local):
    braintrust_local.fault("patchExperimentId", Status(503))
    assert statuses(command, ["declare([1])"], "--accept") + statuses(command, ["declare([0])"]) == [0, 1]


def test_cases_that_masking_makes_alike_stay_apart(command):
    body = "set_masking_function(lambda value: None if isinstance(value, dict) else 'x')\ndeclare({})"
    command(body=body.format([1, 0] * 10))
    assert statuses(command, [body.format([1, 0] * 10), body.format([1, 0] + [0] * 18)]) == [0, 1]


def test_cases_that_share_an_input_and_get_new_ids_pair_in_order(command):
    body = "Eval('p', [dict(input=n % 2, id=os.urandom(8).hex()) for n in range(6)], int, [acc])"
    command(body=body)
    assert gated(command, body).status == 0


def test_a_named_baseline_tells_cases_apart_by_metadata(command):
    body = (
        "Eval('p', [dict(input=0, metadata=dict(n=n)) for n in range(3)], lambda _, h: {}[h.metadata['n']], [acc], {})"
    )
    command(body=body.format([1, 1, 0], "experiment_name='old'"))
    assert statuses(command, [body.format(each, "") for each in ([1, 1, 0], [1, 0, 0])], "--baseline", "old") == [0, 1]


def test_another_branch_does_not_move_this_ones_baseline(command):
    def on(branch, commit, values):
        return f"declare({values}, repo_info=dict(branch={branch!r}, commit={commit!r}))"

    command(body=on("main", "a", [1, 1]))
    assert gated(command, on("feature", "b", [0, 0]), "--accept").status == 0
    assert gated(command, on("other", "c", [0, 0]), "--fail-under", "acc=1").status == 1
    assert gated(command, on("main", "d", [1, 0])).status == 1


NASTY = "<b>|`x`\x1b[2J\x00\n::error::@all [a](http://e)\ud800"


def test_every_report_names_the_cases_and_escapes_them(command):
    body = "Eval('p', [dict(input={0!r}), dict(input=1)], lambda input: {1}, [lambda output: output == 'good'])"
    command(body=body.format(NASTY, "'good'"))
    outcome = gated(command, body.format(NASTY, "input + '!'"), "--max-crashed", "1", "--junit=r/j", "--markdown=r/m")
    assert "BROKEN case 1: scorer_0 1 -> 0" in outcome.out
    assert "CRASHED case 2: TypeError" in outcome.out
    assert "\x1b" not in outcome.out and "\n::" not in outcome.out
    suite = ElementTree.parse("r/j").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "2", "1"]
    assert "baseline: good\n  output:   <b>|`x`\\x1b[2J" in suite.findall("testcase/failure")[1].text
    [row] = [line for line in Path("r/m").read_text("utf-8").splitlines() if line.startswith("| broken")]
    assert (row.count("|"), "<code>good</code>" in row) == (7, True)
    assert not any(markup in row for markup in ("<b>", "`", "@", "[", "://"))


def test_reports_and_the_stored_baseline_are_masked(command):
    body = "set_masking_function(lambda v: v.replace('secret', '*') if isinstance(v, str) else v)\n"
    body += "Eval('p', [dict(input='secret')], lambda input: 'secret {0}', [lambda: {0}])"
    command(body=body.format(1))
    outcome = gated(command, body.format(0), "--markdown", "m")
    assert "baseline: * 1" in outcome.out
    assert "secret" not in outcome.out + Path("m").read_text("utf-8")


def test_report_files_say_so_when_no_eval_ran(command, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "m")
    Path("m").write_text("earlier\n")
    assert command("--junit", "j", "--markdown", "m", body="1 / 0").status == 1
    assert "ZeroDivisionError" in ElementTree.parse("j").find(".//failure").text
    assert Path("m").read_text().startswith("earlier\n## Failed")


def test_an_unrelated_experiment_does_not_keep_the_first_run_from_being_the_baseline(command):
    braintrust.init("p", "other").log(input="x", output=1, scores={"acc": 1})
    braintrust.flush()
    assert command(body="declare([1])").status == 0
    assert statuses(command, ["declare([0])", "declare([1])"]) == [1, 0]
