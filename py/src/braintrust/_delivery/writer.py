"""The background writer of one credential: takes writes, bounds their memory, and lets callers wait for them."""

import contextlib
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from braintrust._runtime import env, exit_hook
from braintrust._runtime.process import reset_after_fork
from braintrust._runtime.threads import in_background
from braintrust.api.options import time_left

from . import shutdown
from .backlog import WRITE_OVERHEAD, Backlog, Batch
from .inbox import BATCH_BYTES, Inbox
from .keeper import SAVE_AFTER, Keeper
from .lanes import Lanes
from .results import FlushResult, Warnings, total
from .threads import Monitor, may_wait_for_delivery
from .workers import THREADS_PER_GROUP, Workers

if TYPE_CHECKING:
    from concurrent.futures import Future

    from braintrust._session.account import Account
    from braintrust._session.destinations import Destination

#: A flush gives up after so many seconds without progress.
PATIENCE = 60.0
#: However short a flush's timeout is, it waits this long to learn what there is to wait for.
_KEEPER_GRACE = 1.0
_LONGEST_SAVE = 20.0
_SERVERLESS = ("AWS_LAMBDA_FUNCTION_NAME", "FUNCTIONS_WORKER_RUNTIME", "K_SERVICE", "NETLIFY", "VERCEL")


@dataclass(eq=False)
class Wait:
    """A caller's wait for the batches up to a number."""

    progress_at: float
    #: Infinite until the keeper has put all that was logged into batches.
    up_to: float = math.inf


