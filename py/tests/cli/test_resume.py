"""`--resume`, `--retries` and `--max-crashed`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import braintrust

EVAL = """
def task(input, hooks):
    open("calls", "a").write(f"{input}.{hooks.trial_index} ")
    if f"{input}.{hooks.trial_index}" in os.environ.get("STOP_AT", "").split():
        STOP
    return 1
Eval("p", DATA, task, [acc], max_concurrency=1, OPTIONS)
"""


def eval_file(stop="1 / 0", data="[dict(input=n) for n in range(4)]", options=""):
    return EVAL.replace("        STOP", f"        {stop}").replace("DATA", data).replace("OPTIONS", options)


def calls():
    path = Path("calls")
    found = path.read_text().split() if path.exists() else []
    path.unlink(missing_ok=True)
    return found


def trials(backend):
    """The inputs of the one experiment's traces, which must all be whole."""
    [experiment] = backend.objects("experiment")
    rows = backend.rows(experiment=experiment["name"])
    roots = [row for row in rows if row["is_root"]]
    assert (len(rows), [row for row in rows if row["error"]]) == (3 * len(roots), [])
    return sorted(row["input"] for row in roots)


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 130), ("SIGKILL", -9)])
@pytest.mark.parametrize("flags", [[], ["--local", "--db", "runs.db"]], ids=["service", "local"])
def test_resume_after_a_signal(command, braintrust_local, name, status, flags):
    stop = f"os.kill(os.getpid(), {getattr(signal, name).value}); hooks.cancel_event.wait()"
    command("--list", body=eval_file(stop))
    arguments = [sys.executable, "-m", "braintrust", "eval", *flags]
    stopped = subprocess.run(arguments, env={**os.environ, "STOP_AT": "2.0"}, capture_output=True, timeout=100)
    assert (stopped.returncode, calls()) == (status, ["0.0", "1.0", "2.0"]), stopped.stderr
    outcome = command("--resume", "--jsonl", *flags)
    assert (outcome.status, calls(), outcome.lines[0]["cases"]["total"]) == (0, ["2.0", "3.0"], 4)
    assert flags or trials(braintrust_local) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "data",
    ["[dict(input=n) for n in (0, 0, 1)]", "[dict(input=n, upsert_id='abc'[i]) for i, n in enumerate((0, 0, 1))]"],
)
def test_resume_runs_only_the_trials_that_crashed(command, braintrust_local, monkeypatch, data):
    monkeypatch.setenv("STOP_AT", "0.1")
    assert command(body=eval_file(data=data, options="trial_count=2")).status == 1
    calls()
    monkeypatch.delenv("STOP_AT")
    assert (command("--resume", "--fail-under", "acc=1").status, calls()) == (0, ["0.1", "0.1"])
    assert trials(braintrust_local) == [0, 0, 0, 0, 1, 1]
    assert ("no unfinished run" in command("--resume").out, len(calls())) == (True, 6)


def test_resume_drops_the_rows_of_cases_that_are_gone(command, braintrust_local, monkeypatch):
    monkeypatch.setenv("STOP_AT", "3.0")
    command(body=eval_file())
    assert command("--resume", body=eval_file(data="[dict(input=1), dict(input=9)]")).status == 0
    assert (calls()[4:], trials(braintrust_local)) == (["9.0"], [1, 9])


def test_resume_reads_the_dataset_as_it_was(command, braintrust_local, monkeypatch):
    dataset = braintrust.init_dataset("p", "golden")
    for n in range(3):
        dataset.insert(n, id=str(n))
    dataset.flush()
    monkeypatch.setenv("STOP_AT", "1.0")
    command(body=eval_file(data="init_dataset('p', 'golden')"))
    dataset.insert(7, id="1")
    dataset.insert(8)
    dataset.flush()
    monkeypatch.delenv("STOP_AT")
    assert (command("--resume").status, calls()[3:], trials(braintrust_local)) == (0, ["1.0"], [0, 1, 2])


def test_resume_leaves_earlier_runs_in_an_updated_experiment_alone(command, braintrust_local, monkeypatch):
    command(body=eval_file(data="[dict(input=0), dict(input=1)]", options="experiment_name='e', update=True"))
    monkeypatch.setenv("STOP_AT", "1.0")
    command()
    monkeypatch.delenv("STOP_AT")
    assert (command("--resume").status, calls()[4:], trials(braintrust_local)) == (0, ["1.0"], [0, 0, 1, 1])


def test_retries_repeat_only_the_step_that_crashed(command, braintrust_local):
    body = (
        "import json\nseen = []\ndef third(kind):\n seen.append(kind); json.dump(seen, open('seen', 'w'))\n"
        " return 1 / (seen.count(kind) == 3)\n"
        "declare([1], task=lambda v: third('task'), scores=[lambda: third('scorer')])"
    )
    assert command("--retries", "2", body=body).status == 0
    assert json.loads(Path("seen").read_text()) == ["task"] * 3 + ["scorer"] * 3
    assert [row["error"] for row in braintrust_local.rows() if row["is_root"]] == [None]
    assert command("--retries", "1").status == 1


def test_max_crashed(command):
    body = "declare([1, 0, 0], task=lambda v: 1 / v)"
    allowed, refused = (command("--max-crashed", count, body=body) for count in "21")
    assert (allowed.status, refused.status, "2 of 3 cases crashed" in allowed.out) == (0, 1, True)
    assert command("--max-crashed", "9", body="declare([0], task=lambda v: 1 / v)").status == 1


