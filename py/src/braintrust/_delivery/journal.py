"""A process's undelivered writes, as the loop sees them: it reads them, marks them as settled, and tidies up."""

import contextlib
import errno
import os
from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec

from braintrust._runtime.files import remove_quietly, write_private

from . import format1, records
from .lanes import Write, size_of
from .protocols import Account, Destination
from .segments import BLOCK, Segment
from .storage import Storage
from .tasks import OWN, Entry

#: A position is a segment's number and then an offset of so many bits.
_OFFSET_BITS = 36
_OFFSET = (1 << _OFFSET_BITS) - 1
_READ_AHEAD = 2**16
_COMPACT_AFTER = 10.0
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)

#: A destination, whether these are attachments, and the writes.
Found = tuple[Destination, bool, list[Write]]


class Journal:
    def __init__(
        self, account: Account, storage: Storage, on_loss: Callable[[Destination | None, int, OSError], None]
    ) -> None:
        self.segments: dict[int, Segment] = {}
        self._began = storage.stamp()
        #: The strikes and the next attempt, in Unix time, of the rows that were found set aside.
        self.set_aside: dict[int, tuple[int, float]] = {}
        self._account = account
        self._storage = storage
        self._on_loss = on_loss
        self._unscanned: dict[int, Segment] = {}
        self._touched: set[int] = set()
        self._last_own, self._last_inherited = OWN >> _OFFSET_BITS, 0

    def inherit(self, path: str) -> None:
        """Take a file that an ended process left, now in our folder. Raises ValueError if it cannot be read."""
        if path.endswith(format1.BATCH):
            content, torn = format1.converted(path)
            old, path = path, path.removesuffix(format1.BATCH) + ".rows"
            write_private(path, content)
            remove_quietly(old)
            remove_quietly(old + format1.TARGET)
            if torn:
                self._on_loss(None, torn, OSError(f"the outbox file {old} was damaged"))
        segment = Segment(os.path.basename(path), path, os.path.getsize(path))
        self._storage.free(True, -segment.reserved)
        self._last_inherited += 1
        self.segments[self._last_inherited] = self._unscanned[self._last_inherited] = segment

    def scan(self) -> Iterator[Found]:
        """The writes that were not reported yet, in order."""
        # Sizes are read newest first. If a write is seen, so are all that returned before it began.
        sizes = {}
        self._take_new()
        for number in sorted(self._unscanned, reverse=True):
            segment = self._unscanned[number]
            with self._guarding(number):
                sizes[number] = segment.is_sealed, segment.size()
            self._rest(segment)
        for number in sorted(sizes):
            with self._guarding(number):
                yield from self._scan(number, *sizes[number])

    def rewind(self) -> None:
        """Have `scan` report all that is waiting again."""
        self._unscanned = dict(self.segments)
        for segment in self.segments.values():
            segment.scanner.offset = segment.waiting = segment.waiting_bytes = 0

    def read(self, entries: list[Entry]) -> list[tuple[str, bytes]]:
        """The id and the data of each write, but for those whose file is gone or damaged."""
        writes, buffer, base, end = [], b"", 0, 0
        for _, position, size in entries:
            if position < base or position + size > end:
                base, buffer, number = position, b"", position >> _OFFSET_BITS
                self._touched.add(number)
                with contextlib.suppress(FileNotFoundError):
                    ahead = _READ_AHEAD if len(entries) > 1 else 0
                    buffer = self.segments[number].read(position & _OFFSET, max(size, ahead))
                end = base + len(buffer)
            if position + size <= end:
                writes.append(records.unpack(buffer, position - base))
        return writes

    def settle(self, entries: list[Entry], is_done: bool = True) -> None:
        """Oldest first, because what a kill leaves of a row's writes is safe to send again only if it is their end."""
        runs, run = [], [0, 0, 0]
        for _, position, size in sorted(entries):
            if run[1] != position:
                runs.append(run := [position, position, 0])
            run[1] += size
            run[2] += 1
        for start, end, count in runs:
            segment = self.segments[start >> _OFFSET_BITS]
            if is_done or segment.memory is not None:
                segment.mark(*records.settled_mark(start & _OFFSET, end - start))
                segment.waiting -= count
                segment.waiting_bytes -= end - start
            self._touched.add(start >> _OFFSET_BITS)

    def postpone(self, position: int, strikes: int, retry_at: float) -> None:
        self._touched.add(position >> _OFFSET_BITS)
        self.segments[position >> _OFFSET_BITS].mark(*records.postponed_mark(position & _OFFSET, strikes, retry_at))

    def tidy(self) -> None:
        """Remove the segments in which nothing waits, and close the files that were opened to serve a request."""
        touched, self._touched = self._touched, set()
        for number in touched - self._unscanned.keys():
            segment = self.segments.get(number)
            if segment is not None:
                segment.close()
                if not segment.waiting:
                    self._forget(number)
                    if segment.path:
                        remove_quietly(segment.path)

    def maintain(self, now: float) -> None:
        """Put segments from memory on disk if that works again, and shrink those that a few rows keep alive."""
        storage = self._storage
        if self.segments:
            storage.measure()
        if storage.appender is not None and storage.appender.memory is not None:
            storage.appender = None
        for number, segment in list(self.segments.items()):
            was_on_disk, was_reserved = segment.memory is None, segment.reserved
            segment.compact_at = segment.compact_at or now + _COMPACT_AFTER
            is_sparse = segment.waiting_bytes + (2 * segment.waiting + 1) * BLOCK < segment.reserved / 2
            if number not in self._unscanned and (not was_on_disk or (is_sparse and now >= segment.compact_at)):
                with contextlib.suppress(OSError):
                    storage.room_on_disk(0 if was_on_disk else was_reserved)
                    segment.rewrite(os.path.join(storage.make_folder(), segment.name))
                    storage.free(was_on_disk, was_reserved)
                    storage.free(True, -segment.reserved)
                segment.close()

    def is_on_disk(self, position: int) -> bool:
        return self.segments[position >> _OFFSET_BITS].memory is None

    def close(self) -> None:
        for segment in (*self.segments.values(), *self._storage.new):
            segment.close()

    def _take_new(self) -> None:
        new = self._storage.new
        for segment in sorted((new.popleft() for _ in range(len(new))), key=lambda segment: segment.name):
            self._last_own += 1
            self.segments[self._last_own] = self._unscanned[self._last_own] = segment

    def _scan(self, number: int, is_sealed: bool, size: int) -> Iterator[Found]:
        segment, base = self.segments[number], number << _OFFSET_BITS
        found: defaultdict[tuple[bytes, bytes], list[Write]] = defaultdict(list)
        # An ended process's write seems to be from the future if the clock has been set back.
        latest = self._storage.stamp() if base < OWN else 2**63
        for offset, length, kind, stamp, token, name, strikes, retry_at in segment.scanner.scan(size, is_sealed):
            if kind != records.DESTINATION:
                found[token, kind].append(
                    (stamp if stamp <= latest else self._began, base + offset, length, hash(name))
                )
                if retry_at:
                    self.set_aside[base + offset] = strikes, retry_at
            elif token not in segment.destinations:
                with contextlib.suppress(ValueError, TypeError, KeyError, msgspec.DecodeError):
                    description = msgspec.json.decode(records.unpack(segment.read(offset, length))[1])
                    segment.destinations[token] = self._account.recover(description)
        lost, segment.scanner.damaged = segment.scanner.damaged, 0
        for (token, kind), writes in found.items():
            if token in segment.destinations:
                segment.waiting += len(writes)
                segment.waiting_bytes += sum(map(size_of, writes))
                yield segment.destinations[token], kind == records.ATTACHMENT, writes
            else:
                lost += len({write[3] for write in writes})
        if lost:
            # Whose they were cannot be told, so they count against one that must not pass for whole.
            strict = (each for each in segment.destinations.values() if each.kind in ("experiment", "dataset"))
            self._on_loss(next(strict, None), lost, OSError(f"the outbox file {segment.path} was damaged"))
        if segment.was_removed():
            self._storage.appender = None
            if is_sealed:
                self._storage.free(True, segment.reserved)
                segment.memory, segment.path, segment.reserved = bytearray(segment.read(0, size)), None, 0
        if is_sealed:
            self._storage.free(segment.memory is None, segment.reserved - size)
            segment.reserved = size
            del self._unscanned[number]
            self._touched.add(number)
            segment.close()

    def _rest(self, segment: Segment) -> None:
        """An outbox may hold more files than a process may open."""
        if segment.is_sealed and len(self._unscanned) > 8 and not segment.was_removed():
            segment.close()

    @contextlib.contextmanager
    def _guarding(self, number: int) -> Iterator[None]:
        """A file that cannot be read costs its own rows, and a shortage costs none."""
        try:
            yield
        except OSError as error:
            if error.errno in _SHORTAGES:
                raise
            self._on_loss(None, 1, error)
            del self._unscanned[number]
            self.segments[number].close()
            if not self.segments[number].waiting:
                self._forget(number)

    def _forget(self, number: int) -> None:
        segment = self.segments.pop(number)
        self._storage.free(segment.memory is None, segment.reserved)
