"""Exit, signals, forks and workers, in real processes."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest

import braintrust
from braintrust.testing.faults import Delay, Status
from programs import outbox_files, run, start, until

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")
LOG_TEN = """
logger = braintrust.init_logger("p")
for n in range(10):
    logger.log(input=n)
"""
IMPATIENT = "from braintrust._delivery import writer\nwriter.EXIT_PATIENCE = 0.5\n"


def inputs(backend):
    return sorted(row["input"] for row in backend.rows())


def times_sent(backend):
    return sorted(row["input"] for request in backend.requests("logs3") for row in request.json()["rows"])


def test_exit_delivers_without_a_flush_and_says_nothing(backend):
    assert run(LOG_TEN).stderr == ""
    assert inputs(backend) == list(range(10))
    assert outbox_files() == []


@posix
def test_a_child_of_a_fork_that_runs_no_hooks_sends_only_its_own_rows(backend):
    ending = """
import ctypes, os
if ctypes.PyDLL(None).fork() == 0:
    logger.log(input=10)
    os._exit(0 if braintrust.flush().delivered == 1 else 1)
assert os.wait()[1] == 0
"""
    # No thread of ours may run at the fork: without its hooks, Python does not repair their locks in the child.
    run("from braintrust._delivery import loop\nloop.start_thread = lambda *_: None\n" + LOG_TEN + ending)
    assert times_sent(backend) == list(range(11))


def test_a_row_from_an_exit_hook_arrives(backend):
    run("import atexit\natexit.register(lambda: logger.log(input=10))\n" + LOG_TEN)
    assert inputs(backend) == list(range(11))


def test_a_row_from_a_hook_that_runs_after_ours_arrives(backend):
    program = "import atexit; atexit.register(lambda: braintrust.init_logger('p').log(input=1)); import braintrust"
    subprocess.run([sys.executable, "-c", program], check=True)
    assert inputs(backend) == [1]


def test_a_first_row_from_an_exit_hook_arrives(backend):
    run("import atexit\natexit.register(lambda: braintrust.init_logger('p').log(input=1))")
    assert inputs(backend) == [1]


@pytest.mark.parametrize(
    ("operation", "fault"), [("logs3", Status(503)), ("logs3", Delay(600)), ("login", Status(503))]
)
def test_exit_during_an_outage_leaves_soon_and_the_next_process_sends(backend, operation, fault):
    backend.fault(operation, fault, times=None)
    stderr = run(IMPATIENT + LOG_TEN).stderr
    assert f"10 undelivered rows are saved in {outbox_files()[0].parents[3]}" in stderr
    backend.stop()
    backend.clear_faults()
    backend.start()
    assert run("print(braintrust.flush().delivered)").stdout == "10\n"
    assert inputs(backend) == list(range(10))
    assert outbox_files() == []


def test_exit_keeps_sending_while_uploads_succeed(backend):
    backend.fault("logs3", Delay(1.2), times=None)
    impatient = "from braintrust._delivery import writer\nwriter.EXIT_PATIENCE = 2.2\n"
    result = run(impatient + LOG_TEN, env={"BRAINTRUST_DEFAULT_BATCH_SIZE": "1"})
    assert (result.stderr, inputs(backend)) == ("", list(range(10)))


def test_with_the_exit_flush_off_rows_are_still_saved(backend):
    run(LOG_TEN, env={"BRAINTRUST_DISABLE_ATEXIT_FLUSH": "1", "BRAINTRUST_SYNC_FLUSH": "1"})
    assert backend.requests() == []
    assert braintrust.flush().delivered == 10


@posix
def test_sigterm_delivers_the_queue_and_still_ends_the_process(backend):
    run(LOG_TEN + "os.kill(os.getpid(), 15)\ntime.sleep(60)", status=-signal.SIGTERM)
    assert inputs(backend) == list(range(10))


@posix
def test_sigterm_in_a_busy_loop_during_an_outage_saves_every_row(backend):
    backend.fault("logs3", Status(503), times=None)
    process = start("""
        from braintrust._delivery import writer
        writer.EXIT_PATIENCE = 0.5
        logger = braintrust.init_logger("p")
        for n in range(10**6):
            logger.log(input=n)
            print(n)
            logger.flush(timeout=0) if n % 50 == 0 else None
    """)
    lines = [process.stdout.readline() for _ in range(500)]
    process.terminate()
    lines += process.stdout.readlines()
    process.communicate()
    assert process.returncode == -signal.SIGTERM
    backend.clear_faults()
    assert braintrust.flush().ok
    assert set(inputs(backend)) >= {int(line) for line in lines}


@posix
def test_a_program_s_own_sigterm_handler_stays(backend):
    handler = "import signal\nsignal.signal(15, lambda *_: sys.exit(7))\n"
    run(handler + LOG_TEN + "os.kill(os.getpid(), 15)\ntime.sleep(60)", status=7)
    assert inputs(backend) == list(range(10))


@posix
@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "os._exit(9)", "os.abort()"])
def test_no_ending_loses_a_row_or_its_attachment(backend, ending):
    backend.fault("login", Delay(600))
    attach = "logger.log(input=10, output=braintrust.Attachment(data=b'x', filename='x', content_type='a/b'))\n"
    start(LOG_TEN + attach + ending).communicate()
    backend.clear_faults()
    assert braintrust.flush() == braintrust.FlushResult(delivered=12)


@posix
@pytest.mark.parametrize(
    ("otherwise", "status"), [("signal.signal(15, signal.SIG_DFL); os.kill(os.getpid(), 15)", -15), ("sys.exit(3)", 3)]
)
def test_a_program_that_chains_to_the_previous_handler_does_what_it_would_without_us(backend, otherwise, status):
    program = f"""
