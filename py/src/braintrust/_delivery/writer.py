"""What the other layers use: write, attach and flush. Each credential has one writer."""

import contextlib
import functools
import math
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from braintrust._rows.uploads import Upload
from braintrust._runtime import env, process
from braintrust._runtime.threads import in_background
from braintrust.api.options import current_options, time_left

from . import outbox, records
from .driver import Driver
from .loop import Client, Loop
from .protocols import Account, Destination
from .results import FlushResult, total
from .sender import with_new_keys
from .tasks import Flush

if TYPE_CHECKING:
    from concurrent.futures import Future

#: A flush gives up after so many seconds without progress.
PATIENCE = 60.0
EXIT_PATIENCE, LONGEST_EXIT = 5.0, 25.0
#: How long the loop may take to answer a flush that is out of time.
_GRACE, _LONGEST_SAVE = 3.0, 8.0
T = TypeVar("T")
#: Those that this process has used.
_writers: "dict[Writer, None]" = {}


class Writer:
    def __init__(self, account: Account) -> None:
        self.is_synchronous = env.flag("SYNC_FLUSH")
        self._account = account
        self._root = outbox.root_folder()
        self._start_afresh()
        process.reset_after_fork(self)
        process.catch_sigterm()

    def _start_afresh(self) -> None:
        self.driver = Driver(self._account, self._root, self.is_synchronous)
        self._storage = self.driver.storage
        self._attached: weakref.WeakKeyDictionary[Upload, Destination] = weakref.WeakKeyDictionary()
        self._late: dict[Future[None], Destination] = {}

    def _after_fork(self) -> None:
        """What was logged before a fork stays the parent's to deliver."""
        self.driver.journal.close()
        self._storage.disown()
        self._start_afresh()

    def write(self, destination: Destination, row_id: str, data: bytes) -> None:
        """When it returns, the write is in the outbox. It raises only for an experiment or a dataset, over room."""
        if self.driver.takeover.new_keys:
            data = with_new_keys(data, self.driver.takeover.new_keys)
        self._append(destination, records.ROW, row_id, data)

    def attach(self, destination: Destination, attachment: Upload) -> None:
        """Do this before writing the row that refers to it. It is uploaded once, however often it is attached."""
        process.notice_fork()
        key, earlier = attachment.reference["key"], self._attached.get(attachment)
        # Another destination's flush has to wait for it too, unless it has arrived.
        if earlier and (key not in self.driver.uploads or destination.kind == "attachments" or earlier is destination):
            return
        self.driver.uploads[key] = None
        try:
            data = records.attachment_data({"reference": attachment.reference}, attachment.data)
        except Exception as error:
            self.driver.uploads[key] = self._drop(destination, error)
        else:
            if not self._append(destination, records.ATTACHMENT, key, data):
                self.driver.uploads[key] = self._no_room()
                return
        self._attached[attachment] = destination

    def upload(self, destination: Destination, attachment: Upload) -> str:
        """Attach it and wait. Returns the key that it has arrived under, or raises why it has not."""
        self.attach(destination, attachment)
        key = attachment.reference["key"]
        if key in self.driver.uploads and self.driver.uploads.get(key) is None:
            result = self.flush(self._attached[attachment])
        if key in self.driver.uploads:
            raise self.driver.uploads.get(key) or result.error or TimeoutError("the upload did not end in time")
        return self.driver.takeover.new_keys.get(key, key)

    def write_later(self, destination: Destination, write: Callable[[], None]) -> None:
        """Run a write that has to wait for its value. A flush waits for it too."""
        late = self._late
        future = in_background(write)
        late[future] = destination
        future.add_done_callback(late.pop)

    def watch(self) -> None:
        """From now on, take over the rows of processes that end."""
        self.flush_at_exit()
        _loop.wake(None)

    def flush_at_exit(self) -> None:
        if not self.driver.is_closed:
            _writers[self] = None

    def settled(self, destination: Destination) -> FlushResult:
        return self.driver.tallies.result(destination.keys)

    def flush(
        self,
        destination: Destination,
        timeout: float | None = None,
        is_own: Callable[[Destination], bool] | None = None,
        **options: Any,
    ) -> FlushResult:
        """Wait for the destination's writes so far, and count its rows. The options are those of `Flush`."""
        is_own = is_own or (lambda other: other.keys[0] in destination.keys)
        flush = Flush(is_own, lambda: destination.keys, time.monotonic(), _deadline(timeout), PATIENCE, **options)
        return wait(self.flushing(flush))

    def flushing(self, flush: Flush) -> "Waiting":
        process.notice_fork()
        driver, late = self.driver, [future for future, to in list(self._late.items()) if flush.is_own(to)]
        while not all(future.done() for future in late) and time.monotonic() < flush.patience_ends_at:
            yield None
        flush.began = time.monotonic()
        flush.give_up_at = flush.patience_ends_at
        self.flush_at_exit()
        try:
            driver.inbox.append(functools.partial(driver.add_flush, flush))
            _loop.wake(driver)
            # Delivery's own threads may flush, as when an experiment waits for its dataset, and the loop may be one.
            grace_end = time.monotonic() + _GRACE
            while flush.result is None and time.monotonic() < max(flush.give_up_at + _GRACE, grace_end):
                if sys.is_finalizing() or _loop.is_in_turn:
                    break
                yield None
        finally:
            flush.is_abandoned = True
        result = flush.result or replace(driver.tallies.result(flush.counted and flush.counted()), pending=1)
        unwritten = sum(not future.done() for future in late)
        yield replace(result, pending=result.pending + unwritten)

    def close(self) -> None:
        """Stop sending, and let another process or account take over what is undelivered."""
        self.leave()
        driver = self.driver
        self._start_afresh()
        self.driver.is_closed = True
        _writers.pop(self, None)  # Again, because another thread may have written meanwhile.
        _ask(driver, driver.release)
        if not _writers:
            _loop.stop()

    def leave(self) -> str:
        """Stop sending, and save what can be saved. Returns what to tell the user about it."""
        _writers.pop(self, None)
        driver = self.driver
        counts = _ask(driver, driver.leave)
        saved, lost = counts or (0, 0)
        lines = [] if counts else [f"delivery did not finish. What is in {self._root} is sent by the next process."]
        if saved:
            lines.append(
                f"{saved} undelivered rows are saved in {self._root}. The next process of this organization "
                "sends them, and so does `braintrust outbox send`."
            )
        if lost:
            lines.append(f"{lost} undelivered rows are LOST: they could not be saved ({self._storage.disk_error}).")
        if self._late:
            lines.append(f"{len(self._late)} logged streams had not ended, so their spans have no output.")
        if (saved or lost) and driver.error:
            lines.append(f"delivery failed: {driver.error}")
        return "".join(f"braintrust: {line}\n" for line in lines)

    def _append(self, destination: Destination, kind: bytes, row_id: str, data: bytes) -> bool:
        if process.pid != os.getpid():
            process.notice_fork()
        try:
            record = records.pack(kind, destination.token, row_id, data, self._storage.stamp())
            if self._storage.append(destination, record) or self._wait_for_room(destination, record):
                if not self.driver.has_news:
                    self._announce()
                return True
            error: BaseException = self._no_room()
        except Exception as caught:
            error = caught
        self._drop(destination, error)
        if destination.kind in ("experiment", "dataset"):
            counts = total((self.settled(destination), FlushResult(dropped=1, error=error)))
            counts.raise_unless_ok(str(destination))
        return False

    def _announce(self) -> None:
        driver = self.driver
        driver.has_news = True
        with contextlib.suppress(Exception):  # The write is safe, whatever becomes of this.
            self.flush_at_exit()
            _loop.wake(driver)
            process.hook_into_host()
            process.catch_sigterm(in_worker=self._storage.disk_error is not None)
            process.note_undelivered(lambda: True)
            if process.has_exited() and not (sys.is_finalizing() or current_options.get().delivering):
                _finish([self], may_send=driver.error is None)

    def _wait_for_room(self, destination: Destination, record: bytes) -> bool:
        if destination.kind not in ("experiment", "dataset") or current_options.get().delivering:
            return False
        began = time.monotonic()
        while time.monotonic() < began + PATIENCE:
            flush = Flush(lambda _: True, None, time.monotonic(), _deadline(None), PATIENCE)
            for result, pause in zip(self.flushing(flush), _pauses(), strict=False):
                if self._storage.append(destination, record):
                    return True
                if result is not None and result.pending:
                    return False
                time.sleep(pause)
        return False

    def _drop(self, destination: Destination, error: BaseException) -> BaseException:
        self.driver.inbox.append(functools.partial(self.driver.drop, destination, 1, error))
        if not self.driver.has_news:
            self._announce()
        return error

    def _no_room(self) -> OSError:
        cause = self.driver.error or "rows are logged faster than they are delivered"
        reason = self._storage.disk_error
        return OSError(f"memory is full, and so the row could not be kept ({reason}). Delivery is behind: {cause}")


