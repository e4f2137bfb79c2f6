"""Starting the trials of a run, and stopping them all at a timeout, a cancellation or a failure outside the cases."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from time import monotonic
from typing import Any

from .definition import Evaluator
from .threads import cancel_all, ctrl_c
from .trial import Trial

_CANCEL_POLL_SECONDS = 0.05


class Supervisor:
    def __init__(self, evaluator: Evaluator, on_finished: Callable[[], None]) -> None:
        self.stopping = threading.Event()
        self._timeout = evaluator.timeout
        self._on_finished = on_finished
        self._stop_events = [event for event in (evaluator.cancel_event, ctrl_c.get()) if event is not None]
        self._all_done = asyncio.Event()
        self._failure: BaseException | None = None
        self._running: dict[asyncio.Future[Any], tuple[Trial, asyncio.Semaphore]] = {}

    async def watch(self, main: Coroutine[Any, Any, None]) -> None:
        """Run `main`, which starts the trials. Raises whatever stopped them."""
        timeout, work = self._timeout, asyncio.create_task(main)
        deadline = monotonic() + (timeout or float("inf"))
        try:
            while not work.done():
                await asyncio.wait([work], timeout=min(_CANCEL_POLL_SECONDS, deadline - monotonic()))
                if isinstance(self._failure, SystemExit):
                    # Passed on as it is, `sys.exit(0)` would end the program as a success.
                    raise RuntimeError(f"sys.exit({self._failure.code!r}) was called in the eval") from self._failure
                if self._failure is not None:
                    raise self._failure
                if self.is_cancelled():
                    raise asyncio.CancelledError("The eval's cancel_event was set")
                if monotonic() >= deadline:
                    raise asyncio.TimeoutError(f"The eval did not finish within its timeout of {timeout:g} s")
        except BaseException:
            self.stopping.set()
            await cancel_all({work, *self._running})
            raise

    def is_cancelled(self) -> bool:
        for event in self._stop_events:
            if event.is_set():
                self.stopping.set()
        return self.stopping.is_set()

    def fail(self, error: BaseException) -> None:
        if not self.is_cancelled():
            self._failure = error
            self.stopping.set()

    async def start(self, trial: Trial, room: asyncio.Semaphore) -> None:
        await room.acquire()
        running = trial.start()
        self._running[running] = trial, room
        running.add_done_callback(self._on_done)

    async def wait_for_trials(self) -> None:
        if self._running:
            self._all_done.clear()
            await self._all_done.wait()

    def _on_done(self, running: "asyncio.Future[tuple[Any, BaseException | None]]") -> None:
        trial, room = self._running.pop(running)
        try:
            if trial.settle(asyncio.CancelledError() if running.cancelled() else running.result()[1]):
                self._on_finished()
        except BaseException as error:
            self.fail(error)
        room.release()
        if not self._running:
            self._all_done.set()
