"""Logging and flushing from where a program least expects it, and being interrupted in the middle."""

import logging
import os
import pkgutil
import signal
from pathlib import Path

import pytest

import braintrust
from braintrust.testing.faults import Status
from programs import run, until

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")
LITTLE_MEMORY = {"BRAINTRUST_QUEUE_MAX_BYTES": "2000000"}


def inputs(backend):
    return sorted(row["input"] for row in backend.rows())


@posix
def test_ctrl_c_in_a_flush_loses_nothing(backend):
    run("""
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        logger = braintrust.init_logger("p")
        for turn in range(20):
            for n in range(300):
                logger.log(input=turn * 300 + n)
            try:
                signal.setitimer(signal.ITIMER_REAL, (turn + 1) * 30e-6)
                logger.flush()
                time.sleep(60)
            except KeyboardInterrupt:
                pass
        assert logger.flush(timeout=60).ok
    """)
    assert inputs(backend) == list(range(6000))


@posix
def test_a_signal_handler_may_log_and_flush(backend):
    program = """
        import itertools, signal
        logger, numbers = braintrust.init_logger("p"), itertools.count()

        def handle(*_):
            logger.log(input=next(numbers))
            logger.flush(timeout=0)
            signal.setitimer(signal.ITIMER_REAL, 0.001)

        signal.signal(signal.SIGALRM, handle)
        handle()
        for n in range(2000):
            logger.log(input=next(numbers))
            logger.flush(timeout=0) if n % 10 == 0 else None
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        assert logger.flush().ok
        print(next(numbers))
    """
    result = run(program)
    assert (inputs(backend), result.stderr) == (list(range(int(result.stdout))), "")


def test_finalizers_may_log_on_any_thread_while_files_fill(backend):
    backend.fault("logs3", Status(429, {"Retry-After": "0.5"}))
    program = """
        import gc, itertools
        logger, numbers = braintrust.init_logger("p"), itertools.count()
        is_over = False

        class Cycle:
            def __init__(self):
                self.me = self

            def __del__(self):
                if not is_over:
                    logger.log(input=next(numbers), output="x" * 3000)
                    Cycle()

        gc.set_threshold(20)
        Cycle()
        for n in range(1000):
            logger.log(input=next(numbers), output="x" * 3000)
            gc.collect(0)
            Cycle() if n % 500 == 0 else None
        is_over = True
        assert logger.flush().ok
        print(next(numbers))
    """
    result = run(program, env=LITTLE_MEMORY)
    assert (inputs(backend), result.stderr) == (list(range(int(result.stdout))), "")


def test_threads_that_fill_file_after_file_drop_nothing(backend):
    backend.fault("logs3", Status(429, {"Retry-After": "1"}))
    program = """
        from concurrent.futures import ThreadPoolExecutor
        logger = braintrust.init_logger("p")
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda n: logger.log(input=n, output="x" * 50_000), range(300)))
        assert logger.flush().ok
    """
    run(program, env={"BRAINTRUST_QUEUE_MAX_BYTES": "100000"})
    assert inputs(backend) == list(range(300))


@pytest.mark.parametrize("before", ["", "logger.flush()"])
def test_a_row_logged_while_the_interpreter_is_torn_down_is_kept_and_nothing_hangs(backend, before):
    run(f"""
        logger = braintrust.init_logger("p")

        class Last:
            def __del__(self, log=logger.log):
                log(input=1)
                log(input=2)

        logger.log(input=0)
        {before}
        last = Last()
    """)
    assert braintrust.flush().ok
    assert inputs(backend) == [0, 1, 2]


def test_a_log_handler_that_raises_does_not_stop_delivery(backend, quick_retries):
    class Broken(logging.Handler):
        def emit(self, record):
            raise RuntimeError("the handler is broken")

    logging.getLogger("braintrust").addHandler(handler := Broken())
    try:
        backend.fault("logs3", Status(503), times=6)
        logger = braintrust.init_logger("p")
        logger.log(input=1)
        assert logger.flush(timeout=20).delivered == 1
    finally:
        logging.getLogger("braintrust").removeHandler(handler)


def test_a_synchronous_log_handler_does_not_wait_for_the_login_that_it_interrupts(backend):
    program = """
        import logging
        logger = braintrust.init_logger("p", async_flush=False)
        handler = braintrust.BraintrustLogHandler(logger)
        logging.basicConfig(level=logging.DEBUG, handlers=[handler], format="%(message)s")
        with braintrust.call_options(deadline=10):
            logger.id
        logging.info("hello")
    """
    assert run(program).stderr == ""
    assert [row["output"] for row in backend.rows()] == ["hello"]


@pytest.mark.parametrize(
    "part", ["machine.Machine.finish", "machine.Machine.add", "journal.Journal.read", "sender.fold", "loop.Loop._step"]
)
@pytest.mark.parametrize("fault", [MemoryError, SystemExit])
def test_delivery_recovers_from_a_fault_of_its_own(backend, monkeypatch, quick_retries, part, fault):
    real, faults = pkgutil.resolve_name(f"braintrust._delivery.{part}"), [fault()]

    def fail_once(*arguments):
        if faults:
            raise faults.pop()
        return real(*arguments)

    monkeypatch.setattr(f"braintrust._delivery.{part}", fail_once)
    braintrust.init_logger("p").log(input=1)
    until(backend.rows)
    assert braintrust.flush().ok and not faults


def test_a_sender_that_dies_while_idle_is_replaced(backend):
    program = """
        import ctypes, threading
        logger = braintrust.init_logger("p")
        logger.log(input=1)
        logger.flush()
        for thread in threading.enumerate():
            if thread.name.endswith("sender"):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))
        logger.log(input=2)
        assert logger.flush().ok
    """
    run(program)


def test_no_warning_is_given_from_inside_a_write_where_it_could_deadlock(backend, caplog):
    (Path.home() / ".braintrust").write_text("a file where the folder should be")
    braintrust.init_logger("p").log(input=1)
    assert braintrust.flush().ok
    assert [record.threadName for record in caplog.records] == ["braintrust-delivery"]


def test_a_fault_in_a_write_is_counted_and_raises_out_of_no_project_log(backend, monkeypatch):
    logger = braintrust.init_logger("p")
    monkeypatch.setattr("braintrust._delivery.records.pack", None)
    logger.log(input=1)
    assert logger.flush().dropped == 1


@posix
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("logs", [True, False])
def test_a_worker_ends_although_sigterm_did_not_wake_its_main_thread(backend, method, logs):
    """The same state as after a signal that comes just before the main thread blocks."""
    program = f"""
        import multiprocessing, signal, threading
        logger = braintrust.init_logger("p")

        def work():
            logger.log(input=1) if {logs} else None
            threading.Timer(0.1, lambda: signal.pthread_kill(threading.get_ident(), 15)).start()
            threading.Event().wait()

        if __name__ == "__main__":
            worker = multiprocessing.get_context({method!r}).Process(target=work)
            worker.start()
            worker.join(20)
            print(worker.exitcode)
            worker.kill()
    """
    assert int(run(program).stdout) == -signal.SIGTERM
    assert inputs(backend) == [1] * logs


@posix
def test_a_child_that_is_terminated_as_it_starts_ends(backend):
    run("""
        braintrust.init_logger("p")
        for _ in range(100):
            if (child := os.fork()) == 0:
                time.sleep(10)
                os._exit(0)
            os.kill(child, 15)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -15
    """)
