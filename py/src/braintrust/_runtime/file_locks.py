"""Locks between processes. The system frees one when its holder dies, and a forked child does not inherit it.

They do not exclude the threads of one process, and closing any handle on the file frees its lock.
"""

import errno
import sys
import time
from collections.abc import Iterator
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
    try:
        _set(file, True)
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
