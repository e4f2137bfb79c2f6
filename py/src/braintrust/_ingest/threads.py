"""The threads of delivery, and the lock that they share with the program's own."""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

_PREFIX = "braintrust-delivery-"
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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_starting.clear)
