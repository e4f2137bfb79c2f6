"""Running sync code beside the event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable, Coroutine, Set as AbstractSet
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from braintrust._runtime.threads import start_thread

from .interrupts import ctrl_c_cancels

_T = TypeVar("_T")
_Job = tuple["asyncio.Future[Any]", contextvars.Context, Callable[..., Any], tuple[Any, ...]]

#: Inside `run_blocking`, an event that Ctrl-C sets.
ctrl_c: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("braintrust_ctrl_c", default=None)


class Threads:
    """Up to `size` threads, started on demand.

    A `ThreadPoolExecutor` will not do: the interpreter waits for its threads at exit, so one stuck task would
    outlast Ctrl-C and `timeout`.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._started = 0
        self._unfinished = 0
        self._lock = threading.Lock()
        self._outcomes: list[tuple[asyncio.Future[Any], Any, BaseException | None]] = []

    async def call(self, function: Callable[..., _T], *args: Any) -> _T:
        """Call a function on a thread, in a copy of the current context."""
        value: _T
        value, error = await self.submit(function, *args)
        if error is not None:
            raise error
        return value

    def submit(self, function: Callable[..., Any], *args: Any) -> "asyncio.Future[tuple[Any, BaseException | None]]":
        """Like `call`, for a caller that wants no task. The result is what it returned and what it raised."""
        future = self._loop.create_future()
        self._unfinished += 1
        if self._started < min(self._size, self._unfinished):
            if start_thread(self._work, "eval") is None:
                raise RuntimeError("No thread could be started for the eval")
            self._started += 1
        self._jobs.put((future, contextvars.copy_context(), function, args))
        return future

    def run(self, function: Callable[[], Coroutine[Any, Any, _T]]) -> Awaitable[_T]:
        """Run a coroutine function on a thread. All that it awaits must go through `result_of`."""
        return self.call(run_to_end, function)

    async def result_of(self, awaitable: Awaitable[_T]) -> _T:
        """Await on the event loop. On one of the threads this blocks, so the caller is never suspended."""
        if threading.get_ident() == self._loop_thread:
            return await awaitable
        value: _T
        value, error = asyncio.run_coroutine_threadsafe(_outcome_of(awaitable), self._loop).result()
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        """Let each thread end after its current job, without waiting for it."""
        for _ in range(self._started):
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            future, context, function, args = job
            value = failure = None
            try:
                if not future.cancelled():
                    value = context.run(function, *args)
            except BaseException as error:
                failure = error
            with self._lock:
                self._outcomes.append((future, value, failure))
                is_first = len(self._outcomes) == 1
            # Waking the loop costs more than a quick case, so one wake-up serves all that end before it.
            if is_first:
                with suppress(RuntimeError):  # The loop has closed, because the eval was stopped.
                    self._loop.call_soon_threadsafe(self._hand_over)

    def _hand_over(self) -> None:
        with self._lock:
            outcomes, self._outcomes = self._outcomes, []
        self._unfinished -= len(outcomes)
        for future, value, error in outcomes:
            if not future.cancelled():
                future.set_result((value, error))


def run_to_end(function: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
    try:
        function().send(None)
    except StopIteration as end:
        value: _T = end.value
        return value
    raise RuntimeError("A coroutine that runs on a thread was suspended")


async def _outcome_of(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await awaitable, None
    except SystemExit as error:
        # Left to asyncio, it would end the loop instead of the one case.
        return None, error


def run_blocking(main: Coroutine[Any, Any, _T]) -> _T:
    """Like `asyncio.run`, but one Ctrl-C also ends code that blocks the loop, and the thread's own loop is kept."""
    loop, pressed, context = asyncio.new_event_loop(), threading.Event(), contextvars.copy_context()
    context.run(ctrl_c.set, pressed)
    task = context.run(loop.create_task, main)
    with ctrl_c_cancels(task, pressed):
        try:
            return loop.run_until_complete(task)
        finally:
            try:
                # The main task goes first, so that it can tell its cases why they are being cancelled.
                task.cancel()
                loop.run_until_complete(_wind_down(task))
            finally:
                loop.close()


async def _wind_down(main: "asyncio.Task[Any]") -> None:
    # Bounded, because a second Ctrl-C that lands inside asyncio can lose a task's wake-up.
    await asyncio.wait([asyncio.gather(main, return_exceptions=True)], timeout=2)
    await cancel_all(asyncio.all_tasks() - {asyncio.current_task()})
    await asyncio.get_running_loop().shutdown_asyncgens()


async def cancel_all(tasks: "AbstractSet[asyncio.Future[Any]]") -> None:
    """Cancel tasks, and give them a moment to clean up. One that ignores it is left behind."""
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=1)