import signal
def handle(*arguments):
    if callable(previous):
        previous(*arguments)
    else:
        {otherwise}
previous = signal.signal(15, handle)
os.kill(os.getpid(), 15)
time.sleep(60)
"""
    run(LOG_TEN + program, status=status)
    assert braintrust.flush().ok and inputs(backend) == list(range(10))


@posix
def test_the_sigterm_handler_can_be_switched_off(backend):
    off = {"BRAINTRUST_DISABLE_SIGTERM_HANDLER": "1", "BRAINTRUST_SYNC_FLUSH": "1"}
    run(LOG_TEN + "os.kill(os.getpid(), 15)\ntime.sleep(60)", status=-signal.SIGTERM, env=off)
    assert backend.requests() == []


@posix
@pytest.mark.parametrize("before", ["braintrust.init_logger('p')\n", LOG_TEN + "logger.flush(); time.sleep(0.5)\n"])
def test_with_nothing_to_deliver_sigterm_ends_a_long_call_into_c(backend, before):
    process = start(before + "print()\nsum(range(10**12))")
    process.stdout.readline()
    time.sleep(0.1)
    process.terminate()
    try:
        assert process.wait(20) == -signal.SIGTERM
    finally:
        process.kill()
        process.communicate()


@posix
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_worker_in_a_long_call_into_c_ends_and_a_parent_that_never_logged_sends_its_rows(backend, method):
    run(f"""
        import multiprocessing

        def work(ready):
            braintrust.init_logger("p").log(input=1)
            ready.send(None)
            sum(range(10**12))

        if __name__ == "__main__":
            ours, theirs = multiprocessing.Pipe()
            worker = multiprocessing.get_context({method!r}).Process(target=work, args=(theirs,))
            worker.start()
            ours.recv()
            time.sleep(0.1)
            worker.terminate()
            worker.join(20)
            status = worker.exitcode
            worker.kill()
            assert status == -15
    """)
    assert inputs(backend) == [1]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a namespace of process ids")
def test_process_1_ends_on_sigterm(backend):
    unshare = ["unshare", "--user", "--pid", "--fork"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a namespace of process ids")
    program = f"import braintrust, os, time{LOG_TEN}assert os.getpid() == 1\nos.kill(1, 15)\ntime.sleep(60)"
    assert subprocess.run([*unshare, sys.executable, "-c", program], timeout=30).returncode == 128 + 15
    assert inputs(backend) == list(range(10))


@posix
def test_a_running_parent_sends_what_a_bare_fork_left(backend):
    process = start("""
        logger = braintrust.init_logger("p")
        if os.fork() == 0:
            logger.log(input=1)
            os._exit(0)
        input()
    """)
    until(backend.rows, 10)
    assert process.communicate("\n") == ("", "")


@posix
def test_a_forked_child_delivers_its_own_rows_and_not_its_parent_s(backend):
    run("""
        logger = braintrust.init_logger("p")
        logger.log(input=0)
        logger.flush()
        logger.log(input=1)
        if os.fork() == 0:
            logger.log(input=2)
            assert logger.flush().delivered == 1
            logger.log(input=3)
            sys.exit()
        assert os.wait()[1] == 0
    """)
    assert times_sent(backend) == [0, 1, 2, 3]


@pytest.mark.parametrize("ending", ["pool.terminate()", "pool.close()"])
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_pool_workers_deliver_without_a_flush(backend, method, ending):
    if ending == "pool.terminate()" and os.name != "posix":
        pytest.skip("Windows ends a worker without a signal")
    run(f"""
        import multiprocessing
        logger = braintrust.init_logger("p")

        def work(n):
            logger.log(input=n)

        if __name__ == "__main__":
            logger.log(input=20)
            pool = multiprocessing.get_context({method!r}).Pool(3)
            pool.map(work, range(20))
            {ending}
            pool.join()
    """)
    # A worker that is ended in the middle of a request cannot know that it arrived.
    assert (times_sent if ending == "pool.close()" else inputs)(backend) == list(range(21))


@posix
@pytest.mark.parametrize("outbox", ["", "off"])
def test_workers_that_inherit_an_unregistered_experiment_share_one(backend, outbox):
    program = """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        experiment = braintrust.init("p", "e")

        def work(n):
            experiment.log(input=n, scores={"s": 1})

        with ProcessPoolExecutor(3, multiprocessing.get_context("fork")) as pool:
            list(pool.map(work, range(20)))
        print(experiment.summarize().scores["s"].score)
    """
    assert float(run(program, env={"BRAINTRUST_OUTBOX_DIR": outbox}).stdout) == 1
    assert len(backend.requests("postExperiment")) == 1
    assert inputs(backend) == list(range(20))


@posix
def test_forking_while_other_threads_log_never_deadlocks(backend):
    run("""
        import threading
        logger = braintrust.init_logger("p")

        def busy():
            while True:
                logger.log(input=-1)
                logger.flush()

        threading.Thread(target=busy, daemon=True).start()
        for n in range(15):
            if os.fork() == 0:
                logger.log(input=n)
                os._exit(0 if logger.flush().ok else 1)
            assert os.wait()[1] == 0
    """)
    assert [n for n in times_sent(backend) if n >= 0] == list(range(15))


def test_a_running_process_s_rows_are_not_taken_from_it(backend):
    backend.fault("logs3", Status(429, {"Retry-After": "600"}))
    process = start(LOG_TEN + "sys.stdin.readline()")
    until(lambda: backend.requests("logs3"))
    assert braintrust.flush().delivered == 0
    process.kill()
    process.communicate()
    until(lambda: inputs(backend) == list(range(10)), 10)


def test_processes_that_start_together_send_what_was_left_once(backend):
    for _ in range(3):
        run(LOG_TEN, env={"BRAINTRUST_DISABLE_ATEXIT_FLUSH": "1", "BRAINTRUST_SYNC_FLUSH": "1"})
    senders = [start("print(braintrust.flush().delivered)") for _ in range(4)]
    assert sorted(int(sender.communicate()[0]) for sender in senders) == [0, 0, 0, 30]
    assert len(times_sent(backend)) == 30


def test_a_saved_write_does_not_undo_a_later_one_that_arrived_just_before_a_kill(backend):
    backend.fault("logs3", lambda request: Status(503) if b"stuck" in request.body else None, times=None)
    code = """
        logger = braintrust.init_logger("p")
        logger.log(id="row", output="early")
        logger.log(id="stuck")
        logger.update_span("row", output="late")
        logger.flush()
    """
    process = start(code, env={"BRAINTRUST_SYNC_FLUSH": "1", "BRAINTRUST_DEFAULT_BATCH_SIZE": "1"})
    until(lambda: [row["output"] for row in backend.rows()] == ["late"])
    process.kill()
    process.communicate()
    backend.clear_faults()
    assert braintrust.flush().ok
    assert {row["id"]: row["output"] for row in backend.rows()} == {"row": "late", "stuck": None}


def test_exit_registers_an_experiment_that_waits_for_its_dataset(backend):
    """Python 3.12 starts no more threads by then."""
    run("""
        dataset = braintrust.init_dataset("p", "d")
        dataset.insert(input=1)
        braintrust.init("p", "e", dataset=dataset).log(input=2, scores={})
    """)
    assert inputs(backend) == [1, 2]


def test_exit_says_so_when_a_logged_stream_has_not_ended(backend):
    may_end = threading.Event()

    def speak(input):
        yield "one"
        may_end.wait(60)

    backend.register_function("p", "speak", speak)
    program = """
        stream = braintrust.invoke(project_name="p", slug="speak", stream=True)
        braintrust.init_logger("p").log(input=1, output=stream)
    """
    try:
        assert "1 logged streams had not ended" in run(program).stderr
    finally:
        may_end.set()
    assert inputs(backend) == [1]


@posix
@pytest.mark.parametrize("module", ["encodings.idna", "braintrust.api._generated.projects"])
def test_a_child_that_is_forked_while_a_sender_imports_a_module_can_send(backend, module):
    program = """
        import threading
        from importlib.machinery import PathFinder

        parent, importing = os.getpid(), threading.Event()

        class SlowDisk:
            def find_spec(self, name, path, target):
                if name == sys.argv[1] and os.getpid() == parent:
                    spec = PathFinder.find_spec(name, path)
                    load = spec.loader.exec_module
                    spec.loader.exec_module = lambda module: (importing.set(), time.sleep(0.3), load(module))
                    return spec

        sys.meta_path.insert(0, SlowDisk())
        logger = braintrust.init_logger("p")
        logger.log(input="parent")
        assert importing.wait(30)
        if os.fork() == 0:
            logger.log(input="child")
            os._exit(not logger.flush(timeout=10).ok)
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    run(program, module)
    assert sorted(row["input"] for row in backend.rows()) == ["child", "parent"]
