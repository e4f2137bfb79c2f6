"""The command as a process: help, signals, and `braintrust local`."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from braintrust.api import BraintrustClient

COMMAND = [sys.executable, "-m", "braintrust"]
posix_only = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")


def run(*arguments, **options):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, encoding="utf-8", timeout=60, **options)


@contextmanager
def started(*arguments, **options):
    # A test runner that was started in the background ignores SIGINT, and its children would inherit that.
    code = "import signal, sys, braintrust.cli as c; signal.signal(2, signal.default_int_handler); sys.exit(c.main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, *arguments], **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("command", [[], ["eval"], ["local"]])
def test_help_loads_nothing_heavy(command):
    done = run(*command, "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.returncode, done.stdout.startswith("usage: braintrust")) == (0, True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "braintrust.cli" in imported
    assert imported.isdisjoint({"asyncio", "requests", "sqlite3", "braintrust.api"})


def test_no_command_is_an_error():
    assert run().returncode == 2


def test_local_eval_needs_no_account_and_leaves_nothing_behind(tmp_path):
    source = (
        'from braintrust import Eval\r\nEval("é", [{"input": 1}], str, [lambda output: {"name": "né", "score": 1}])'
    )
    (tmp_path / "eval_a.py").write_bytes(source.encode("utf-8-sig"))
    env = {**os.environ, "PYTHONIOENCODING": "ascii", "http_proxy": "http://127.0.0.1:1"}
    done = run("eval", "--local", "--fail-under", "né=1", cwd=tmp_path, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    assert r"100.00% 'n\xe9' score" in done.stdout
    assert os.listdir(os.environ["HOME"]) == []


STUCK = """\
import asyncio, sys, time
from braintrust import Eval
{kind} task(input):
    if input == 3:
        print("stuck", file=sys.stderr, flush=True)
        while True:  # Python does not notice a signal that lands just as a sleep begins until the sleep ends.
            {wait}(1)
Eval("p", [{{"input": n}} for n in range(10)], task, [lambda: 1], max_concurrency=1)
"""


@posix_only
@pytest.mark.parametrize(
    ("kind", "wait"), [("def", "time.sleep"), ("async def", "await asyncio.sleep"), ("async def", "time.sleep")]
)
def test_ctrl_c_stops_a_stuck_task_and_keeps_the_finished_cases(braintrust_local, tmp_path, kind, wait):
    (tmp_path / "eval_a.py").write_text(STUCK.format(kind=kind, wait=wait))
    with started("eval", "--jsonl", cwd=tmp_path) as process:
        assert "stuck\n" in process.stderr
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=30)
    assert (process.returncode, "Traceback" in err) == (130, False)
    assert json.loads(out)["errors"] == ["interrupted (3 cases finished, scorer_0=1)"]
    assert sum(bool(row["scores"]) for row in braintrust_local.rows()) == 3
    assert all("end" in row["metrics"] for row in braintrust_local.rows())


BUSY = """\
import itertools, os, threading
from braintrust import Eval
{kind} task(input):
    if input == 300:
        threading.Timer(0.01, os.kill, (os.getpid(), 2)).start()
{kind} score(): return 1
for name, step in (("p", 1), ("q", -1)):
    Eval(name, ({{"input": n}} for n in itertools.count(0, step)), task, [score, score])
"""


@posix_only
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_ctrl_c_in_a_busy_run_ends_every_span_quietly(braintrust_local, tmp_path, kind):
    (tmp_path / "eval_a.py").write_text(BUSY.format(kind=kind))
    with started("eval", cwd=tmp_path) as process:
        _, err = process.communicate(timeout=60)
    assert process.returncode == 130
    # On a busy machine the second eval may not have announced its experiment yet.
    reported = [line.partition(" (")[0] for line in err.splitlines() if not line.startswith("Experiment ")]
    assert sorted(reported) == ["FAILED p: interrupted", "FAILED q: interrupted"], err
    assert {"end" in row["metrics"] for row in braintrust_local.rows()} == {True}


def test_jsonl_keeps_subprocesses_off_stdout(tmp_path):
    source = (
        "import subprocess, sys, braintrust\n"
        "def noise(input): subprocess.run([sys.executable, '-c', 'print(1234)']); print(1234, file=sys.__stdout__)\n"
        "noise(0); braintrust.Eval('p', [{'input': 1}], noise, [])"
    )
    (tmp_path / "eval_a.py").write_text(source)
    done = run("eval", "--jsonl", "--no-send-logs", cwd=tmp_path)
    assert (json.loads(done.stdout)["project_name"], done.stderr.split()) == ("p", ["1234"] * 4)


@posix_only
def test_local_serves_until_stopped_and_keeps_its_database(tmp_path):
    names = []
    for stop in (signal.SIGINT, signal.SIGTERM):
        with started("local", "--port", "0", "--db", str(tmp_path / "data.db"), "--api-key", "k") as process:
            settings = dict(process.stdout.readline().strip().split("=", 1) for _ in range(2))
            assert settings["BRAINTRUST_API_KEY"] == "k"
            with BraintrustClient(api_key="k", app_url=settings["BRAINTRUST_APP_URL"]) as client:
                client.auth.login()
                client.openapi.projects.post_project(body={"name": stop.name})
                names = [project["name"] for project in client.openapi.projects.get_project()["objects"]]
            process.send_signal(stop)
            assert process.wait(30) == 0
    assert names == ["SIGTERM", "SIGINT"]


def test_local_explains_a_port_in_use_and_a_bad_database(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = run("local", "--port", str(port))
    assert done.returncode == 1
    assert done.stderr.startswith(f"braintrust local: error: Cannot listen on port {port}")
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database\n" * 20)
    done = run("local", "--port", "0", "--db", str(notes))
    assert (done.returncode, len(done.stderr.splitlines()), "notes.txt" in done.stderr) == (1, 1, True)
    assert notes.read_text() == "not a database\n" * 20
    missing = tmp_path / "missing" / "data.db"
    assert f"Cannot use {missing} as the database" in run("local", "--port", "0", "--db", str(missing)).stderr