#: Yields None until it yields the result. Callers poll it, which works from any thread, greenlet, task or handler.
Waiting = Iterator[FlushResult | None]


def flush_all(writers: Sequence[Writer], timeout: float | None, patience: float = 0, insists: bool = False) -> Waiting:
    """All send at once, so the waits overlap."""
    now, deadline = time.monotonic(), _deadline(timeout)
    flushes = (Flush(lambda _: True, None, now, deadline, patience or PATIENCE, insists=insists) for _ in writers)
    waiting = [writer.flushing(flush) for writer, flush in zip(writers, flushes, strict=True)]
    results: dict[Waiting, FlushResult] = {}
    while True:
        results.update((each, result) for each in waiting if each not in results and (result := next(each)))
        yield total(results.values()) if len(results) == len(waiting) else None


def wait(waiting: Waiting) -> FlushResult:
    pauses = _pauses()
    while (result := next(waiting)) is None:
        time.sleep(next(pauses))
    return result


async def wait_async(waiting: Waiting) -> FlushResult:
    import asyncio

    pauses = _pauses()
    while (result := next(waiting)) is None:
        await asyncio.sleep(next(pauses))
    return result


def _ask(driver: Driver, question: Callable[[], T]) -> T | None:
    """Have the loop run it. None if no answer comes."""
    answers: list[T] = []
    driver.inbox.append(lambda: answers.append(question()))
    _loop.wake(driver)
    limit, pauses = time.monotonic() + _LONGEST_SAVE, _pauses()
    while not answers and time.monotonic() < limit and not _loop.is_in_turn:
        time.sleep(next(pauses))
    return answers[0] if answers else None


