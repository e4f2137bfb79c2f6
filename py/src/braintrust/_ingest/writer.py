"""The background writer of one credential: takes writes, bounds their memory, and lets callers wait for them."""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from braintrust import _env, _exit
from braintrust._fork import reset_after_fork
from braintrust._threads import in_background
from braintrust.api.options import time_left

from . import shutdown
from .backlog import WRITE_OVERHEAD, Backlog, Batch
from .inbox import BATCH_BYTES, Inbox
from .lanes import Lanes
from .results import FlushResult, Warnings, total
from .workers import Workers

if TYPE_CHECKING:
    from concurrent.futures import Future

    from braintrust._account import Account

    from .destinations import Destination

#: A flush gives up after so many seconds without progress.
PATIENCE = 60.0
#: With time to write it, a row is on disk within 2 s.
_SAVE_AFTER = 1.0
_RECOVER_EVERY = 30.0
_SERVERLESS = ("AWS_LAMBDA_FUNCTION_NAME", "FUNCTIONS_WORKER_RUNTIME", "K_SERVICE", "NETLIFY", "VERCEL")


@dataclass(eq=False)
class Wait:
    """A caller's wait for the batches up to a number."""

    up_to: int
    progress_at: float


class Writer:
    def __init__(self, account: "Account") -> None:
        self._account = account
        self.is_synchronous = _env.flag("SYNC_FLUSH")
        self._memory_limit = _env.number("QUEUE_MAX_BYTES", 64 * 2**20, minimum=1)
        self._spill_above = self._memory_limit / 2
        # A serverless host may freeze the process as soon as the handler returns.
        usual_delay = 0 if _env.any_set(_SERVERLESS) else 250
        self._linger = min(_env.number("FLUSH_DELAY_MS", usual_delay) / 1000, _SAVE_AFTER)
        self._after_fork()
        reset_after_fork(self)
        shutdown.watch(self)

    def _after_fork(self) -> None:
        """Start empty. What was logged before a fork stays the parent's to deliver."""
        lock = self._lock = threading.Condition()
        warnings = Warnings()
        self._inbox = Inbox()
        self._waits: list[Wait] = []
        self._late: dict[Future[None], Destination] = {}
        self.backlog = Backlog(self._account, lock, warnings)
        self._workers = Workers(self._account, lock, warnings, self._may_send, self._note_progress)
        self._lanes = Lanes(self._account, lock, self.backlog, self._workers)
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._keeper: threading.Thread | None = None
        self._recover_at = 0.0
        self._is_closed = False

    def add(self, destination: "Destination", row_id: str, data: bytes) -> None:
        inbox = self._inbox
        if inbox.size + self.backlog.bytes_in_memory > self._spill_above and not self._make_room(destination):
            return
        inbox.items.append((destination, row_id, data))
        before = inbox.size
        inbox.size = before + len(data) + WRITE_OVERHEAD
        if inbox.since is None:
            inbox.since = time.monotonic()
            self._call_keeper()
        elif before < BATCH_BYTES <= inbox.size:
            self._call_keeper()

    def add_attachment(
        self, destination: "Destination | None", reference: dict[str, Any], read: Callable[[], bytes]
    ) -> Batch:
        """The batch's `error` tells if the attachment could not be read, kept or uploaded."""
        if self.backlog.bytes_in_memory > self._spill_above and not self._make_room(destination):
            return Batch(destination, None, error=self._no_room())
        try:
            data = read()
        except (OSError, ValueError) as error:
            self.backlog.drop(destination, 1, error)
            return Batch(destination, None, error=error)
        size = len(data) + WRITE_OVERHEAD
        batch = Batch(destination, [(reference["key"], data)], size, 1, time.monotonic(), reference)
        with self._lock:
            self._lanes.add([self.backlog.add(batch)])
        self._call_keeper()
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
            return destination is None or (
                batch.destination is not None and batch.destination.keys[0] in destination.keys
            )

        deadline = _deadline(timeout)
        self.wait_for_late_writes(deadline)
        with self.waiting() as wait:
            self.wait_for(wait, lambda b: is_own(b) or not (own_only or self._workers.error), deadline)
            return self.result(wait, is_own, destination)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[Wait]:
        """Hurry what was logged so far, with what ended processes left, on its way."""
        with self._lock:
            self._recover_at = 0.0
            self._collect()
            wait = Wait(self.backlog.last_number, time.monotonic())
            self._waits.append(wait)
            self._workers.unblock()
            self._lock.notify_all()
        try:
            yield wait
        finally:
            with self._lock:
                self._waits.remove(wait)

    def wait_for(
        self, wait: Wait, wanted: Callable[[Batch], bool], deadline: float, patience: float | None = None
    ) -> None:
        self._wait_while(wait, lambda: any(self.backlog.waiting(wait.up_to, wanted)), deadline, patience)

    def result(
        self, wait: Wait, wanted: Callable[[Batch], bool], destination: "Destination | None" = None
    ) -> FlushResult:
        with self._lock:
            settled = self.backlog.result(destination)
            pending = sum(batch.rows for batch in self.backlog.waiting(wait.up_to, wanted))
            pending += sum(wanted(Batch(late, None)) for future, late in list(self._late.items()) if not future.done())
            return replace(settled, pending=pending, error=(self._workers.error if pending else None) or settled.error)

    @property
    def has_work(self) -> bool:
        return bool(self._inbox.items or self.backlog.unfinished or self._late)

    def save(self) -> None:
        """Put all that is undelivered in the outbox now."""
        with self._lock:
            self._collect()
        self.backlog.save()

    def close(self) -> None:
        """Stop the threads, and leave what is undelivered to the next process."""
        shutdown.forget(self)
        self._is_closed = True
        self._workers.stop()
        self._calls.put(None)
        self.save()
        deadline = time.monotonic() + 1
        for thread in filter(None, (self._keeper, *self._workers.threads)):
            thread.join(max(0, deadline - time.monotonic()))
        self.backlog.release()

    def _wait_while(self, wait: Wait, is_unmet: Callable[[], bool], deadline: float, patience: float | None) -> None:
        with self._lock:
            while is_unmet():
                give_up_at = min(deadline, wait.progress_at + (patience or PATIENCE))
                left = give_up_at - time.monotonic()
                if left <= 0 or self._workers.next_attempt() > give_up_at or self._is_closed:
                    return
                if self._workers.threads:
                    self._lock.wait(left)
                else:
                    self._workers.work_once(left)

    def _make_room(self, destination: "Destination | None") -> bool:
        """Overflow to disk. With no room there or in memory, project logs are dropped and other writes wait."""

        def is_full() -> bool:
            return self._inbox.size + self.backlog.bytes_in_memory > self._memory_limit

        if self.backlog.can_save:
            self.save()
        if not is_full():
            return True
        may_wait = destination is not None and destination.kind in ("experiment", "dataset")
        if may_wait:
            with self.waiting() as wait:
                self._wait_while(wait, is_full, _deadline(None), None)
            if not is_full():
                return True
        self.backlog.drop(destination, 1, self._no_room())
        if may_wait:
            self.backlog.result(destination).raise_unless_ok(str(destination))
        return False

    def _no_room(self) -> OSError:
        reason = self.backlog.disk_error or "the outbox is off"
        cause = self._workers.error or "rows are logged faster than they are delivered"
        return OSError(f"memory is full, and so the row could not be kept ({reason}). Delivery is behind: {cause}")

    def _collect(self) -> None:
        """Pass new writes on, behind any that an ended process left. The lock is held."""
        batches = []
        if time.monotonic() >= self._recover_at:
            self._recover_at = time.monotonic() + _RECOVER_EVERY
            batches = self.backlog.recover()
        self._lanes.add(batches + [self.backlog.add(batch) for batch in self._inbox.take_batches()])

    def _call_keeper(self) -> None:
        if self._keeper is None:
            with self._lock:
                if self._keeper is None:
                    self._keeper = threading.Thread(target=self._keep, name="braintrust-delivery-keeper", daemon=True)
                    shutdown.watch(self)
                    # Both start now, because some versions of Python start no thread once they are exiting.
                    self._workers.add_thread()
                    try:
                        self._keeper.start()
                    except RuntimeError:
                        self._keeper = None
        self._calls.put(None)
        if _exit.is_over() or self._is_closed:
            shutdown.finish_late(self)

    def _keep(self) -> None:
        """The keeper's loop. It never touches the network, so a stalled server cannot keep rows off the disk."""
        inbox, backlog = self._inbox, self.backlog
        while not self._is_closed:
            now = time.monotonic()
            if inbox.since is not None and (now >= inbox.since + self._linger or inbox.size >= BATCH_BYTES):
                with self._lock:
                    self._collect()
            oldest = backlog.oldest_in_memory()
            if oldest is not None and now >= oldest + _SAVE_AFTER and backlog.can_save:
                backlog.save(logged_before=now - _SAVE_AFTER)
                continue
            since = inbox.since
            collect_at = math.inf if since is None else since + self._linger
            save_at = math.inf if oldest is None else max(oldest + _SAVE_AFTER, now + 0.1)
            with contextlib.suppress(queue.Empty):
                self._calls.get(timeout=min(max(min(collect_at, save_at) - time.monotonic(), 0), 3600))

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
