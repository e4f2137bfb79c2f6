"""The one thread that runs every credential's driver, and the threads that make their requests.

When all is delivered, only that one stays, to notice the rows of processes that end.
"""

import _thread
import contextlib
import functools
import math
import os
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

from braintrust._runtime import process
from braintrust._runtime.threads import start_thread
from braintrust._runtime.wakeup import Wakeup
from braintrust.api.options import call_options, delivery_options

from .health import REQUESTS_AT_ONCE

#: Threads, files and connections go when they have not been needed for so long.
IDLE_AFTER = 2.0
_MOST_REQUESTS = 64


class Client(Protocol):
    @property
    def has_undelivered(self) -> bool: ...

    def turn(self, loop: "Loop") -> float: ...


class Loop:
    def __init__(self, watch: Callable[[], list[Client]]) -> None:
        """`watch` gives those that may have something to take over."""
        self._watch = watch
        self._after_fork()
        process.reset_after_fork(self)

    def _after_fork(self) -> None:
        self._woken: deque[Client] = deque()
        self._due: dict[Client, float] = {}
        self._watch_at = 0.0
        self._busy: dict[Callable[[], None], tuple[threading.Thread | None, Client, Callable[[], None]]] = {}
        self._idle: deque[tuple[float, _Sender]] = deque()
        self._turns: list[tuple[int, object]] = []
        self._wakeup: Wakeup | None = None
        self._model: object = None
        self._has_spares = False

    @property
    def has_room(self) -> bool:
        return len(self._busy) < _MOST_REQUESTS

    @property
    def is_in_turn(self) -> bool:
        """Whether the caller has interrupted a turn, or is part of one, and so cannot wait for the next."""
        return any(thread == _thread.get_ident() for thread, _ in self._turns[:1])

    def wake(self, client: Client | None) -> bool:
        """Give it a turn soon. False if there is no thread for that, so that a caller who waits has to call `step`."""
        if client is not None:
            self._woken.append(client)
        wakeup = self._wakeup
        if wakeup is None or self._model is not process.threading_model():
            wakeup = self._wakeup = Wakeup()
            self._model, self._idle = process.threading_model(), deque()
            if start_thread(lambda: self._serve(wakeup), "delivery") is None:
                self._wakeup = None
                return False
        elif client is not None:
            wakeup.set()
        if client is not None and not self._has_spares and sys.version_info[:2] == (3, 12):
            # It starts no thread once it is exiting, which is when a short program sends its rows.
            self._has_spares = True
            self._idle.extend((time.monotonic(), _Sender()) for _ in range(REQUESTS_AT_ONCE))
        return True

    def stop(self) -> None:
        """End the threads, and wait a moment for them. The next `wake` starts another."""
        wakeup, self._wakeup = self._wakeup, None
        if wakeup is not None:
            wakeup.set()
        limit = time.monotonic() + 1
        for thread in threading.enumerate():
            if thread.name.startswith("braintrust-delivery") and thread is not threading.current_thread():
                with contextlib.suppress(RuntimeError):  # It has not started yet.
                    thread.join(max(limit - time.monotonic(), 0))

    def step(self) -> float:
        """Run the turns that are due, and return how long there is until the next."""
        turns, ticket = self._turns, (_thread.get_ident(), object())
        try:
            turns.append(ticket)
            if turns[0] is not ticket:
                return 0.01  # A finalizer or a signal handler has interrupted a turn, or an older thread is in one.
            with delivery_options():
                return self._step()
        finally:
            with contextlib.suppress(ValueError):
                turns.remove(ticket)

    def run(self, client: Client, work: Callable[[], None]) -> None:
        """Run `work` on a sender's thread, and then give `client` a turn."""
        busy, idle, woken = self._busy, self._idle, self._woken

        sender = idle.pop()[1] if idle else _Sender()

        def job() -> None:
            work()
            del busy[job]
            woken.append(client)
            if (wakeup := self._wakeup) is not None and idle is self._idle:
                idle.append((time.monotonic(), sender))
            else:
                sender.jobs.put(None)  # The loop that gave it the job has ended.
            if wakeup is not None:
                wakeup.set()

        busy[job] = sender.thread, client, work
        if sender.thread is not None:
            sender.jobs.put(job)
        else:
            with call_options(deadline=5):
                job()

    def _step(self) -> float:
        now = time.monotonic()
        if now >= self._watch_at:
            self._watch_at = now + IDLE_AFTER
            self._woken.extend(self._watch())
            for job, (thread, client, work) in list(self._busy.items()):
                if thread is not None and not thread.is_alive() and job in self._busy:
                    del self._busy[job]
                    self.run(client, work)  # Its sender died before it began.
        for _ in range(len(self._woken)):
            self._due[self._woken.popleft()] = 0.0
        for client in [client for client, due in self._due.items() if due <= now]:
            self._due[client] = client.turn(self)
            if self._due[client] == math.inf:
                del self._due[client]
        while self._idle and self._idle[0][0] < now - IDLE_AFTER:
            self._idle.popleft()[1].jobs.put(None)
            self._has_spares = False
        process.note_undelivered(lambda: bool(self._woken) or any(client.has_undelivered for client in self._due))
        soonest = min(self._watch_at, *self._due.values(), now + 1 if self._idle else math.inf)
        return 0.0 if self._woken else max(soonest - time.monotonic(), 0.0)

    def _serve(self, wakeup: Wakeup) -> None:
        pid, model, idle = os.getpid(), self._model, self._idle
        try:
            # Under gevent a thread lives on in a forked child, which has a loop of its own.
            while self._wakeup is wakeup and os.getpid() == pid and process.threading_model() is model:
                try:
                    wait = self.step()
                except Exception:
                    wait = 1.0
                wakeup.wait(wait)
        except BaseException:
            self._wakeup = None
            self.wake(None)  # Another thread takes this one's place.
        finally:
            for _, sender in list(idle) if os.getpid() == pid else ():
                idle.clear()
                sender.jobs.put(None)
            if self._wakeup is wakeup:
                self._wakeup = None


class _Sender:
    """A thread that runs jobs until it is given None. `thread` is None if none could start."""

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.thread = start_thread(functools.partial(self._serve, os.getpid()), "delivery-sender")

    def _serve(self, pid: int) -> None:
        while (job := self.jobs.get()) is not None and os.getpid() == pid:
            job()
            del job
