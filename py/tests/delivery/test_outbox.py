"""What is on disk, and what happens when the disk or the memory is no good."""

import hashlib
import json
import os
import re
import shutil
import stat
import sys
from pathlib import Path

import pytest

import braintrust
from braintrust import BraintrustDeliveryError
from braintrust._delivery.outbox import Outbox
from braintrust.testing.faults import Delay, Status
from programs import command, outbox_files, run, until

SAVE_ONLY = {"BRAINTRUST_DISABLE_ATEXIT_FLUSH": "1", "BRAINTRUST_SYNC_FLUSH": "1"}
LOG_TEN = "logger = braintrust.init_logger('p')\nfor n in range(10): logger.log(input=n)\n"
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


def inputs(backend):
    return sorted(row["input"] for row in backend.rows())


def test_files_are_private_and_hold_neither_the_key_nor_an_unmasked_value(backend):
    program = """
        braintrust.set_masking_function(lambda value: "masked" if value == "top secret" else value)
        braintrust.init("p", "e").log(input="top secret", scores={})
        braintrust.init_dataset("p", "d").insert(input="top secret")
    """
    run(program, env=SAVE_ONLY)
    paths = [Path.home() / ".braintrust", *(Path.home() / ".braintrust").rglob("*")]
    everything = b"".join(str(path).encode() + (path.read_bytes() if path.is_file() else b"") for path in paths)
    assert everything.count(b'"masked"') == 2
    assert b"top secret" not in everything and backend.api_key.encode() not in everything
    assert os.name != "posix" or {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}


def leave_ten_rows(backend):
    """Under a key that has logged in, and is then revoked."""
    backend.fault("logs3", Status(429, {"Retry-After": "60"}))
    run(LOG_TEN)
    backend.revoke_api_key(backend.api_key)


@pytest.mark.parametrize("how", [LOG_TEN, "braintrust.flush()", None])
def test_another_key_of_the_organization_sends_them(backend, how):
    leave_ten_rows(backend)
    rotated = {"BRAINTRUST_API_KEY": backend.add_api_key(org_name=backend.org_name)}
    run(how, env=rotated) if how else command("outbox", "send", env=rotated)
    assert inputs(backend) == sorted([*range(10)] * (2 if how == LOG_TEN else 1))


def test_a_flush_is_not_ok_while_no_login_tells_whose_they_are(backend, monkeypatch):
    leave_ten_rows(backend)
    monkeypatch.setenv("BRAINTRUST_API_KEY", backend.add_api_key(org_name=backend.org_name))
    backend.fault("login", Status(503))
    assert "503" in str(braintrust.flush().error)
    assert braintrust.flush() == braintrust.FlushResult(delivered=10)


def test_another_organization_never_sends_them(backend):
    leave_ten_rows(backend)
    other = {"BRAINTRUST_API_KEY": backend.add_api_key(org_name="other")}
    assert run("print(braintrust.flush().delivered)", env=other).stdout == "0\n"
    entry = json.loads(command("outbox", "list", "--jsonl").stdout)
    assert "10 more rows" in command("outbox", "send", entry["id"], env=other, status=1).stderr
    assert backend.rows() == []


def test_rows_of_a_key_that_never_logged_in_go_with_another_only_when_named(backend):
    run(LOG_TEN, env=SAVE_ONLY)
    other = {"BRAINTRUST_API_KEY": backend.add_api_key()}
    assert run("print(braintrust.flush().delivered)", env=other).stdout == "0\n"
    assert "10 more rows were logged with another API key" in command("outbox", "send", env=other, status=1).stderr
    command("outbox", "send", json.loads(command("outbox", "list", "--jsonl").stdout)["id"], env=other)
    assert inputs(backend) == list(range(10))


@pytest.mark.parametrize(
    ("damage", "missing", "dropped"),
    [
        (lambda data: data[:-20], 9, 0),
        (lambda data: data[:-20] + b"\0" * 4096, 9, 0),
        (lambda data: data.replace(b'"input":3', b'"input"\xff3'), 3, 1),
        (lambda data: data.replace(b'"input":3', b""), 3, 1),
    ],
)
def test_a_torn_file_costs_only_its_torn_part(backend, damage, missing, dropped):
    """A last write that is cut short had not returned, and so is no loss."""
    run(LOG_TEN, env=SAVE_ONLY)
    (path,) = outbox_files()
    path.write_bytes(damage(path.read_bytes()))
    result = braintrust.flush()
    assert (inputs(backend), result.delivered, result.dropped) == ([n for n in range(10) if n != missing], 9, dropped)


