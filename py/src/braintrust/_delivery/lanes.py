"""The waiting writes of one destination, kept so that no write of a row can pass an earlier one."""

import math
from array import array
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

from .protocols import Destination
from .tasks import Entry, Rows, Task

#: An entry, and then its row.
Write = tuple[int, int, int, int]
size_of = itemgetter(2)
_COUNTED_TOGETHER = 4 * 20_000


@dataclass
class SentRow:
    """It has arrived, but an attachment has not. If that gets a new key, the row is sent again."""

    entries: list[Entry]
    attachments: set[int]
    is_stale: bool


class Lane:
    """A row is in one task at a time. Its later writes wait in `busy` until that task is settled."""

    def __init__(
        self, key: object, destination: Destination, is_uploads: bool, is_registered: bool, now: float
    ) -> None:
        self.key = key
        self.destination = destination
        self.is_uploads = is_uploads
        self.is_registered = is_uploads or is_registered
        self.name = destination.name
        #: Each `Write` that no task has looked at, packed, so that an outage costs only 32 bytes a write.
        self.writes = array("q")
        self.size = 0
        self.first_at = self.last_at = now
        #: Rows whose turn has come again. They go before `writes`.
        self.ready: Rows = {}
        self.busy: Rows = {}
        self.sent: dict[int, SentRow] = {}
        self.tasks: dict[Task, None] = {}
        self.set_aside: dict[Task, None] = {}
        #: Single rows that were forbidden or set aside since the last success.
        self.bad_in_a_row = 0

    def add(self, writes: list[Write], now: float) -> None:
        """An ended process's writes take their place among ours by when they were made."""
        if not self.writes:
            self.first_at = now
        self.last_at = now
        self.size += sum(map(size_of, writes))
        writes, own = sorted(writes), self.writes
        start, end = (
            4 * bisect(range(0, len(own), 4), write[:2], key=lambda at: (own[at], own[at + 1]))
            for write in (writes[0], writes[-1])
        )
        own[start:end] = array("q", chain.from_iterable(sorted([*unpacked(own[start:end]), *writes])))

    @property
    def has_unsent(self) -> bool:
        return bool(self.writes or self.ready)

    @property
    def is_empty(self) -> bool:
        return not (self.writes or self.ready or self.tasks or self.set_aside or self.sent)

    def oldest(self) -> float:
        """The stamp of its oldest write, leaving out rows that are set aside."""
        firsts = [
            *self.writes[:1],
            *(task.first[0] for task in self.tasks),
            *(each[0][0] for each in self.ready.values()),
        ]
        return min(firsts, default=math.inf)

    def take(self, most_bytes: float, most_rows: float, before: float = math.inf) -> Rows:
        """The next rows for a request, with their writes from before that stamp."""
        rows: Rows = {}
        size = 0
        for row, entries in list(self.ready.items()):
            size += sum(map(size_of, entries))
            if rows and (size > most_bytes or len(rows) >= most_rows):
                break
            rows[row] = self.ready.pop(row)
        taken, busy, sent = 0, self.busy, self.sent
        for stamp, position, write_size, row in () if self.ready else unpacked(self.writes):
            is_new = row not in rows
            if stamp >= before or (rows and (size + write_size > most_bytes or len(rows) + is_new > most_rows)):
                break
            taken += 4
            self.size -= write_size
            if row in busy:
                busy[row].append((stamp, position, write_size))
                continue
            if is_new:
                rows[row] = sent.pop(row).entries if row in sent else []
            rows[row].append((stamp, position, write_size))
            size += write_size
        del self.writes[:taken]
        for row in rows:
            busy[row] = []
        return rows

    def release(self, rows: Iterable[int]) -> None:
        """Their task is settled, so their later writes may go."""
        for row in rows:
            if later := self.busy.pop(row):
                self.ready[row] = self.sent.pop(row).entries + later if row in self.sent else later

    def first_shared_with(self, other: "Lane") -> float:
        """The stamp of the first write of a row that may have an earlier write in `other`."""
        if not other.writes or not self.writes or self.writes[-4] < other.writes[0]:
            return math.inf
        shared = set(self.writes[3::4]).intersection(other.writes[3::4])
        writes = unpacked(self.writes) if shared else iter(())
        return next((stamp for stamp, _, _, row in writes if row in shared and stamp >= other.writes[0]), math.inf)

    def count(self, is_counted: Callable[[int, int], bool], set_aside_since: float = -math.inf) -> int:
        """How many rows have a write, with a stamp and a position that are counted, which has not arrived."""
        tasks = [*self.tasks, *(task for task in self.set_aside if task.created_at >= set_aside_since)]
        taken = ((row, each + self.busy.get(row, [])) for task in tasks for row, each in task.rows.items())
        rows = {row for row, each in (*self.ready.items(), *taken) if any(is_counted(*entry[:2]) for entry in each)}
        count = 0
        # In parts, to keep memory flat. Writes that far apart are sent apart, and count apart.
        for start in range(0, len(self.writes), _COUNTED_TOGETHER):
            part = unpacked(self.writes[start : start + _COUNTED_TOGETHER])
            count += len(rows.union(row for stamp, position, _, row in part if is_counted(stamp, position)))
            rows = set()
        return count + len(rows)


def unpacked(numbers: "array[int]") -> Iterator[Write]:
    each = iter(numbers)
    return zip(each, each, each, each, strict=True)
