"""What must not grow, or get stuck, in a process that runs for long."""

import errno
import os
import shutil
import sys

import pytest

import braintrust
from braintrust.testing.faults import Status
from programs import command, outbox_files, run, until

SAVE_ONLY = {"BRAINTRUST_DISABLE_ATEXIT_FLUSH": "1", "BRAINTRUST_SYNC_FLUSH": "1"}


def inputs(backend, **where):
    return sorted(row["input"] for row in backend.rows(**where))


@pytest.mark.parametrize("operation", ["login", "logs3"])
def test_rows_that_trickle_into_an_outage_share_files(backend, operation):
    backend.fault(operation, Status(503), times=None)
    program = """
        loggers = [braintrust.init_logger("a"), braintrust.init_logger("b")]
        for n in range(60):
            loggers[n % 2].log(id=str(n), input=n)
            loggers[0].update_span("0", output=n)
            loggers[0].flush(timeout=0)
            time.sleep(0.01)
    """
    run(program, env={"BRAINTRUST_DISABLE_ATEXIT_FLUSH": "1"})
    assert len(outbox_files()) <= 4
    assert " 30 rows" in command("outbox", "list").stdout
    backend.clear_faults()
    result = braintrust.flush()
    assert (result.delivered, result.ok, inputs(backend)) == (60, True, list(range(60)))
    assert backend.rows(project="a")[0]["output"] == 59


def test_a_file_that_is_removed_while_it_grows_is_written_again(backend):
    backend.fault("login", Status(503), times=None)
    logger = braintrust.init_logger("p")
    logger.log(input=1)
    shutil.rmtree(outbox_files()[0].parents[3])
    logger.log(input=2)
    until(outbox_files)
    backend.clear_faults()
    assert (logger.flush().ok, inputs(backend)) == (True, [1, 2])


def test_a_logger_for_each_request_does_not_cost_a_registration_each(backend):
    for n in range(2000):
        braintrust.init_logger("p").log(input=n)
    assert braintrust.flush().delivered == 2000
    assert len(backend.requests("postProject")) < 200


@pytest.mark.skipif(sys.platform != "linux", reason="counts files in /proc")
def test_experiments_that_wait_for_their_registration_hold_no_open_files(backend):
    program = """
        for n in range(200):
            braintrust.init("p", f"e{n}").log(input=n, scores={})
        print(len(os.listdir("/proc/self/fd")))
    """
    assert int(run(program, env=SAVE_ONLY).stdout) < 20
    assert braintrust.flush().delivered == len(backend.objects("experiment")) == 200


def poisoned(backend):
    return [request for request in backend.requests("logs3") if b"poison" in request.body]


def test_a_row_that_keeps_failing_steps_aside_with_its_later_writes(backend, quick_retries):
    backend.fault("logs3", lambda request: Status(500) if b"poison" in request.body else None, times=None)
    logger = braintrust.init_logger("p")
    logger.log(id="first", input="poison")
    assert logger.flush().pending == 1
    logger.update_span("first", output="later")
    braintrust.init_logger("p", async_flush=False).log(id="second", input=1)
    assert [row["id"] for row in backend.rows()] == ["second"]
    backend.clear_faults()
    until(lambda: logger.flush().ok)
    assert {row["id"]: row["output"] for row in backend.rows()} == {"first": "later", "second": None}


def test_later_processes_try_such_a_row_only_when_it_is_due(backend):
    backend.fault("logs3", lambda request: Status(500) if b"poison" in request.body else None, times=None)
    program = """
        from braintrust._delivery import machine
        machine._FIRST_SET_ASIDE = 600
        braintrust.init_logger("p").log(input=sys.argv[1])
    """
    assert "1 undelivered rows are saved" in run(program, "poison").stderr
    attempts = len(poisoned(backend))
    for n in range(2):
        run(program, n)
    assert (inputs(backend), len(poisoned(backend))) == (["0", "1"], attempts)
    backend.clear_faults()
    assert "1 delivered" in command("outbox", "send").stdout


def test_such_a_row_does_not_keep_its_delivered_neighbours_on_disk(backend, quick_retries, monkeypatch):
    monkeypatch.setattr("braintrust._delivery.journal._COMPACT_AFTER", 0)
    backend.fault("logs3", lambda request: Status(500) if b"poison" in request.body else None, times=None)
    logger = braintrust.init_logger("p")
    for n in range(40):
        logger.log(input=n, output="poison" if n in (20, 30) else "delivered!" * 2000)
    assert logger.flush().pending == 2
    until(lambda: not any(b"delivered!" in path.read_bytes() for path in outbox_files()))
    backend.clear_faults()
    until(lambda: logger.flush().ok)
    assert inputs(backend) == list(range(40))


@pytest.mark.skipif(sys.platform != "linux", reason="counts files in /proc")
def test_keys_that_are_no_longer_used_leave_one_thread_and_no_open_file(backend):
    program = """
        import threading
        files = len(os.listdir("/proc/self/fd"))
        for key in sys.argv[1:]:
            braintrust.init_logger("p", api_key=key).log(input=1)
        assert braintrust.flush().ok
        while threading.active_count() > 2 or len(os.listdir("/proc/self/fd")) > files + 1:
            time.sleep(0.1)
    """
    run(program, *(backend.add_api_key() for _ in range(30)))


