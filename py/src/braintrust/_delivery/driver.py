"""Connects one credential's journal, machine and sender. Only the loop runs it, so it needs no lock."""

import contextlib
import functools
import math
import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from braintrust._rows.merging import Write
from braintrust._runtime import env
from braintrust._runtime.files import write_private
from braintrust.resilience.retry import system_draw

from . import flushes, outbox, records
from .journal import Journal
from .loop import IDLE_AFTER, Loop
from .machine import LONGEST_QUIET, Machine
from .protocols import Account, Destination
from .results import Tallies, Warnings
from .sender import REQUEST_BYTES, Sender, is_whole
from .storage import Storage
from .takeover import Takeover
from .tasks import Flush, Outcome, Task, Verdict
from .verdicts import SUCCESS, judge

_SERVERLESS = ("AWS_LAMBDA_FUNCTION_NAME", "FUNCTIONS_WORKER_RUNTIME", "K_SERVICE", "NETLIFY", "VERCEL")
_TAKE_OVER_EVERY, _LOG_IN_EVERY, _RETRY_FAULT_AFTER = 1.0, 30.0, 0.5


class Driver:
    def __init__(self, account: Account, root: str | None, is_synchronous: bool) -> None:
        self.warnings = Warnings()
        self.storage = Storage(account, root)
        self.tallies = Tallies()
        self.journal = Journal(account, self.storage, self.drop)
        self.takeover = Takeover(account, self.storage, self.journal, self.warnings)
        #: Work for the loop, from other threads.
        self.inbox: deque[Callable[[], object]] = deque()
        #: Set by a write, and cleared by the loop before it looks for writes.
        self.has_news = False
        self.is_closed = False
        #: Why the last request that failed did, unless one has succeeded since.
        self.error: BaseException | None = None
        #: The keys of attachments that have not arrived, with the reason if they never will.
        self.uploads: dict[str, BaseException | None] = {}
        self._account = account
        self._is_synchronous = is_synchronous
        self._sender = Sender(account)
        # A serverless host may freeze the process as soon as the handler returns.
        self._linger = min(env.number("FLUSH_DELAY_MS", 0 if env.any_set(_SERVERLESS) else 1000) / 1000, 1)
        self._most_rows = env.number("DEFAULT_BATCH_SIZE", 1000, minimum=1)
        self.machine = self._new_machine()
        self._flushes: list[Flush] = []
        self._running = 0
        self._is_logging_in = self._has_sent = self._has_noted_login = False
        self._fault: BaseException | None = None
        self._takeover_error: OSError | None = None
        self._take_over_at = self._log_in_at = self._maintain_at = self._idle_at = self._retry_fault_at = 0.0

    @property
    def has_undelivered(self) -> bool:
        lanes = self.machine.lanes.values()
        return self.has_news or any(lane.tasks or lane.has_unsent for lane in lanes)

    def turn(self, loop: Loop) -> float:
        """Do what is due, and return when the next turn is. Infinity means that it has gone idle."""
        try:
            while self.inbox:
                self.inbox.popleft()()
            return self._turn(loop, time.monotonic())
        except BaseException as error:
            # What the journal holds is the truth, so the machine is built anew from it.
            self._fault, self._retry_fault_at = error, time.monotonic() + _RETRY_FAULT_AFTER
            self.warnings.warn("fault", "Braintrust cannot deliver rows now, and keeps trying: %r", error)
            if not isinstance(error, Exception):
                raise
            return 0.0

    def add_flush(self, flush: Flush) -> None:
        self._flushes.append(flush)
        self._take_over_at = self._log_in_at = 0.0

    def drop(self, destination: Destination | None, rows: int, error: BaseException) -> None:
        self.tallies.add(destination, dropped=rows, error=error)
        dropped = self.tallies.result(None).dropped
        self.warnings.warn("dropped", "Braintrust has dropped %d rows so far: %s", dropped, error)

    def leave(self) -> tuple[int, int]:
        """Save what can be saved, and leave it to the next process. Returns the rows on disk and those in memory."""
        self.is_closed = True
        self.storage.appender = None
        self._scan(time.monotonic())
        self.journal.tidy()
        self.journal.maintain(-math.inf)
        saved = lost = 0
        for lane in self.machine.lanes.values():
            in_memory = lane.count(lambda _, position: not self.journal.is_on_disk(position))
            saved, lost = saved + lane.count(lambda *_: True) - in_memory, lost + in_memory
        self._release_if_empty()
        return saved, lost

    def release(self) -> None:
        self.journal.close()
        with self.storage.lock, contextlib.suppress(OSError):
            self.storage.release_folder()

    def _turn(self, loop: Loop, now: float) -> float:
        if self._fault is not None:
            if self._running or now < self._retry_fault_at:
                self._end_flushes(lambda flush: now >= flush.patience_ends_at)
                return now + 0.05
            self.journal.rewind()
            self.machine, self._fault = self._new_machine(), None
        self.has_news = False
        if self._running:
            self._idle_at = now + IDLE_AFTER
        may_send = bool(self._flushes) or not (self._is_synchronous or self.is_closed)
        if may_send and now >= self._take_over_at:
            self._take_over(loop, now)
        scanned_up_to = self.storage.stamp() + 1
        has_found = self._scan(now)
        if warning := self.storage.disk_warning:
            self.storage.disk_warning = None
            self.warnings.warn("disk", "Braintrust keeps undelivered rows in memory only: %s", warning)
        for flush in self._flushes:
            if flush.up_to == math.inf:
                flushes.begin(self.machine, flush, scanned_up_to, now)
        self.machine.wake_at = math.inf
        if may_send and not self._is_logging_in and loop.has_room:
            for task in self.machine.next_tasks(now, max((flush.up_to for flush in self._flushes), default=0)):
                self._start(loop, task)
                if not loop.has_room:
                    break
        self._end_flushes(lambda flush: self._is_over(flush, now))
        self.machine.progress.clear()
        self.journal.tidy()
        if now >= self._maintain_at:
            self._maintain_at = now + IDLE_AFTER
            self.journal.maintain(now)
        if has_found and not self.is_closed and self.machine.wake_at <= now + LONGEST_QUIET:
            # More are likely to follow. They need not wake the loop, which has to look again soon anyway.
            self.has_news = True
        if has_found:
            self._idle_at = now + IDLE_AFTER
        is_idle = not self.has_undelivered and now >= self._idle_at
        if not self._flushes and (self.is_closed or (is_idle and self._go_idle())):
            return math.inf
        return min(self.machine.wake_at, now + 0.5, *(flush.give_up_at for flush in self._flushes))

    def _new_machine(self) -> Machine:
        most_bytes = min(REQUEST_BYTES, self._sender.configured_bytes)
        return Machine(self.tallies, self._linger, most_bytes, self._most_rows, system_draw)

    def _take_over(self, loop: Loop, now: float) -> None:
        try:
            self.takeover.run()
        except OSError as error:
            self._takeover_error, self._take_over_at = error, now + 0.02
            if not isinstance(error, BlockingIOError):
                self._take_over_at = now + _TAKE_OVER_EVERY
                self.warnings.warn("takeover", "Braintrust cannot read the rows that wait in the outbox: %s", error)
            return
        self._takeover_error, self._take_over_at = None, now + _TAKE_OVER_EVERY
        if self.takeover.needs_login and now >= self._log_in_at and not self._is_logging_in:
            self._is_logging_in, self._log_in_at = True, now + _LOG_IN_EVERY
            self._run(loop, None, [])

    def _scan(self, now: float) -> bool:
        has_found = False
        for destination, is_uploads, writes in self.journal.scan():
            self.machine.add(destination, is_uploads, writes, now)
            has_found = True
        while self.journal.set_aside:
            position, (strikes, retry_at) = self.journal.set_aside.popitem()
            self.machine.inherited[position] = strikes, now + retry_at - time.time()
        return has_found

    def _start(self, loop: Loop, task: Task) -> None:
        writes = self.journal.read(task.entries())
        if task.is_inherited and task.kind == "rows" and task.destination.kind != "otlp":
            writes = [write for write in writes if is_whole(write[1])]
        if task.is_inherited and task.kind == "upload":
            task.notes.setdefault("may_be_reserved", True)
        self._run(loop, task, writes)

    def _run(self, loop: Loop, task: Task | None, writes: list[Write]) -> None:
        is_void = task is not None and bool(task.rows) and not writes
        ids = {row_id for row_id, _ in writes}

        def send() -> None:
            try:
                outcome = SUCCESS if is_void else self._sender.send(task, writes, self.takeover.new_keys)
            except BaseException as error:
                outcome = judge(error, is_about_request=False)
            self.inbox.append(functools.partial(self._finish, task, outcome, ids))

        self._running += 1
        self._has_sent = True
        loop.run(self, send)

    def _finish(self, task: Task | None, outcome: Outcome, ids: set[str]) -> None:
        self._running -= 1
        self.error = outcome.error if task is None or task.kind != "probe" else self.error
        if self._account.is_logged_in and not self._has_noted_login:
            # So that another key of this organization can tell that it may send these rows.
            self._has_noted_login, self._take_over_at = True, 0.0
            with contextlib.suppress(OSError):
                if self.storage.outbox and self.storage.own_folder and (identity := self._account.identity()):
                    self.storage.outbox.save_about(*identity)
        if task is None:
            self._is_logging_in = False
        elif self._fault is None:
            if outcome.verdict is Verdict.OK and (missing := len(task.rows) - len(ids)):
                self.tallies.add(task.destination, delivered=-missing)
                self.drop(task.destination, missing, OSError("a file in the outbox was damaged or removed"))
            for key in ids if task.kind == "upload" and outcome.verdict is Verdict.OK else ():
                self._note_upload(key, outcome.new_key)
            self.machine.finish(task, outcome, time.monotonic())
            self._record()
            self._warn(task, outcome)

    def _note_upload(self, key: str, new_key: str | None) -> None:
        if new_key is not None:
            self.takeover.new_keys[key] = new_key
            with contextlib.suppress(OSError):
                path = os.path.join(self.storage.make_folder(), new_key + outbox.NEW_KEY)
                write_private(path, f"{key} {new_key}".encode())
        self.uploads.pop(key, None)

    def _warn(self, task: Task, outcome: Outcome) -> None:
        warn = self.warnings.warn
        if outcome.retry_after >= 5:
            warn("pause", "Braintrust pauses delivery for up to a minute, as the server asks: %s", outcome.error)
        elif task.is_set_aside and outcome.verdict is Verdict.FAILED:
            warn("aside", "Braintrust keeps a failing row for %s to try later: %s", task.destination, outcome.error)
        elif task.is_blocked or (task.failures > 3 and outcome.verdict in (Verdict.OUTAGE, Verdict.FAILED)):
            warn("failing", "Braintrust cannot deliver rows now, and keeps trying: %s", outcome.error)

    def _record(self) -> None:
        machine, journal = self.machine, self.journal
        while machine.rejected:
            task = machine.rejected.pop(0)
            journal.settle(task.entries(), is_done=self._keep_rejected(task))
        settled, machine.settled = machine.settled, []
        journal.settle(settled)
        while machine.postponed:
            task = machine.postponed.pop()
            journal.postpone(task.first[1], task.strikes, time.time() + task.due - time.monotonic())

    def _keep_rejected(self, task: Task) -> bool:
        """Put what the server refused where only a person sends it again. Failing that, it stays where it is."""
        destination, error = task.destination, task.last.error if task.last else None
        kind = records.ATTACHMENT if task.kind == "upload" else records.ROW
        writes = self.journal.read(task.entries())
        self.uploads.update((key, error) for key, _ in writes if kind == records.ATTACHMENT)
        parts = [records.pack_destination(destination.token, {**destination.describe(), "reason": str(error)})]
        # They keep their stamps, and so their place ahead of later writes that are still waiting.
        stamped = zip(writes, task.entries(), strict=False)
        parts += [records.pack(kind, destination.token, *write, entry[0]) for write, entry in stamped]
        try:
            box, identity = self.storage.outbox, self._account.identity()
            if box is None or identity is None:
                raise OSError("the outbox is off")
            box.save_about(*identity)
            folder = box.rejected_folder(identity[0])
            write_private(os.path.join(folder, self.storage.next_name()), b"".join(parts))
            fate, is_kept = f"They are kept in {folder}; see `braintrust outbox list`", True
        except OSError as disk_error:
            fate, is_kept = f"They could not be put aside ({disk_error})", False
        subject = str(destination)
        self.warnings.warn(("rejected", subject), "Braintrust refused rows for %s. %s. %s", subject, fate, error)
        return is_kept

    def _is_over(self, flush: Flush, now: float) -> bool:
        is_over = flushes.review(self.machine, flush, now)
        if self._is_logging_in or isinstance(self._takeover_error, BlockingIOError):
            self.machine.wake_at = min(self.machine.wake_at, now + 0.02)
            flush.give_up_at = flush.patience_ends_at
            return now >= flush.give_up_at
        return is_over

    def _end_flushes(self, is_over: Callable[[Flush], bool]) -> None:
        for flush in [flush for flush in self._flushes if flush.is_abandoned or is_over(flush)]:
            self._flushes.remove(flush)
            result = flushes.result(self.machine, flush)
            error = self._fault or (self._takeover_error if flush.counted is None else None)
            if error or (self.takeover.needs_login and flush.counted is None):
                # Nothing tells how many rows the files hold that could not be read, or not in time.
                result = replace(result, pending=result.pending + 1, error=error or result.error or self.error)
            self.tallies.count_anew()
            if not self.machine.lanes and not self._fault and not self.has_news:
                self._seal()
            flush.result = result

    def _seal(self) -> None:
        """So that delivered rows do not stay on disk."""
        self.storage.appender = None
        self._scan(time.monotonic())
        self.journal.tidy()

    def _go_idle(self) -> bool:
        self._seal()
        if self._has_sent:
            self._has_sent = False
            self._account.close_connections()
        return self._release_if_empty()

    def _release_if_empty(self) -> bool:
        if not self.storage.lock.acquire(timeout=0):
            return False  # A write is making a segment.
        try:
            is_empty = not (self.journal.segments or self.storage.new)
            if is_empty and self.storage.outbox and self.storage.own_folder:
                with contextlib.suppress(OSError):
                    self.storage.release_folder()
                    self.storage.outbox.forget_registrations()
        finally:
            self.storage.lock.release()
        return is_empty