class Writer:
    def __init__(self, account: "Account") -> None:
        self._account = account
        self.is_synchronous = env.flag("SYNC_FLUSH")
        self._memory_limit = env.number("QUEUE_MAX_BYTES", 64 * 2**20, minimum=1)
        self._spill_above = self._memory_limit / 2
        # A serverless host may freeze the process as soon as the handler returns.
        usual_delay = 0 if env.any_set(_SERVERLESS) else 250
        self._linger = min(env.number("FLUSH_DELAY_MS", usual_delay) / 1000, SAVE_AFTER)
        self._after_fork()
        reset_after_fork(self)
        shutdown.watch(self)

    def _after_fork(self) -> None:
        """Start empty. What was logged before a fork stays the parent's to deliver."""
        lock = self._lock = Monitor()
        warnings = Warnings()
        self._inbox = Inbox()
        self._waits: list[Wait] = []
        self._late: dict[Future[None], Destination] = {}
        self.backlog = Backlog(self._account, lock, warnings)
        self._workers = Workers(self._account, lock, warnings, self._may_send, self._note_progress)
        lanes = Lanes(self._account, lock, self.backlog, self._workers)
        self._keeper = Keeper(self._inbox, self.backlog, lanes, warnings, self._linger)
        self._is_closed = False

    def add(self, destination: "Destination", row_id: str, data: bytes) -> None:
        if self._make_room(destination):
            self._put((destination, row_id, data), len(data) + WRITE_OVERHEAD)

    def add_attachment(
        self, destination: "Destination | None", reference: dict[str, Any], read: Callable[[], bytes]
    ) -> Batch:
        """The batch's `error` tells if the attachment could not be read, kept or uploaded."""
        if not self._make_room(destination):
            return Batch(destination, error=self._no_room())
        try:
            data = read()
        except (OSError, ValueError) as error:
            self.backlog.drop(destination, 1, error)
            return Batch(destination, error=error)
        size = len(data) + WRITE_OVERHEAD
        batch = Batch(destination, [(reference["key"], data)], size, distinct_rows=1, rows=1, attachment=reference)
        self._put(batch, size)
        return batch

    def write_later(self, destination: "Destination", write: Callable[[], None]) -> None:
        """Run a write that has to wait for its value. A flush waits for it too."""
        late = self._late
        future = in_background(write)
        late[future] = destination
        future.add_done_callback(late.pop)

    def wait_for_late_writes(self, deadline: float, patience: float | None = None) -> None:
        if self._late:
            from concurrent.futures import wait

            wait(list(self._late), min(deadline - time.monotonic(), patience or PATIENCE))

    def flush(
        self, destination: "Destination | None" = None, timeout: float | None = None, *, own_only: bool = False
    ) -> FlushResult:
        """Wait for what was logged so far, and count the rows of `destination`, or all rows.

        The wait covers other destinations' rows too, unless they are failing or `own_only` is set.
        """

        def is_own(batch: Batch) -> bool:
            to = batch.destination
            if destination is None or to is None:
                return destination is None
            # A read has to see what was written through another object for the same dataset.
            return to.keys[0] in destination.keys or (own_only and to.may_be(destination))

        deadline = _deadline(timeout)
        self.wait_for_late_writes(deadline)
        with self.waiting(deadline) as wait:
            self.wait_for(wait, lambda b: is_own(b) or not (own_only or self._workers.error), deadline)
            return self.result(wait, is_own, destination)

    @contextlib.contextmanager
    def waiting(self, deadline: float = math.inf) -> Iterator[Wait]:
        """Hurry what was logged so far, with what ended processes left, on its way."""
        self._outlive_threads()
        wait = Wait(time.monotonic())

        def begin() -> None:
            self._keeper.collect(recover=True)
            with self._lock:
                wait.up_to = self.backlog.last_number
                # Someone is waiting for it, and may have fixed the cause.
                self._workers.unblock()

        try:
            with self._lock:
                self._waits.append(wait)
            self._keeper.do(begin, min(max(deadline - time.monotonic(), _KEEPER_GRACE), max(PATIENCE, _KEEPER_GRACE)))
            yield wait
        finally:
            with self._lock:
                self._waits = [other for other in self._waits if other is not wait]

    def wait_for(
        self, wait: Wait, wanted: Callable[[Batch], bool], deadline: float, patience: float | None = None
    ) -> None:
        ahead: deque[Batch] = deque()

        def is_unmet() -> bool:
            # This runs after every request, so it does not go through the whole backlog each time.
            while ahead and (ahead[0].is_finished or not wanted(ahead[0])):
                ahead.popleft()
            if not ahead:
                ahead.extend(self.backlog.waiting(wait.up_to, wanted))
            return bool(ahead)

        self._wait_while(wait, is_unmet, deadline, patience)

    def result(
        self, wait: Wait, wanted: Callable[[Batch], bool], destination: "Destination | None" = None
    ) -> FlushResult:
        with self._lock:
            settled = self.backlog.result(destination)
            batches = self.backlog.waiting(wait.up_to, wanted)
            if wait.up_to == math.inf:
                batches += filter(wanted, self._inbox.waiting())
            pending = sum(batch.rows for batch in batches)
            pending += sum(wanted(Batch(late)) for future, late in list(self._late.items()) if not future.done())
            error = self._workers.error if pending else None
            if destination is None and (self.backlog.recovery_error or (wait.up_to == math.inf and not pending)):
                # Nothing tells how many rows the files hold that could not be read, or not in time.
                pending, error = pending + 1, error or self.backlog.recovery_error
            return replace(settled, pending=pending, error=error or settled.error)

    @property
    def late_writes(self) -> int:
        return len(self._late)

    @property
    def has_work(self) -> bool:
        with self._lock:  # The keeper holds it while a write is on its way from the one to the other.
            return bool(self._inbox.items or self.backlog.unfinished or self._late)

    def save(self) -> None:
        """Put all that is undelivered in the outbox now."""
        self._keeper.do(self._keeper.save, _LONGEST_SAVE)

    def close(self) -> None:
        """Stop the threads, and leave what is undelivered to the next process."""
        shutdown.forget(self)
        self._is_closed = True
        self._keeper.stop()
        self._workers.stop()
        self.save()
        deadline = time.monotonic() + 1
        for thread in filter(None, (self._keeper.thread, *self._workers.threads)):
            thread.join(max(0, deadline - time.monotonic()))
        self.backlog.release()

    def _wait_while(self, wait: Wait, is_unmet: Callable[[], bool], deadline: float, patience: float | None) -> None:
        with self._lock:
            while is_unmet():
                give_up_at = min(deadline, wait.progress_at + (patience or PATIENCE))
                left = give_up_at - time.monotonic()
                if left <= 0 or self._workers.next_attempt() > give_up_at or self._is_closed:
                    return
                # A sender waits here while it registers an experiment, and may be the only one.
                if self._workers.threads and threading.current_thread() not in self._workers.threads:
                    self._lock.wait(min(left, 0.5))  # On Windows, Ctrl-C does not end a wait.
                else:
                    self._workers.work_once(left)

    def _bytes_in_memory(self) -> int:
        return self._inbox.size + self.backlog.bytes_in_memory

    def _is_full(self) -> bool:
        return self._bytes_in_memory() > self._memory_limit

    def _make_room(self, destination: "Destination | None") -> bool:
        """Overflow to disk. With no room there or in memory, project logs are dropped and other writes wait."""
        if self._bytes_in_memory() <= self._spill_above:
            return True
        if not may_wait_for_delivery():
            return True  # A finalizer or a log handler is logging, and this thread may be needed to make the room.
        if self.backlog.can_save:
            self.save()
        # If the disk took it all, what fills memory now came from other threads meanwhile, and they wait in turn.
        if self.backlog.can_save or not self._is_full():
            return True
        may_wait = destination is not None and destination.kind in ("experiment", "dataset")
        if may_wait:
            with self.waiting() as wait:
                self._wait_while(wait, self._is_full, _deadline(None), None)
            if not self._is_full():
                return True
        self.backlog.drop(destination, 1, self._no_room())
        if may_wait:
            self.backlog.result(destination).raise_unless_ok(str(destination))
        return False

    def _no_room(self) -> OSError:
        reason = self.backlog.disk_error or "the outbox is off"
        cause = self._workers.error or "rows are logged faster than they are delivered"
        return OSError(f"memory is full, and so the row could not be kept ({reason}). Delivery is behind: {cause}")

    def _put(self, item: "tuple[Destination, str, bytes] | Batch", size: int) -> None:
        inbox = self._inbox
        inbox.items.append(item)
        before = inbox.size
        inbox.size = before + size
        if inbox.since is None:
            inbox.since = time.monotonic()
            self._call_keeper()
        elif before < BATCH_BYTES <= inbox.size:
            self._call_keeper()

    def _outlive_threads(self) -> None:
        """Finalizers may log after Python has stopped our threads, with any lock held. The exit hook saved the rest."""
        if sys.is_finalizing() and self._keeper.thread is not None:
            items = self._inbox.items
            self._after_fork()
            self._inbox.items = items

    def _call_keeper(self) -> None:
        self._outlive_threads()
        keeper = self._keeper
        if keeper.thread is None and not self._is_closed:
            with self._lock:
                if keeper.thread is None:
                    shutdown.watch(self)
                    # Python 3.12 starts no thread once it is exiting, which is when a short program sends its rows.
                    for _ in range(THREADS_PER_GROUP if sys.version_info[:2] == (3, 12) else 1):
                        self._workers.add_thread()
                    keeper.start()
        keeper.wake()
        if exit_hook.is_over() or self._is_closed:
            shutdown.finish_late(self)

    def _may_send(self) -> bool:
        return not self.is_synchronous or bool(self._waits)

    def _note_progress(self, number: int) -> None:
        for wait in self._waits:
            if number <= wait.up_to:
                wait.progress_at = time.monotonic()


def _deadline(timeout: float | None) -> float:
    """When a wait ends: at `timeout`, or at the deadline of `call_options`."""
    return time.monotonic() + min(limit for limit in (timeout, time_left(), math.inf) if limit is not None)


def flush_all(writers: Iterable[Writer], timeout: float | None) -> FlushResult:
    writers = list(writers)
    result = total(shutdown.wait_for_all(writers, _deadline(timeout)))
    return result.raise_unless_ok("Braintrust") if any(writer.is_synchronous for writer in writers) else result
