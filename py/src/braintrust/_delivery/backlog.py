"""The batches that are not delivered yet: where each one is kept, and what became of the others."""

import contextlib
import json
import math
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from braintrust._rows.merging import Write
from braintrust._rows.values import encode
from braintrust._runtime.files import write_private
from braintrust._session.destinations import Destination

from . import batch_file
from .outbox import BATCH, BLOCK, TARGET, Outbox, scope_folder
from .results import FlushResult, Warnings, total

if TYPE_CHECKING:
    from braintrust._session.account import Account

#: What Python adds to each write that it holds.
WRITE_OVERHEAD = 200
_RETRY_DISK_AFTER = 0.5


@dataclass(eq=False, slots=True)
class Batch:
    """Writes for one destination in the order they were made, or one attachment."""

    #: None for an attachment that was uploaded by itself.
    destination: Destination | None
    #: Those that are in memory. They come after those in the file at `path`.
    writes: list[Write] = field(default_factory=list)
    size: int = 0
    size_in_memory: int = 0
    #: When the oldest of `writes` was logged.
    since: float = 0.0
    distinct_rows: int = 0
    #: The rows that are neither delivered nor rejected yet.
    rows: int = 0
    attachment: dict[str, Any] | None = None
    upload_target: dict[str, Any] | None = None
    number: int = 0
    name: str = ""
    path: str | None = None
    is_recovered: bool = False
    #: Its turn has come, so it takes no more writes.
    is_taken: bool = False
    is_finished: bool = False
    error: BaseException | None = None


