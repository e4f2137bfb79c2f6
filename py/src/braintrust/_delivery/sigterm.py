"""On SIGTERM, finishes as at exit and then dies of the signal, as the process would have without a handler."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable

from braintrust._runtime import exit_hook

from .threads import start_thread

_save: Callable[[], None]
_watched_pid = 0
_wakeup: socket.socket | None = None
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


def _handle(number: int, frame: object) -> None:
    if not _is_ours():
        # The program's own handler has chained to this one, and decides whether the process ends.
        return
    signal.signal(number, signal.SIG_DFL)
    gevent = sys.modules.get("gevent")
    if gevent is not None and gevent.getcurrent() is gevent.get_hub():
        gevent.spawn(_finish_and_die)  # Its event loop cannot wait.
    else:
        _finish_and_die()


def _finish_and_die() -> None:
    """The interrupted code may hold a writer's lock, but waiting frees that."""
    try:
        _save()
        exit_hook.run()
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def _watch_if_worker(_: object = None) -> None:
    """Python runs no handler for a signal that comes just before the main thread blocks, until that thread wakes.

    A `multiprocessing` worker would then never end, and its parent would wait for it for ever.
    """
    global _watched_pid, _wakeup
    multiprocessing = sys.modules.get("multiprocessing")
    if os.name != "posix" or _watched_pid == os.getpid() or multiprocessing is None or not _is_ours():
        return
    # A spawned worker has its name, but no parent yet, while it imports the main module.
    is_worker = multiprocessing.parent_process() is not None or multiprocessing.current_process().name != "MainProcess"
    if not is_worker or threading.current_thread() is not threading.main_thread():
        return
    _watched_pid = os.getpid()
    if (other := signal.set_wakeup_fd(-1)) != -1:
        signal.set_wakeup_fd(other)  # An event loop is listening already.
        return
    signals, _wakeup = socket.socketpair()
    signals.setblocking(True)
    _wakeup.setblocking(False)
    signal.set_wakeup_fd(_wakeup.fileno(), warn_on_full_buffer=False)

    def watch() -> None:
        with signals, contextlib.suppress(OSError):
            while numbers := signals.recv(64):
                time.sleep(0.2)
                # The handler's first step is to stand down. Sending the signal again brings us back here.
                if signal.SIGTERM in numbers and _is_ours():
                    os.kill(os.getpid(), signal.SIGTERM)

    start_thread(watch, "signals")


def _before_fork() -> None:
    # Python forgets a signal that reaches a child before it is set up, so it is held back until then.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM] if _is_ours() else [])


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    try:
        # The parent would take this child's signals for its own.
        if _wakeup is not None and (other := signal.set_wakeup_fd(-1)) != _wakeup.fileno():
            signal.set_wakeup_fd(other)
        if util := sys.modules.get("multiprocessing.util"):
            util.register_after_fork(_watch_if_worker, _watch_if_worker)
    finally:
        _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
