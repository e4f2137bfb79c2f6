"""The thread that moves logged writes on, first into batches and then to disk.

It alone does so, because a program's own thread can be stopped at any point by Ctrl-C, or entered again by a signal
handler, with rows in its hands. It never touches the network, so a stalled server cannot keep rows off the disk.
"""

import contextlib
import math
import os
import queue
import threading
import time
from collections.abc import Callable

from .backlog import Backlog
from .inbox import BATCH_BYTES, Inbox
from .lanes import Lanes
from .results import Warnings
from .threads import start_thread

#: With time to write it, a row is on disk within 2 s.
SAVE_AFTER = 1.0
_RECOVER_EVERY = 30.0
_Chore = Callable[[], None]


class Keeper:
    def __init__(self, inbox: Inbox, backlog: Backlog, lanes: Lanes, warnings: Warnings, linger: float) -> None:
        self._inbox = inbox
        self._backlog = backlog
        self._lanes = lanes
        self._warnings = warnings
        self._linger = linger
        self._lock = lanes.lock
        self._chores: queue.SimpleQueue[_Chore | None] = queue.SimpleQueue()
        # With no keeper thread, its callers take turns at being the keeper.
        self._turn = threading.Lock()
        self._turn_of: int | None = None
        self._recover_at = 0.0
        self._is_stopped = False
        self.thread: threading.Thread | None = None

    def start(self) -> None:
        self.thread = start_thread(self._keep, "keeper")

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()

    def wake(self) -> None:
        self._chores.put(None)

    def do(self, chore: _Chore, patience: float) -> None:
        """Have `chore` run as the keeper, and wait for it."""
        is_done = False

        def run() -> None:
            nonlocal is_done
            try:
                chore()
            finally:
                with self._lock:
                    is_done = True
                    self._lock.notify_all()

        if self._turn_of == threading.get_ident():
            self._chores.put(run)  # A finalizer or a handler has interrupted the keeper itself.
        elif self.thread is None or self._is_stopped:
            self._take_turn(run, patience)
        else:
            self._chores.put(run)
            with self._lock:
                self._lock.wait_for(lambda: is_done or self._is_stopped, patience)

    def collect(self, recover: bool = False) -> None:
        """Pass new writes on, behind any that an ended process left."""
        recovered = []
        if recover or time.monotonic() >= self._recover_at:
            self._recover_at = time.monotonic() + _RECOVER_EVERY
            recovered = self._backlog.recover()
        with self._lock:
            if recovered or not self._backlog.unfinished:
                self._inbox.close_batches()
            self._lanes.add([*map(self._backlog.add, recovered), *self._inbox.empty_into(self._backlog)])

    def save(self) -> None:
        self.collect()
        self._backlog.save(self._backlog.in_memory())

    def _take_turn(self, chore: _Chore, patience: float = -1) -> None:
        if not self._turn.acquire(timeout=patience):
            return
        try:
            self._turn_of = threading.get_ident()
            chore()
        except Exception as error:
            self._warnings.warn("keeper", "Braintrust could not queue or save rows, and keeps trying: %r", error)
        finally:
            self._turn_of = None
            self._turn.release()

    def _keep(self) -> None:
        pid = os.getpid()
        # Under gevent, threads live on in a forked child, which has a keeper of its own.
        while not self._is_stopped and os.getpid() == pid:
            self._take_turn(self._do_what_is_due)
            # Never for long, in case the call to wake it was interrupted, and never so short that it spins.
            wait = min(max(min(self._collect_at(), self._backlog.save_at(SAVE_AFTER)) - time.monotonic(), 0.005), 1)
            with contextlib.suppress(queue.Empty):
                if chore := self._chores.get(timeout=wait):
                    self._take_turn(chore)

    def _do_what_is_due(self) -> None:
        if time.monotonic() >= self._collect_at():
            self.collect()
        if time.monotonic() >= self._backlog.save_at(SAVE_AFTER):
            self._backlog.save(self._backlog.in_memory(logged_before=time.monotonic() - SAVE_AFTER))

    def _collect_at(self) -> float:
        inbox = self._inbox
        since = inbox.since
        if not inbox.items:
            return math.inf if since is None else 0.0
        return 0.0 if since is None or inbox.size >= BATCH_BYTES else since + self._linger