class Backlog:
    """`lock` guards the bookkeeping. Nothing waits for it while it holds the disk."""

    def __init__(self, account: "Account", lock: threading.Condition, warnings: Warnings) -> None:
        self._account = account
        self._lock = lock
        self._warnings = warnings
        self._disk = threading.RLock()
        self._outbox: Outbox | None = None
        self._disk_retry_at = 0.0
        self._last_stamp = 0
        self._in_memory: OrderedDict[int, Batch] = OrderedDict()
        self._tallies: dict[object, FlushResult] = {}
        self.unfinished: OrderedDict[int, Batch] = OrderedDict()
        self.last_number = 0
        self.bytes_in_memory = 0
        self.disk_error: OSError | None = None
        #: Why rows that ended processes left cannot be taken over now.
        self.recovery_error: OSError | None = None
        self.outbox()

    def outbox(self) -> Outbox | None:
        """None while it is off or no key is known."""
        if self._outbox is None and (scope := scope_folder(self._account.credential)):
            self._outbox = Outbox(scope, self._account.credential)
        return self._outbox

    def add(self, batch: Batch) -> Batch:
        """The lock is held."""
        self.last_number = batch.number = self.last_number + 1
        self.unfinished[batch.number] = batch
        batch.name = batch.name or self._next_name()
        return batch

    def hold(self, batch: Batch, size: int, since: float) -> None:
        """Count writes that were put in the batch's memory. The lock is held."""
        if not batch.size_in_memory:
            batch.since = since
            self._in_memory[batch.number] = batch
        batch.size_in_memory += size
        self.bytes_in_memory += size

    def recover(self) -> list[Batch]:
        """What ended processes left in the outbox. A file that cannot be read now holds back those after it."""
        batches = []
        error = None
        if outbox := self._find_outbox():
            try:
                with self._disk:
                    outbox.adopt()
                while outbox.adopted:
                    if batch := self._load(outbox, outbox.adopted[0]):
                        batches.append(batch)
                    outbox.adopted.popleft()
            except OSError as caught:
                error = caught
                self._warnings.warn("recovery", "Braintrust cannot read the rows that wait in the outbox: %s", error)
        self.recovery_error = error
        return batches

    @property
    def can_save(self) -> bool:
        return time.monotonic() >= self._disk_retry_at

    def save_at(self, age: float) -> float:
        """When the oldest write in memory has this age, and the disk may be tried."""
        with self._lock:
            oldest = next(iter(self._in_memory.values()), None)
        return math.inf if oldest is None else max(oldest.since + age, self._disk_retry_at)

    def in_memory(self, logged_before: float = math.inf) -> list[Batch]:
        with self._lock:
            return [batch for batch in self._in_memory.values() if batch.since <= logged_before]

    def save(self, batches: list[Batch]) -> None:
        """Move their writes to the outbox, if they fit. Only the keeper may save a batch that is not taken."""
        for batch in batches:
            try:
                with self._disk:
                    if batch.writes:
                        self._save(batch)
            except OSError as error:
                self.disk_error = error
                self._disk_retry_at = time.monotonic() + _RETRY_DISK_AFTER
                if self._outbox is None:
                    return
                self._warnings.warn("disk", "Braintrust keeps undelivered rows in memory only: %s", error)
            else:
                self._forget_memory(batch)

    def remember_target(self, batch: Batch, target: dict[str, Any]) -> None:
        with self._disk:
            batch.upload_target = target
            self._save_target(batch)

    def peek(self, batch: Batch) -> list[Write]:
        """The batch's writes so far."""
        with self._disk:
            path, writes = batch.path, batch.writes.copy()
        if path is not None:
            with contextlib.suppress(FileNotFoundError):
                # Should the file have got `writes` meanwhile, they are repeated in order, which changes nothing.
                return batch_file.read_writes(path) + writes
        return writes

    def read(self, batch: Batch) -> list[Write]:
        """The writes of a batch whose turn has come. What is missing from its file is counted as dropped."""
        writes = self.peek(batch)
        if batch.path is None:
            return writes
        whole = count_rows(writes)
        if whole < batch.rows:
            batch.error = OSError(f"the outbox file {batch.path} was damaged or removed")
            self.drop(batch.destination, batch.rows - whole, batch.error)
            batch.rows = whole
        return writes

    def finish(self, batches: Iterable[Batch]) -> None:
        """Forget batches, oldest first: what a crash leaves of them is then safe to send again."""
        for batch in batches:
            with self._disk:
                batch.is_finished = True
                batch.writes = []
                if batch.path is not None and self._outbox is not None:
                    self._outbox.remove(batch.path, batch.size)
            with self._lock:
                self._forget_memory(batch)
                del self.unfinished[batch.number]
                self._lock.notify_all()

    def count_delivered(self, destination: Destination | None, rows: int) -> None:
        self._tally(destination, FlushResult(delivered=rows))

    def reject(self, source: Batch, writes: list[Write], error: BaseException) -> None:
        """Keep writes of `source` that the server refused, where only a person sends them again."""
        if not writes:
            return
        with self._lock:
            # They keep their place, ahead of later writes that are still waiting.
            name = f"{source.name.partition('-')[0]}-{self._next_name()}"
        rows = count_rows(writes)
        try:
            with self._disk:
                path = self._write(source, name, rows, writes, reason=str(error))
            fate = f"They are kept in {os.path.dirname(path)}; see `braintrust outbox list`"
        except OSError as disk_error:
            fate = f"They could not be kept ({disk_error})"
        source.error = error
        self._tally(source.destination, FlushResult(rejected=rows, error=error))
        subject = source.destination or "an attachment"
        self._warnings.warn(("rejected", str(subject)), "Braintrust refused rows for %s. %s. %s", subject, fate, error)

    def drop(self, destination: Destination | None, rows: int, error: BaseException) -> None:
        self._tally(destination, FlushResult(dropped=rows, error=error))
        self._warnings.warn("dropped", "Braintrust has dropped %d rows so far: %s", self.result().dropped, error)

    def result(self, destination: Destination | None = None) -> FlushResult:
        """What became of one destination's finished rows, or of all."""
        keys = list(self._tallies) if destination is None else destination.keys
        return total(self._tallies[key] for key in keys if key in self._tallies)

    def waiting(self, up_to: float, wanted: Callable[[Batch], bool]) -> list[Batch]:
        """The lock is held."""
        return [batch for batch in list(self.unfinished.values()) if batch.number <= up_to and wanted(batch)]

    def release(self) -> None:
        with self._disk, contextlib.suppress(OSError):
            if self._outbox is not None:
                self._outbox.release()

    def _tally(self, destination: Destination | None, result: FlushResult) -> None:
        key = destination.keys[0] if destination else None
        with self._lock:
            self._tallies[key] = total((self._tallies.get(key, FlushResult()), result))

    def _find_outbox(self) -> Outbox | None:
        with contextlib.suppress(ValueError):
            self._account.find_key()
        return self.outbox()

    def _next_name(self) -> str:
        # Names sort in the order of writing, even if the clock is set back.
        self._last_stamp = max(time.time_ns(), self._last_stamp + 1)
        return f"{self._last_stamp:020d}-{os.urandom(4).hex()}"

    def _save(self, batch: Batch) -> None:
        if batch.path is not None and self._outbox is not None and os.path.exists(batch.path):
            self._outbox.reserve(_bytes_of(batch.writes))
            batch_file.append(batch.path, batch.distinct_rows, batch.writes)
        else:
            batch.path = self._write(batch, batch.name, batch.distinct_rows, batch.writes)
            self._save_target(batch)
        batch.writes = []

    def _write(self, batch: Batch, name: str, rows: int, writes: list[Write], reason: str | None = None) -> str:
        outbox = self._find_outbox()
        if outbox is None:
            raise OSError("the outbox is off" if self._account.credential.api_key else "there is no API key")
        # Rejected rows that are on disk already only move, so they need no more room.
        if reason is None or batch.path is None:
            outbox.reserve(max(_bytes_of(writes), BLOCK))
        destination = batch.destination.describe() if batch.destination else None
        header = {"destination": destination, "attachment": batch.attachment}
        parts = batch_file.parts(rows, {**header, "reason": reason} if reason else header, writes)
        return outbox.save(name, parts, rejected=reason is not None)

    def _save_target(self, batch: Batch) -> None:
        if batch.path is not None and batch.upload_target is not None:
            with contextlib.suppress(OSError):
                write_private(batch.path + TARGET, encode(batch.upload_target))

    def _forget_memory(self, batch: Batch) -> None:
        with self._lock:
            self._in_memory.pop(batch.number, None)
            self.bytes_in_memory -= batch.size_in_memory
            batch.size_in_memory = 0

    def _load(self, outbox: Outbox, path: str) -> Batch | None:
        name = os.path.basename(path).removesuffix(BATCH)
        try:
            size = os.path.getsize(path)
            header = batch_file.read_header(path)
            if header is None:
                raise ValueError("its header is torn")
            described = header["destination"]
            destination = Destination.recover(self._account, described) if described else None
            self._last_stamp = max(self._last_stamp, int(name.partition("-")[0]))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, KeyError) as error:
            with self._disk, contextlib.suppress(OSError):
                outbox.set_aside(path)
            self._warnings.warn("damaged", "Braintrust set a damaged outbox file aside (%s): %s", error, name)
            return None
        batch = Batch(destination, size=size, rows=header["rows"], attachment=header.get("attachment"), name=name)
        batch.path, batch.is_recovered = path, True
        with contextlib.suppress(OSError, ValueError), open(path + TARGET, "rb") as file:
            batch.upload_target = json.load(file)
        return batch


def _bytes_of(writes: list[Write]) -> int:
    return sum(len(data) + 1 for _, data in writes)


def count_rows(writes: list[Write]) -> int:
    return len({row_id for row_id, _ in writes})
