"""The batches that are not delivered yet: where each one is kept, and what became of the others."""

import contextlib
import json
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from braintrust._files import write_private

from . import batch_file
from .destinations import Destination
from .merging import Write
from .outbox import BATCH, TARGET, Outbox, scope_folder
from .results import FlushResult, Warnings, total
from .values import encode

if TYPE_CHECKING:
    from braintrust._account import Account

#: What Python adds to each write that it holds.
WRITE_OVERHEAD = 200
_RETRY_DISK_AFTER = 0.5


@dataclass(eq=False, slots=True)
class Batch:
    """Writes for one destination in the order they were made, or one attachment."""

    #: None for an attachment that was uploaded by itself.
    destination: Destination | None
    #: None once they are on disk.
    writes: list[Write] | None
    size: int = 0
    #: The rows that are neither delivered nor rejected yet.
    rows: int = 0
    #: When its first write was logged.
    since: float = 0.0
    attachment: dict[str, Any] | None = None
    upload_target: dict[str, Any] | None = None
    number: int = 0
    name: str = ""
    path: str | None = None
    is_recovered: bool = False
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
        self.outbox()

    def outbox(self) -> Outbox | None:
        """None while it is off or no key is known."""
        if self._outbox is None and (scope := scope_folder(self._account.credential)):
            self._outbox = Outbox(scope, self._account.credential)
        return self._outbox

    def add(self, batch: Batch) -> Batch:
        with self._lock:
            self.last_number = batch.number = self.last_number + 1
            self.unfinished[batch.number] = batch
            if batch.writes is not None:
                batch.name = self._next_name()
                self._in_memory[batch.number] = batch
                self.bytes_in_memory += batch.size
        return batch

    def recover(self) -> list[Batch]:
        """Add what ended processes left in the outbox."""
        paths: list[str] = []
        with self._disk, contextlib.suppress(OSError):
            outbox = self.outbox()
            paths = outbox.adopt() if outbox else []
        return [self.add(batch) for path in paths if (batch := self._load(path))]

    def oldest_in_memory(self) -> float | None:
        with self._lock:
            return min((batch.since for batch in self._in_memory.values()), default=None)

    @property
    def can_save(self) -> bool:
        return time.monotonic() >= self._disk_retry_at and self.outbox() is not None

    def save(self, logged_before: float = float("inf")) -> None:
        """Move batches from memory to the outbox. Those that do not fit stay where they are."""
        with self._lock:
            batches = [batch for batch in self._in_memory.values() if batch.since <= logged_before]
        for batch in batches:
            try:
                with self._disk:
                    if batch.is_finished or batch.writes is None:
                        continue
                    batch.path = self._write(batch, batch.name, batch.writes)
                    batch.writes = None
                    self._save_target(batch)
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

    def read(self, batch: Batch) -> list[Write]:
        """The batch's writes. What is missing from its file is counted as dropped."""
        writes = batch.writes
        if writes is not None:
            return writes
        assert batch.path is not None
        try:
            writes = batch_file.read_writes(batch.path)
        except FileNotFoundError:
            writes = []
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
                batch.writes = None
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
            name = self._next_name()
        rows = count_rows(writes)
        try:
            with self._disk:
                path = self._write(source, name, writes, reason=str(error))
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
        with self._lock:
            keys = self._tallies if destination is None else destination.keys
            return total(self._tallies[key] for key in keys if key in self._tallies)

    def waiting(self, up_to: int, wanted: Callable[[Batch], bool]) -> Iterable[Batch]:
        for number, batch in self.unfinished.items():
            if number > up_to:
                return
            if wanted(batch):
                yield batch

    def release(self) -> None:
        with self._disk, contextlib.suppress(OSError):
            if self._outbox is not None:
                self._outbox.release()

    def _tally(self, destination: Destination | None, result: FlushResult) -> None:
        key = destination.keys[0] if destination else None
        with self._lock:
            self._tallies[key] = total((self._tallies.get(key, FlushResult()), result))

    def _next_name(self) -> str:
        # Names sort in the order of writing, even if the clock is set back.
        self._last_stamp = max(time.time_ns(), self._last_stamp + 1)
        return f"{self._last_stamp:020d}-{os.urandom(4).hex()}"

    def _write(self, batch: Batch, name: str, writes: list[Write], reason: str | None = None) -> str:
        outbox = self.outbox()
        if outbox is None:
            raise OSError("the outbox is off" if self._account.credential.api_key else "there is no API key")
        destination = batch.destination.describe() if batch.destination else None
        header = {"rows": count_rows(writes), "destination": destination, "attachment": batch.attachment}
        parts = batch_file.parts({**header, "reason": reason} if reason else header, writes)
        return outbox.save(name, parts, sum(len(data) + 1 for _, data in writes), rejected=reason is not None)

    def _save_target(self, batch: Batch) -> None:
        if batch.path is not None and batch.upload_target is not None:
            with contextlib.suppress(OSError):
                write_private(batch.path + TARGET, encode(batch.upload_target))

    def _forget_memory(self, batch: Batch) -> None:
        with self._lock:
            if self._in_memory.pop(batch.number, None) is not None:
                self.bytes_in_memory -= batch.size

    def _load(self, path: str) -> Batch | None:
        name = os.path.basename(path).removesuffix(BATCH)
        try:
            size = os.path.getsize(path)
            header = batch_file.read_header(path)
            if header is None:
                raise ValueError("its header is torn")
            described = header["destination"]
            destination = Destination.recover(self._account, described) if described else None
            self._last_stamp = max(self._last_stamp, int(name.partition("-")[0]))
        except OSError:
            return None  # It stays in this process's folder, for the next one.
        except (ValueError, TypeError, KeyError) as error:
            with self._disk, contextlib.suppress(OSError):
                assert self._outbox is not None
                self._outbox.set_aside(path)
            self._warnings.warn("damaged", "Braintrust set a damaged outbox file aside (%s): %s", error, name)
            return None
        batch = Batch(destination, None, size, header["rows"], attachment=header.get("attachment"))
        batch.path, batch.is_recovered = path, True
        with contextlib.suppress(OSError, ValueError), open(path + TARGET, "rb") as file:
            batch.upload_target = json.load(file)
        return batch


def count_rows(writes: list[Write]) -> int:
    return len({row_id for row_id, _ in writes})
