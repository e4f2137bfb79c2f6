"""A setting that follows the task or thread that made it."""

import sys
import threading
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary


class _Key:
    """Stands for a value in a context, which may live much longer than the value's owner."""


class TaskLocal:
    """Tasks inherit it from the code that started them. `latest` is for those that have none."""

    def __init__(self, name: str) -> None:
        self.latest: Any = None
        self._key: ContextVar[_Key | None] = ContextVar(name, default=None)
        self._values: WeakKeyDictionary[_Key, Any] = WeakKeyDictionary()

    def set(self, value: Any) -> None:
        key = _Key()
        self._values[key] = self.latest = value
        self._key.set(None if value is None else key)

    def own(self) -> Any:
        key = self._key.get()
        return None if key is None else self._values[key]

    def get(self) -> Any:
        key = self._key.get()
        return self.latest if key is None else self._values[key]


def is_in_task_or_thread() -> bool:
    """False for a script's own code, and for modules that the main thread imports."""
    if threading.current_thread() is not threading.main_thread():
        return True
    try:
        return sys.modules["asyncio"].current_task() is not None
    except (KeyError, RuntimeError):
        return False