def test_500s_from_an_outage_are_not_held_against_a_row(backend, quick_retries):
    flaky = [Status(500)] * 3

    def answer(request):
        if len(backend.requests("logs3")) < 60:
            return Status(500)
        return flaky.pop() if flaky and b"unlucky" in request.body else None

    backend.fault("logs3", answer, times=None)
    logger = braintrust.init_logger("p")
    logger.log(input="unlucky")
    logger.log(input="fine")
    assert logger.flush().delivered == 2


@pytest.mark.parametrize("status", [500, 404])
def test_a_registration_that_keeps_failing_holds_up_no_other(backend, status):
    backend.fault("postDataset", lambda request: Status(status) if b"poison" in request.body else None, times=None)
    braintrust.init_dataset("p", "poison").insert(input=0)
    dataset = braintrust.init_dataset("p", "fine")
    for n in range(3):
        dataset.insert(input=n)
        assert dataset.flush(timeout=15).delivered == n + 1


def test_a_read_sees_what_another_object_for_the_same_dataset_wrote(backend):
    braintrust.init_dataset("p", "d").insert(input=1)
    backend.fault("logs3", Status(503), times=2)
    assert len(list(braintrust.init_dataset("p", "d"))) == 1


def test_a_refusal_is_narrowed_on_a_machine_that_has_just_started(backend):
    backend.fault("logs3", lambda request: Status(400) if b"poison" in request.body else None, times=None)
    program = """
        real, began = time.monotonic, time.monotonic()
        time.monotonic = lambda: real() - began + 1
        logger = braintrust.init_logger("p")
        for n in range(500):
            logger.log(input=n, output="poison" if n == 7 else None)
        print(logger.flush().delivered)
    """
    assert run(program).stdout == "499\n"


def test_rows_on_disk_are_kept_when_they_are_rejected_into_a_full_outbox(backend, monkeypatch):
    run("braintrust.init_logger('p').log(input=1)", env=SAVE_ONLY)
    monkeypatch.setenv("BRAINTRUST_OUTBOX_MAX_BYTES", "1")
    backend.fault("logs3", Status(400))
    assert braintrust.flush().rejected == 1
    assert [path.parents[1].name for path in outbox_files()] == ["rejected"]


def test_a_left_file_that_cannot_be_read_now_is_not_overtaken_or_passed_over(backend, monkeypatch):
    from braintrust._runtime import raw_files

    run("braintrust.init_logger('p').log(id='a', input=1)", env=SAVE_ONLY)
    run("braintrust.init_logger('p').update_span('a', output=2)", env=SAVE_ONLY)
    real, first = raw_files.open_raw, min(path.name for path in outbox_files())

    def open_raw(path, flags):
        if os.path.basename(path) == first:
            raise OSError(errno.EMFILE, "Too many open files")
        return real(path, flags)

    with monkeypatch.context() as patch:
        patch.setattr(raw_files, "open_raw", open_raw)
        result = braintrust.flush(timeout=0.5)
        assert (result.ok, backend.rows()) == (False, [])
        assert "Too many open files" in str(result.error)
    assert braintrust.flush().ok
    assert [(row["input"], row["output"]) for row in backend.rows()] == [(1, 2)]


def test_rows_logged_without_a_key_keep_the_url_that_they_were_given(backend, monkeypatch):
    monkeypatch.delenv("BRAINTRUST_API_KEY")
    monkeypatch.setenv("BRAINTRUST_APP_URL", "http://127.0.0.1:1")
    braintrust.init_logger("p", app_url=backend.url).log(input=1)
    assert braintrust.flush().pending == 1
    braintrust.init_logger("other", app_url="http://127.0.0.1:1", api_key="sk-other")
    monkeypatch.setenv("BRAINTRUST_API_KEY", backend.api_key)
    assert braintrust.flush(timeout=10).delivered == 1


def test_a_key_that_is_loaded_late_goes_to_the_url_that_is_loaded_with_it(backend, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("BRAINTRUST_API_KEY")
        patch.setenv("BRAINTRUST_APP_URL", "http://127.0.0.1:1")
        logger = braintrust.init_logger("p")
    logger.log(input=1)
    assert logger.flush(timeout=10).delivered == 1


def test_a_key_that_is_loaded_late_is_found_in_time_to_save_the_rows(backend):
    program = """
        key = os.environ.pop("BRAINTRUST_API_KEY")
        logger = braintrust.init_logger("p")
        logger.log(input=1)
        logger.flush()
        os.environ["BRAINTRUST_API_KEY"] = key
        while not os.path.isdir(os.path.expanduser("~/.braintrust/outbox/v2/accounts")):
            time.sleep(0.1)
        time.sleep(0.5)
        os._exit(0)
    """
    run(program)
    assert braintrust.flush().ok
    assert inputs(backend) == [1]


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_a_home_that_cannot_be_entered_does_not_fail_a_flush(backend, caplog):
    # Permissions would not stop the superuser.
    os.symlink(".braintrust", os.path.expanduser("~/.braintrust"))
    braintrust.init_logger("p").log(input=1)
    assert braintrust.flush() == braintrust.FlushResult(delivered=1)
    assert "cannot read" not in caplog.text
