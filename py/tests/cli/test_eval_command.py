"""`braintrust eval` through `main()`. Above all: the ways in which a CI job could go green wrongly."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from braintrust.testing.faults import Status
from eval_command import gated, write


def test_passing_eval(command, braintrust_local):
    outcome = command("--fail-under", "acc=0.5", body="declare()")
    assert outcome.status == 0
    assert "50.00% 'acc' score" in outcome.out
    assert len(braintrust_local.rows()) == 6


def test_each_of_several_summaries_has_its_name(command):
    out = command("--no-send-logs", body="declare(name='first'); declare([1], 'second')").out
    assert [line for line in out.splitlines() if line.isalpha()] == ["first", "second"]


def test_a_scorer_that_never_sees_the_output_cannot_pass_a_gate(command):
    body = "def same(prediction, reference): return 1\ndeclare(scores=[same, lambda _: 1, lambda a, output: 1])"
    message = "'same' never sees the output, because it is called with prediction=input, reference=expected"
    ungated, gated = command(body=body), command("--fail-under", "same=1", "--jsonl")
    assert (ungated.status, f"Warning: {message}" in ungated.err) == (0, True)
    assert (gated.status, [message in error for error in gated.lines[0]["errors"]]) == (1, [True])


def test_jsonl_has_one_line_per_eval_and_nothing_else(command):
    body = "print('import'); declare(task=lambda v: print('task') or v); declare([1], 'q')"
    outcome = command("--jsonl", body=body)
    assert outcome.status == 0
    assert [(line["project_name"], line["scores"]["acc"]["score"]) for line in outcome.lines] == [("p", 0.5), ("q", 1)]
    assert "task" in outcome.err


APPROVES = "Reporter('r', lambda: 1, lambda results: True)\n"
MIDWAY = "def rows():\n yield {'input': 1, 'metadata': {'v': 1}}\n raise OSError('disk')\ndeclare(rows)"
FAILURES = {
    "import error": ("import nothing_here", "", "eval_a.py failed to import at line 7: ModuleNotFoundError"),
    "syntax error": ("def (", "", "SyntaxError"),
    "exit at import": ("declare(); sys.exit(0)", "", "SystemExit: 0"),
    "bad argument": ("declare(trial_count=0)", "", "trial_count"),
    "no evals": ("Eval = None", "nowhere", "nowhere is not a file"),
    "behind a main guard": ("if __name__ == '__main__': declare()", "", "no evals found"),
    "never awaited": ("EvalAsync('p', [], str, []).close()", "", "no evals found"),
    "no cases": ("declare([])", "", "no cases"),
    "misspelt dataset": ("declare(lambda: init_dataset('p', 'tpyo'))", "", "dataset 'tpyo'"),
    "filter matches nothing": ("declare()", "--filter input=7", "the filter matches none of its 2"),
    "data fails midway": (MIDWAY, "", "OSError: disk (1 cases finished, acc=1)"),
    "exit in data": ("declare(lambda: sys.exit(0))", "", "sys.exit(0)"),
    "nine of ten crash": ("declare([1] + [0] * 9, task=lambda v: 1 / v)", "", "9 of 10 cases crashed: ZeroDivision"),
    "exit in task": ("declare(task=lambda v: sys.exit(0))", "", "2 of 2 cases crashed: SystemExit: 0"),
    "exit in a task's own task": (
        "import asyncio\nasync def leave(): sys.exit(0)\nasync def task(v): await asyncio.create_task(leave())\n"
        "declare([1], task=task)",
        "",
        "SystemExit: 0",
    ),
    "scorer crashes": ("declare([1, 2])", "", "scorer 'acc' crashed on 1 of 2 cases: ValueError"),
    "timeout": ("import time; declare(task=lambda v: time.sleep(3), timeout=0.1)", "", "timeout of 0.1 s"),
    "cancelled": ("import threading as t; e = t.Event(); e.set(); declare(cancel_event=e)", "", "cancel_event"),
    "missing baseline": ("declare(base_experiment_name='gone')", "", "gone"),
    "below threshold": ("declare()", "--fail-under acc=0.51", "score 'acc' is 0.5"),
    "below the first threshold": ("declare()", "--fail-under acc=0.6 --fail-under acc=0", "acc=0.6"),
    "below without logs": ("declare()", "--no-send-logs --fail-under acc=0.6", "score 'acc' is 0.5"),
    "below without a summary": ("declare(summarize_scores=False)", "--fail-under acc=0.6", "score 'acc' is 0.5"),
    "below in one eval": ("declare([1]); declare([0])", "--fail-under acc=0.5", "score 'acc' is 0"),
    "unknown score": ("declare()", "--fail-under accuracy=0", "no eval has a score called 'accuracy'"),
    "all None in one eval": ("declare(); declare([None])", "--fail-under acc=0", "no case has a value"),
    "all [] in one eval": ("declare(); declare([[]])", "--fail-under acc=0", "no case has a value"),
    "no baseline": ("declare()", "--fail-on-regression", "there is no baseline"),
    "nothing to compare": ("declare(no_send_logs=True)", "--fail-on-regression", "no summary from the service"),
    "reporter approves a crash": (APPROVES + "declare([0], task=lambda v: 1 / v)", "", "1 of 1 cases crashed"),
    "reporter approves a low score": (APPROVES + "declare()", "--fail-under acc=1", "score 'acc' is 0.5"),
    "reporter refuses": ("Reporter('r', lambda: 1, lambda: False); declare()", "", "report_run returned False"),
    "reporter gives no verdict": ("Reporter('r', lambda: 1, lambda: None); declare()", "", "returned None"),
    "async reporter refuses": ("async def no(): return 0\nReporter('r', no, no); declare()", "", "returned 0"),
    "exit in report_eval": ("Reporter('r', lambda: sys.exit(0), bool); declare()", "", "reporter 'r' crashed"),
    "exit in report_run": ("Reporter('r', lambda: 1, lambda: sys.exit(0)); declare()", "", "reporter 'r' crashed"),
    "unknown reporter": ("declare(reporter='r')", "", "no reporter called 'r'"),
    "two reporters": (APPROVES + "Reporter('s', bool, bool); declare()", "", "several reporters"),
}


def assert_fails_in_both_forms(command, flags, cause, body=None):
    human = command(*flags, body=body)
    assert human.status == 1
    assert any(line.startswith("FAILED") and cause in line for line in human.err.splitlines()), human.err
    machine = command("--jsonl", *flags)
    assert machine.status == 1
    assert any(cause in error for line in machine.lines for error in line.get("errors", ())), machine.out


@pytest.mark.parametrize(("body", "flags", "cause"), FAILURES.values(), ids=FAILURES)
def test_failure_is_named(command, body, flags, cause):
    assert_fails_in_both_forms(command, flags.split(), cause, body)


@pytest.mark.parametrize(
    ("operation", "code", "body"),
    [
        ("login", 401, "declare()"),
        ("logs3", 403, "declare()"),
        ("logs3", 403, APPROVES + "declare()"),
        ("getExperimentIdSummarize", 503, "declare()"),
        ("getExperimentIdSummarize", 503, "declare(strict_summary=False)"),
    ],
)
def test_failure_of_the_service_is_named(command, braintrust_local, operation, code, body):
    braintrust_local.fault(operation, Status(code, {"Retry-After": "0"}), times=None)
    assert_fails_in_both_forms(command, [], str(code), body)


def test_finding_nothing_fails(command):
    assert_fails_in_both_forms(command, [], "no eval_*.py")
    Path("eval_helpers.py").write_text("x = 1")
    assert_fails_in_both_forms(command, [], "no evals found in eval_helpers.py")
    write("declare()", "real/eval_a.py")
    Path("empty").mkdir()
    assert_fails_in_both_forms(command, ["real", "empty"], "no eval_*.py")
    assert command().status == 0


@pytest.mark.parametrize(("flags", "experiments"), [([], 1), (["--terminate-on-failure"], 0)])
def test_one_broken_file_fails_the_command(command, braintrust_local, flags, experiments):
    write("1 / 0", "eval_b.py")
    assert command(*flags, body="declare()").status == 1
    assert len(braintrust_local.objects("experiment")) == experiments


@pytest.mark.parametrize(
    "flags",
    [
        *(f"--fail-under {value}" for value in ("acc=nan", "acc=-inf", "acc=-1", "acc=80", "acc=", "=0.5", "0.5")),
        "--filter input",
        "--filter input=(",
        "--num-workers 0",
        "--list --fail-under acc=1",
        "--no-send-logs --fail-on-regression",
        "--local --no-send-logs",
        "--local --api-key k",
        "--db x.db",
        "--tolerance 2",
        "--min-scored nan",
        "--retries -1",
        "--local --resume",
        "--no-send-logs --accept",
    ],
)
def test_bad_usage_runs_nothing(command, braintrust_local, flags):
    outcome = command(*flags.split(), body="declare()")
    assert (outcome.status, braintrust_local.requests()) == (2, [])
    assert "error:" in outcome.err


def test_threshold_ignores_rounding_and_evals_without_the_score(command):
    assert command("--fail-under", "acc=0.4", body="declare([0.1, 0.7]); declare([0], scores=[])").status == 0


def test_threshold_sees_scores_that_a_task_logs(command):
    body = "declare(task=lambda v: current_span().log(scores={'inner': v}), scores=[])"
    assert [command("--fail-under", f"inner={value}", body=body).status for value in (0.5, 0.6)] == [0, 1]


def test_rows_of_earlier_runs_do_not_lift_an_updated_experiment(command):
    assert command(body="declare([0.5], experiment_name='base')").status == 0
    options = "experiment_name='e', update=True, base_experiment_name='base'"
    assert command(body=f"declare([1] * 9, {options})").status == 0
    for flags in (["--fail-under", "acc=0.5"], ["--fail-on-regression"]):
        for value in (0.25, None):
            assert command(*flags, body=f"declare([{value}], {options})").status == 1


def test_regression_still_fails_when_the_job_is_run_again(command):
    assert command(body="declare([1, 1], experiment_name='good')").status == 0
    for _ in range(2):
        outcome = gated(command, "declare([1, 0])")
        assert outcome.status == 1
        assert "score 'acc' fell to 0.5 from 1: 1 steady case broke (baseline 'good')" in outcome.err
    assert gated(command, "declare([1, 1])").status == 0


def test_crashed_and_filtered_runs_are_no_baseline(command):
    command(body="declare([0.5, 1])")
    assert command(body="declare([0.5, 2])").status == 1
    assert command("--filter", "input=0", body="declare([0.5, 1])").status == 0
    assert "from 0.75" in gated(command, "declare([0.5, 0.5])").err


def test_evals_of_one_project_are_each_compared_with_their_own_past(command):
    assert gated(command, "declare([1]); declare([1])").err.count("there is no baseline") == 2
    assert command(body="declare([1]); declare([0.2])").status == 0
    assert gated(command, "declare([1]); declare([0.2])").status == 0
    outcome = gated(command, "declare([0.5]); declare([0.5])", "--jsonl")
    assert [len(line.get("errors", ())) for line in outcome.lines] == [1, 0]


def test_experiment_made_outside_the_command_is_a_baseline(command):
    import braintrust

    braintrust.init("p", "manual").log(input=0, output=1, scores={"acc": 0.5})
    braintrust.flush()
    assert [gated(command, f"declare([{value}])").status for value in (0, 0, 0.5)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("declare([1])", "declare([None])", "now has no value"),
        ("declare([1])", "declare([1], scores=[lambda output: 1])", "now has no value"),
        ("declare([None])", "declare([0])", "has no scores"),
        ("declare([1, 0])", "declare([0, 0, 1, 1, 1])", "1 steady case broke"),
    ],
)
def test_regressions_that_the_mean_does_not_show(command, before, after, cause):
    assert command(body=before).status == 0
    assert_fails_in_both_forms(command, ["--fail-on-regression"], cause, after)


def test_named_baseline_wins_and_a_new_score_is_no_regression(command):
    command(body="declare([0.5], experiment_name='release')")
    command(body="declare([1])")
    body = "declare([0.5], scores=[acc, lambda output: 0], base_experiment_name='release')"
    assert gated(command, body).status == 0


def test_outcome_that_cannot_be_saved_fails_only_the_gate_that_needs_it(command, braintrust_local):
    command(body="declare()")
    braintrust_local.fault("patchExperimentId", Status(403), times=None)
    plain, strict = command(), command("--fail-on-regression")
    assert (plain.status, strict.status) == (0, 1)
    assert "could not be saved" in plain.err


def test_users_metadata_is_kept_beside_the_note(command, braintrust_local):
    command(body="declare(metadata={'model': 'm'})")
    [experiment] = braintrust_local.objects("experiment")
    note = experiment["metadata"].pop("braintrust_eval")
    assert (experiment["metadata"], note["key"], note["passed"]) == ({"model": "m"}, "eval_a.py", True)


def test_local_sends_nothing_to_the_configured_service(command, braintrust_local, monkeypatch):
    monkeypatch.setenv("BRAINTRUST_API_URL", braintrust_local.url)
    monkeypatch.setenv("BRAINTRUST_ORG_NAME", "acme")
    body = f"os.environ['BRAINTRUST_APP_URL'] = {braintrust_local.url!r}; declare()"
    outcome = command("--local", body=body)
    assert (outcome.status, braintrust_local.requests()) == (0, [])
    assert "'acc' score" in outcome.out
    assert "http://" not in outcome.out + outcome.err


def test_local_database_keeps_the_baseline(command, monkeypatch):
    monkeypatch.delenv("BRAINTRUST_API_KEY")
    assert command("--local", "--db", "runs.db", body="declare([1])").status == 0
    assert "fell to 0" in gated(command, "declare([0])", "--local", "--db", "runs.db").err


def test_missing_key_does_not_select_the_local_backend(command, monkeypatch):
    monkeypatch.delenv("BRAINTRUST_API_KEY")
    assert_fails_in_both_forms(command, [], "BRAINTRUST_API_KEY", "declare()")
    assert command("--no-send-logs").status == 0


def test_login_flags(command, braintrust_local, monkeypatch):
    key = braintrust_local.add_api_key(org_name="other")
    monkeypatch.setenv("BRAINTRUST_APP_URL", "http://127.0.0.1:1")
    outcome = command("--api-key", key, "--app-url", braintrust_local.url, "--org-name", "other", body="declare()")
    assert (outcome.status, "/app/other/" in outcome.out) == (0, True)


def test_env_file_as_people_save_it(command, monkeypatch):
    monkeypatch.setattr(os, "environ", {**os.environ, "KEPT": "1"})
    Path("ci.env").write_bytes(b'\xef\xbb\xbfHALF=5\r\nexport LOADED="0.${HALF}"\r\nKEPT=0\r\n')
    body = "declare([float(os.environ['LOADED']), float(os.environ['KEPT'])])"
    assert "75.00%" in command("--env-file", "ci.env", body=body).out
    assert command("--env-file", "no.env") == (1, "", "braintrust eval: error: --env-file no.env is not a file.\n")
    Path("wide.env").write_text("KEY=secret", "utf-16")
    assert "wide.env is not UTF-8 text" in command("--env-file", "wide.env").err


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the environment holds any text")
def test_an_env_file_that_the_locale_cannot_hold(tmp_path):
    (tmp_path / "ci.env").write_text("NAME=Zoë", "utf-8")
    arguments = [sys.executable, "-m", "braintrust", "eval", "--no-send-logs", "--env-file", "ci.env"]
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0"}
    done = subprocess.run(arguments, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, "ci.env has text that this locale cannot hold" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("filters", "count"),
    [(["input=1"], 3), (["input=1$"], 1), (["input=1", "metadata.v=0.5"], 2), (['metadata={"v": 1'], 3)],
)
def test_filters_match_from_the_start(command, filters, count):
    outcome = command("--jsonl", "--filter", *filters, body="declare([1, 1, 1] + [0.5] * 9)")
    assert outcome.lines[0]["cases"]["total"] == count


def test_discovery_and_imports(command, braintrust_local):
    write("import sibling; declare(name=sibling.NAME)", "one/eval_main.py")
    Path("one/sibling.py").write_text("NAME = 'one'")
    write("declare(name='two'); declare(name='two')", "two/eval_main.py")
    write("from .names import NAME; declare(name=NAME)", "pkg/eval_main.py")
    Path("pkg/names.py").write_text("NAME = 'pkg'")
    Path("pkg/__init__.py").touch()
    write("import asyncio; asyncio.run(EvalAsync('async', [], str, []))", "eval_v1.2.py")
    write("1 / 0", "venv/site-packages/eval_library.py")
    write("1 / 0", "other.py")
    assert command("--list", ".", "one/eval_main.py") == (0, "async\none\npkg\ntwo\ntwo_2\n", "")
    assert braintrust_local.requests() == []


@pytest.mark.parametrize("module", ["helpers.py", "helpers/__init__.py"])
def test_each_folder_gets_its_own_module_of_a_shared_name(command, module):
    for folder in (".", "a", "b"):
        write(f"NAME = {folder!r}", f"{folder}/{module}")
    for folder in "abc":
        write("from helpers import NAME; declare(name=NAME)", f"{folder}/eval_main.py")
    assert command("--list") == (0, "a\nb\n.\n", "")


def test_a_late_import_that_would_get_another_folders_module_fails(command):
    for folder in "ab":
        write("", f"{folder}/helpers.py")
        write("def task(v):\n import helpers, json\ndeclare(task=task)", f"{folder}/eval_{folder}.py")
    outcome = command("--list")
    (failure,) = outcome.err.splitlines()
    assert (outcome.status, "eval_a.py: `import helpers` inside a function would get" in failure) == (1, True)


def test_modules_that_folders_share_are_imported_once(command):
    Path("shared.py").write_text("NAMES = []")
    for folder in "ab":
        write(f"from shared import NAMES; NAMES += {folder!r}; declare(name=''.join(NAMES))", f"{folder}/eval_x.py")
    assert command("--list").out == "a\nab\n"


def test_one_worker_runs_all_sync_code_on_one_thread(command):
    body = "import threading\nused = set()\ndef note(): used.add(threading.get_ident()); return 1 / len(used)\n"
    body += "declare([1] * 5, task=lambda v: note(), scores=[note] * 3)"
    assert command("--num-workers", "1", "--fail-under", "note=1", body=body).status == 0


def test_file_that_another_imports_runs_once(command):
    write("declare(name='b')", "eval_b.py")
    assert command("--list", body="import eval_b; declare()") == (0, "b\np\n", "")


def test_evals_run_at_once_on_num_workers_threads(command):
    body = (
        "import threading\nall = threading.Barrier(10, timeout=20)\n"
        + "declare([1] * 5, task=lambda v: all.wait() >= 0)\n" * 2
    )
    assert command("--num-workers", "5", body=body).status == 0


def test_reporter_by_name_gets_every_report(command):
    body = (
        "Reporter('unused', bool, bool)\n"
        "Reporter('r', lambda evaluator, result, verbose, jsonl: (evaluator.eval_name, len(result.results)),\n"
        "         lambda results, verbose, jsonl: print(results, verbose, jsonl) or True)\n"
        "declare(reporter='r'); declare([1], 'q', reporter='r')"
    )
    assert command("-v", body=body)[:2] == (0, "[('p', 2), ('q', 1)] True False\n")
