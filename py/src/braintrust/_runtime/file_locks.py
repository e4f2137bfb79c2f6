"""Locks between processes. The system frees one when its holder dies, and a forked child does not inherit it.

They do not exclude the threads of one process, and closing any handle on the file frees its lock.
"""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

if sys.platform == "win32":
    import msvcrt

    def _set(file: IO[bytes], locked: bool) -> None:
        file.seek(0)
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _set(file: IO[bytes], locked: bool) -> None:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN)


def try_lock(file: IO[bytes]) -> bool:
    return _succeeds(lambda: _set(file, True))


def is_free(file: IO[bytes]) -> bool:
    """Where the system can tell without locking, so that a look gets in no other process's way."""
    if sys.platform == "win32":
        return try_lock(file)
    return _succeeds(lambda: os.lockf(file.fileno(), os.F_TEST, 0))


def _succeeds(attempt: Callable[[], None]) -> bool:
    try:
        attempt()
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return False
        raise
    return True


@contextmanager
def holding(file: IO[bytes], timeout: float) -> Iterator[None]:
    """Raises TimeoutError if another process keeps the lock for `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not try_lock(file):
        if time.monotonic() > deadline:
            raise TimeoutError("another process is holding a lock in the outbox")
        time.sleep(0.01)
    try:
        yield
    finally:
        _set(file, False)
