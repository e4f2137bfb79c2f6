"""The exit hook. It is registered on import, because one that is registered while the process exits never runs."""

import atexit
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

#: Set once something has been logged.
finish: "Callable[[], None] | None" = None
_over_in_pid = 0


def run() -> None:
    global _over_in_pid
    try:
        if finish is not None:
            finish()
    finally:
        _over_in_pid = os.getpid()


def is_over() -> bool:
    return _over_in_pid == os.getpid()


atexit.register(run)
