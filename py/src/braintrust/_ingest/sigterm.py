"""On SIGTERM, finishes as at exit and then dies of the signal, as the process would have without a handler."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

from braintrust import _exit

from .threads import start_thread

_save: Callable[[], None]
_watched_pid = 0
_wakeup_fd = -1
_forking = threading.local()


def install(save: Callable[[], None]) -> None:
    """`save` puts what is undelivered on disk. A program's own handler is left alone."""
    global _save
    _save = save
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        with contextlib.suppress(ValueError):  # Only the main thread may set one.
            signal.signal(signal.SIGTERM, _handle)
    _watch_if_worker()


def _is_ours() -> bool:
    return signal.getsignal(signal.SIGTERM) is _handle


def _watch_if_worker(_: object = None) -> None:
    """Python runs no handler for a signal that comes just before the main thread blocks, until that thread wakes.

    A `multiprocessing` worker would then never end, and its parent would wait for it for ever.
    """
    global _watched_pid, _wakeup_fd
    multiprocessing = sys.modules.get("multiprocessing")
    if os.name != "posix" or _watched_pid == os.getpid() or multiprocessing is None or not _is_ours():
        return
    process = multiprocessing.current_process()
    # A spawned worker has its name, but no parent yet, while it imports the main module.
    is_worker = multiprocessing.parent_process() is not None or process.name != "MainProcess"
    if not is_worker or threading.current_thread() is not threading.main_thread():
        return
    _watched_pid = os.getpid()
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    if (other := signal.set_wakeup_fd(writing, warn_on_full_buffer=False)) != -1 and other != _wakeup_fd:
        signal.set_wakeup_fd(other)  # An event loop is listening already.
        os.close(reading)
        os.close(writing)
        return
    _wakeup_fd = writing
    main = threading.get_ident()

    def watch() -> None:
        while True:
            if os.read(reading, 1)[0] == signal.SIGTERM:
                time.sleep(0.2)
                # The handler's first step is to stand down. Sending the signal again brings us back here.
                if _is_ours():
                    signal.pthread_kill(main, signal.SIGTERM)

    start_thread(watch, "signals")


def _handle(number: int, frame: object) -> None:
    if not _is_ours():
        # The program's own handler has chained to this one, and decides whether the process ends.
        return
    signal.signal(number, signal.SIG_DFL)
    saved = threading.Event()

    def finish_and_die() -> None:
        try:
            _save()
            saved.set()
            _exit.run()
        finally:
            os.kill(os.getpid(), number)

    # On another thread, because the interrupted code may hold the writer's lock. If so, it has to run on a little.
    thread = start_thread(finish_and_die, "sigterm")
    if thread is None:
        finish_and_die()
    elif saved.wait(1):
        thread.join()


def _before_fork() -> None:
    # Python forgets a signal that reaches a child before it is set up, so it is held back until then.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM] if _is_ours() else [])


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    if _wakeup_fd != -1 and (other := signal.set_wakeup_fd(-1)) != _wakeup_fd:
        signal.set_wakeup_fd(other)
    if util := sys.modules.get("multiprocessing.util"):
        util.register_after_fork(_watch_if_worker, _watch_if_worker)
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
