"""The threads of delivery, and the lock that they share with the program's own."""

import os
import sys
import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

_PREFIX = "braintrust-delivery-"
_LONGEST_IMPORT = 2.0
_starting: set[threading.Thread] = set()


class Monitor(threading.Condition):
    """A condition whose `with` runs no Python code, so that Ctrl-C cannot come between and leave it locked."""

    def __init__(self) -> None:
        self._mutex = threading.RLock()
        super().__init__(self._mutex)

    __enter__: Any = property(lambda self: self._mutex.__enter__)
    __exit__: Any = property(lambda self: self._mutex.__exit__)

    def wait(self, timeout: float | None = None) -> bool:
        try:
            return super().wait(timeout)
        except BaseException:
            # Ctrl-C can land after the lock is freed and before the code that takes it back.
            if not self._mutex._is_owned():  # type: ignore[attr-defined]
                self._mutex.acquire()
            raise


def start_thread(work: Callable[[], object], role: str) -> threading.Thread | None:
    """None if no thread can start: some versions of Python refuse while they exit, and others would hang."""
    if sys.is_finalizing():
        return None
    pid = os.getpid()

    def run() -> None:
        work()
        if os.getpid() != pid:
            threading.Event().wait()  # It has outlived a fork under gevent, where ending would print an error.

    thread = threading.Thread(target=run, name=_PREFIX + role, daemon=True)
    try:
        _starting.add(thread)
        thread.start()
    except RuntimeError:
        return None
    finally:
        _starting.discard(thread)
    return thread


def is_delivery_thread() -> bool:
    return threading.current_thread().name.startswith(_PREFIX)


def may_wait_for_delivery() -> bool:
    """A finalizer can run on a thread of ours before that has its name, while another one waits for it to start."""
    return not (_starting or is_delivery_thread())


def _is_loading(thread: threading.Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    while frame is not None:
        code = frame.f_code
        if code.co_filename.startswith("<frozen importlib") or code is cached_property.__get__.__code__:
            return True
        frame = frame.f_back
    return False


def _finish_loading() -> None:
    """An import holds a lock, as `cached_property` does before Python 3.12. A forked child would never get it."""
    deadline = time.monotonic() + _LONGEST_IMPORT
    # Not only the threads of delivery: they connect on others.
    while time.monotonic() < deadline and any(
        thread.name.startswith("braintrust-") and thread is not threading.current_thread() and _is_loading(thread)
        for thread in threading.enumerate()
    ):
        time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_loading, after_in_child=_starting.clear)