def test_a_resumed_run_has_the_scores_that_its_tasks_logged(command):
    body = "declare({}, task=lambda v: current_span().log(scores=dict(inner=1 / v)), scores=[])"
    command(body=body.format([1, 0]))
    assert command("--resume", "--fail-under", "inner=1", "--min-scored", "1", body=body.format([1, 1])).status == 0


COUNTED = "def task(v):\n open('calls', 'a').write('.')\n return v / int(os.environ.get('OK', v))\n"


def test_resume_does_not_run_an_eval_again_that_finished_beside_the_unfinished_one(command, monkeypatch):
    body = COUNTED + "declare([1, 1], name='a', task=task)\ndeclare([1, 0], name='b', task=task)"
    assert command(body=body).status == 1
    monkeypatch.setenv("OK", "1")
    assert (command("--resume").status, len(Path("calls").read_text())) == (0, 4 + 1)
    assert (command("--resume", "--fail-on-regression").status, len(Path("calls").read_text())) == (0, 5 + 4)


def test_resume_leaves_another_branchs_run_alone(command):
    command(body=COUNTED + "declare([1, 0], task=task, repo_info=dict(branch='theirs'))")
    outcome = command("--resume", "--fail-under", "acc=0.5", body="declare([0, 0], repo_info=dict(branch='mine'))")
    assert (outcome.status, "no unfinished run" in outcome.out) == (1, True)


def test_a_run_that_passed_with_crashes_is_still_the_baseline_when_resumed(command, monkeypatch):
    assert command("--accept", "--max-crashed", "1", body=COUNTED + "declare([1, 0], task=task)").status == 0
    monkeypatch.setenv("OK", "1")
    assert command("--resume", "--fail-on-regression").status == 0
    assert command("--fail-on-regression", body="declare([0, 0])").status == 1


@pytest.mark.parametrize(("commits", "statuses"), [("aaa", [0, 0, 1]), ("ab", [0, 1])])
def test_a_case_that_always_crashes_does_not_keep_old_results_passing(command, commits, statuses):
    body = COUNTED + "declare([1, 0], task=lambda v: task(v) * {}, repo_info=dict(commit={!r}))"
    flags = "--resume", "--max-crashed", "1", "--fail-under", "acc=1"
    assert [command(*flags, body=body.format(int(not n), c)).status for n, c in enumerate(commits)] == statuses


@pytest.mark.parametrize(("flags", "resumes"), [([], True), (["--fail-under", "acc=0"], False)])
def test_a_gate_does_not_pass_a_commit_on_the_results_of_another(command, flags, resumes):
    command(body=COUNTED + "declare([1, 0], task=task, repo_info=dict(commit='a'))")
    out = command("--resume", *flags, body="declare([1, 0], repo_info=dict(commit='b'))").out
    assert ("Resumed: 1 cases" in out, "of another commit" in out) == (resumes, not resumes)


def git(*commands):
    for each in commands:
        subprocess.run(["git", "-c", "user.name=T", "-c", "user.email=t@example.com", *each.split()], check=True)


@pytest.fixture
def crashed_in_a_dirty_checkout(command):
    """The command's own report is tracked too."""
    for name in ("prompt.txt", "clean.txt", "report.xml"):
        Path(name).write_text("committed")
    git("init -q", "add prompt.txt clean.txt report.xml", "commit -qm first")
    Path("prompt.txt").write_text("edited")
    assert command("--junit", "report.xml", body=COUNTED + "declare([1, 0], task=task)").status == 1
    return lambda *flags: "Resumed: 1 cases" in command("--resume", "--junit", "report.xml", *flags).out


@pytest.mark.parametrize(
    ("change", "resumes"),
    [
        (lambda: None, True),
        (lambda: Path("cache.json").write_text("new"), True),
        (lambda: git("add prompt.txt eval_a.py"), True),
        (lambda: Path("prompt.txt").write_text("edited again"), False),
        (lambda: Path("prompt.txt").write_text("committed"), False),
        (lambda: Path("clean.txt").unlink(), False),
        (lambda: Path("eval_a.py").write_text(Path("eval_a.py").read_text() + "\n# edited"), False),
        (lambda: git("commit -q --allow-empty -m second"), False),
    ],
    ids=["same", "cache", "staged", "edited", "reverted", "deleted", "untracked", "commit"],
)
def test_a_gate_resumes_only_the_same_code(crashed_in_a_dirty_checkout, change, resumes):
    change()
    assert crashed_in_a_dirty_checkout("--fail-under", "acc=0") == resumes


def test_a_new_commit_is_seen_though_the_organization_records_none(command, braintrust_local):
    braintrust_local.git_metadata = {"collect": "none"}
    git("init -q", "commit -q --allow-empty -m first")
    command(body=COUNTED + "declare([1, 0], task=task)")
    git("commit -q --allow-empty -m second")
    assert "of another commit" in command("--resume", "--fail-under", "acc=0").out


def test_resume_goes_by_the_branch_that_is_checked_out(crashed_in_a_dirty_checkout):
    git("checkout -qb another")
    assert not crashed_in_a_dirty_checkout()


@pytest.mark.parametrize("prompt", ["edited", "other"])
def test_a_run_that_two_versions_wrote_to_vouches_for_neither(crashed_in_a_dirty_checkout, prompt):
    Path("prompt.txt").write_text("other")
    assert crashed_in_a_dirty_checkout()
    Path("prompt.txt").write_text(prompt)
    assert not crashed_in_a_dirty_checkout("--fail-under", "acc=0")
