"""How the engine waits on an asyncio loop."""

import asyncio
import math
import sys
from collections.abc import Callable
from typing import Any

from .engine import Engine
from .slots import Slots

#: Added to a timer around a library's call, so that its connect timeout fires first and proves that nothing left.
GRACE = 0.01


class Timer:
    """Ends its block with TimeoutError after `seconds`. Python 3.10 has no `asyncio.timeout`."""

    __slots__ = ("_cancelling", "_expired", "_handle", "_seconds", "_task")

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._expired = False
        self._handle: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        if self._seconds <= 0:
            raise TimeoutError("timed out")
        if self._seconds != math.inf:
            task: Any = asyncio.current_task()
            self._task = task
            # A task that cleans up after being cancelled still counts that cancellation.
            self._cancelling = task.cancelling() if sys.version_info >= (3, 11) else 0
            self._handle = asyncio.get_running_loop().call_later(self._seconds, self._expire)

    def _expire(self) -> None:
        self._expired = True
        self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._handle is not None:
            self._handle.cancel()
        if self._expired:
            is_also_cancelled = sys.version_info >= (3, 11) and self._task.uncancel() > self._cancelling
            if kind is asyncio.CancelledError and not is_also_cancelled:
                raise TimeoutError("timed out") from None


class AsyncSlots(Slots):
    async def acquire(self, origin: str, seconds: float) -> Callable[[], None]:
        semaphore: asyncio.Semaphore = self._semaphore(origin, asyncio.Semaphore)
        try:
            with Timer(seconds):
                await semaphore.acquire()
        except TimeoutError:
            raise self._busy() from None
        return semaphore.release


class AsyncEngine(Engine):
    _slots_type = AsyncSlots

    @staticmethod
    def _sleep(seconds: float) -> object:
        return asyncio.sleep(seconds)