def install_sample(backend, version):
    """These files are what a release stored. They must never be changed."""
    sample, outbox = Path(__file__).parent / f"outbox_v{version}", Path.home() / ".braintrust" / "outbox"
    scope = hashlib.sha256(f"{backend.api_key}\n{backend.url}\n\n".encode()).hexdigest()[:32]
    shutil.copytree(sample, outbox / "v1" / scope if version == 1 else outbox / "v2")
    for folder in outbox.glob("v2/processes/*"):
        folder.rename(folder.with_name(folder.name.replace("SCOPE", scope)))
    return outbox / "v1" / scope


@pytest.mark.parametrize("content", [b"", b'{"format":1,"ro', b"[]\n", b'{"format":1,"rows":1,"destination":{}}\n{}'])
def test_a_file_of_format_1_without_a_whole_header_is_set_aside(backend, content):
    (next(install_sample(backend, 1).glob("process-*")) / "0-torn.batch").write_bytes(content)
    assert braintrust.flush().delivered == 4
    assert [path.read_bytes() for path in outbox_files("rejected/*/*")] == [content]
    assert "damaged files" in command("outbox", "list").stdout


def test_rejected_rows_of_format_1_can_be_sent_again(backend):
    scope = install_sample(backend, 1)
    (scope / "scope.json").write_text(json.dumps({"app_url": backend.url, "org_name": None, "api_url": None}))
    next(scope.glob("process-*")).rename(scope / "rejected")
    assert braintrust.flush().delivered == 0
    assert "4 delivered" in command("outbox", "send", "--rejected").stdout


@pytest.mark.parametrize("version", [1, 2])
def test_an_outbox_of_each_format_opens(backend, version):
    install_sample(backend, version)
    assert command("outbox", "list").stdout.count("waiting") == 3
    assert braintrust.flush() == braintrust.FlushResult(delivered=4)
    assert [(row["input"], row["output"]) for row in backend.rows(experiment="old run")] == [("in", "out")]
    assert [row["expected"] for row in backend.rows(dataset="old cases")] == ["é"]
    (row,) = backend.rows(project="old")
    assert backend.attachment(row["input"]["key"]).data == b"line one\nline two"
    assert outbox_files() == outbox_files("*.batch") == []


@pytest.fixture(params=["off", "full", "unwritable"])
def no_outbox(request, monkeypatch, backend):
    monkeypatch.setenv("BRAINTRUST_QUEUE_MAX_BYTES", "100000")
    if request.param == "off":
        monkeypatch.setenv("BRAINTRUST_OUTBOX_DIR", "off")
    elif request.param == "full":
        monkeypatch.setenv("BRAINTRUST_OUTBOX_MAX_BYTES", "0")
    else:
        # Permissions would not stop the superuser.
        (Path.home() / ".braintrust").write_text("a file where the folder should be")


def test_without_an_outbox_experiments_wait_for_room(backend, no_outbox):
    backend.fault("logs3", Delay(0.02), times=None)
    experiment = braintrust.init("p", "e")
    for n in range(500):
        experiment.log(input=n, output="x" * 1000, scores={})
    assert experiment.flush().delivered == 500


def test_without_room_anywhere_experiments_raise_and_never_pass_later(backend, no_outbox, monkeypatch):
    monkeypatch.setattr("braintrust._delivery.writer.PATIENCE", 0.3)
    backend.fault("logs3", Delay(600), times=None)
    experiment = braintrust.init("p", "e")
    with pytest.raises(BraintrustDeliveryError, match="memory is full"):
        for n in range(500):
            experiment.log(input=n, output="x" * 1000, scores={})
    backend.clear_faults()
    until(lambda: not braintrust.flush().pending)
    assert inputs(backend) == list(range(n))
    with pytest.raises(BraintrustDeliveryError, match="1 dropped"):
        experiment.summarize()


