"""The threads of delivery, and the lock that they share with the program's own."""

import sys
import threading
from collections.abc import Callable
from typing import Any

_PREFIX = "braintrust-delivery-"


class Monitor(threading.Condition):
    """A condition whose `with` runs no Python code, so that Ctrl-C cannot come between and leave it locked."""

    def __init__(self) -> None:
        self._mutex = threading.RLock()
        super().__init__(self._mutex)

    __enter__: Any = property(lambda self: self._mutex.__enter__)
    __exit__: Any = property(lambda self: self._mutex.__exit__)


def start_thread(work: Callable[[], object], role: str) -> threading.Thread | None:
    """None if no thread can start: some versions of Python refuse while they exit, and others would hang."""
    if sys.is_finalizing():
        return None
    thread = threading.Thread(target=work, name=_PREFIX + role, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


def is_delivery_thread() -> bool:
    return threading.current_thread().name.startswith(_PREFIX)
