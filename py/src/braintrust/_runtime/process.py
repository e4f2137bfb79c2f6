"""Gives objects that hold locks, sockets or threads a fresh start in a forked child."""

import os
import threading
import weakref
from typing import Protocol


class Resettable(Protocol):
    def _after_fork(self) -> None: ...


_objects: "weakref.WeakSet[Resettable]" = weakref.WeakSet()


def reset_after_fork(target: Resettable) -> None:
    """Call `target._after_fork()` in every forked child, without keeping `target` alive."""
    _objects.add(target)


class ForkSafeLock:
    """A lock that is free in a forked child, even if a thread of the parent held it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        reset_after_fork(self)

    def _after_fork(self) -> None:
        self._lock = threading.RLock()

    def acquire(self, timeout: float | None = None) -> bool:
        return self._lock.acquire(timeout=-1 if timeout is None else max(timeout, 0))

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exc_info: object) -> None:
        self._lock.release()


def _reset_all() -> None:
    for target in list(_objects):
        target._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