def _pauses() -> Iterator[float]:
    """Each is a small share of the wait so far. Where no thread can start, the caller runs the loop in between."""
    began = time.monotonic()
    while True:
        if not _loop.wake(None) and not sys.is_finalizing():
            _loop.step()
        yield min(0.0001 + (time.monotonic() - began) / 50, 0.02)


def _deadline(timeout: float | None) -> float:
    """When a wait ends: at `timeout`, or at the deadline of `call_options`."""
    return time.monotonic() + min(limit for limit in (timeout, time_left(), math.inf) if limit is not None)


def _with_something_to_take_over() -> list[Client]:
    drivers = [writer.driver for writer in list(_writers)]
    boxes = {box.root: box for driver in drivers if (box := driver.storage.outbox)}
    roots: set[str] = set()
    for root, box in boxes.items():
        with contextlib.suppress(OSError):
            roots.update(root for _, path in box.foreign_folders() if outbox.is_abandoned(path))
    return [driver for driver in drivers if driver.storage.outbox and driver.storage.outbox.root in roots]


def _finish(writers: Sequence[Writer], may_send: bool) -> None:
    try:
        if may_send and not env.flag("DISABLE_ATEXIT_FLUSH"):
            wait(flush_all(writers, LONGEST_EXIT, EXIT_PATIENCE))
    finally:
        report = "".join(writer.leave() for writer in writers)
        # Not through `logging`, whose handlers may be closed by now, or may log back to us.
        with contextlib.suppress(OSError, ValueError, RuntimeError, AttributeError):
            sys.stderr.write(report)
            sys.stderr.flush()


_loop = Loop(_with_something_to_take_over)
process.on_exit = lambda: _finish(list(_writers), may_send=True)