def test_without_room_anywhere_project_logs_are_dropped_counted_and_warned_about(backend, no_outbox, caplog):
    backend.fault("logs3", Delay(600), times=None)
    logger = braintrust.init_logger("p")
    for n in range(500):
        logger.log(input=n, output="x" * 1000)
    backend.clear_faults()
    result = logger.flush()
    assert result.dropped > 400 and result.delivered == len(backend.rows()) == 500 - result.dropped
    assert caplog.text.count("has dropped") == 1


def test_exit_says_so_when_rows_cannot_be_saved(backend, no_outbox):
    assert "10 undelivered rows are LOST" in run(LOG_TEN, env=SAVE_ONLY).stderr


def test_the_counts_at_exit_are_true_when_the_outbox_fills(backend):
    program = "logger = braintrust.init_logger('p')\nfor n in range(80): logger.log(input=n, output='x' * 10_000)"
    stderr = run(program, env={**SAVE_ONLY, "BRAINTRUST_OUTBOX_MAX_BYTES": "200000"}).stderr
    saved, lost = map(int, re.findall(r"(\d+) undelivered", stderr))
    assert 0 < saved == braintrust.flush().delivered == 80 - lost < 80


@linux
def test_a_disk_that_fills_in_the_middle_of_a_file_loses_nothing(backend):
    backend.fault("logs3", Status(429, {"Retry-After": "0.5"}))
    limit = "import resource\nbraintrust.init_logger\nresource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
    result = run(limit + LOG_TEN + "print(logger.flush().delivered)", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert (result.stdout, inputs(backend)) == ("10\n", list(range(10)))
    assert "in memory only" in result.stderr
    assert outbox_files() == []


@linux
def test_memory_stays_flat_in_an_outage(backend):
    backend.stop()
    program = """
        logger = braintrust.init_logger("p")
        for rows in (5_000, 45_000):
            for n in range(rows):
                logger.log(input="x" * 4000)
            result = logger.flush(timeout=1)
            peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
            print(result.pending, int(peak.split()[1]) // 1024)
    """
    try:
        few, small_mib, many, large_mib = map(
            int, run(program, env={"BRAINTRUST_DISABLE_ATEXIT_FLUSH": "1"}).stdout.split()
        )
        assert (few, many) == (5_000, 50_000)
        assert large_mib < small_mib + 10
    finally:
        shutil.rmtree(Path.home() / ".braintrust")


def test_list_send_and_clear(backend):
    assert command("outbox", "list").stdout == "The outbox is empty.\n"
    run(LOG_TEN + "braintrust.init_dataset('p', 'd').insert(input=-1)", env=SAVE_ONLY)
    entries = [json.loads(line) for line in command("outbox", "list", "--jsonl").stdout.splitlines()]
    assert [(each["state"], each["rows"], each["destination"]) for each in entries] == [
        ("waiting", 10, "the logs of project 'p'"),
        ("waiting", 1, "dataset 'd' in project 'p'"),
    ]
    assert backend.url in command("outbox", "list").stdout
    assert "Say what to delete" in command("outbox", "clear", status=1).stderr
    assert "no entry nope" in command("outbox", "clear", "nope", status=1).stderr
    assert command("outbox", "clear", "--rejected").stdout == "Deleted 0 rows.\n"
    assert command("outbox", "clear", entries[1]["id"]).stdout == "Deleted 1 rows.\n"

    backend.fault("logs3", Status(429, {"Retry-After": "600"}))
    assert "10 pending" in command("outbox", "send", status=1).stdout
    assert "10 delivered" in command("outbox", "send").stdout
    assert inputs(backend) == list(range(10))


def test_clear_leaves_the_rows_of_a_running_process(backend):
    backend.fault("logs3", Delay(600))
    braintrust.init_logger("p").log(input=1)
    until(outbox_files)
    assert "Left 1" in command("outbox", "clear", "--all").stdout
    assert len(outbox_files()) == 1


def test_a_flush_that_ends_during_the_takeover_of_old_files_is_not_ok(backend):
    run(LOG_TEN, env=SAVE_ONLY)
    with Outbox(str(outbox_files()[0].parents[3])).exclusively():
        assert not braintrust.flush(timeout=0).ok
    assert braintrust.flush().delivered == 10
