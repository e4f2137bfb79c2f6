"""The waiting writes of one destination, kept so that no write of a row can pass an earlier one."""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from .protocols import Destination
from .tasks import Entry, Rows, Task

_COUNTED_TOGETHER = 3 * 20_000


@dataclass
class SentRow:
    """It has arrived, but an attachment has not. If that gets a new key, the row is sent again."""

    entries: list[Entry]
    attachments: set[int]
    is_stale: bool


class Lane:
    """A row is in one task at a time. Its later writes wait in `busy` until that task is settled."""

    def __init__(self, key: object, destination: Destination, is_uploads: bool, now: float) -> None:
        self.key = key
        self.destination = destination
        self.is_uploads = is_uploads
        self.is_registered = is_uploads or destination.known_id is not None
        self.name = destination.name
        #: Position, size and row of each write that no task has looked at. An outage costs 24 bytes a write.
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

    def add(self, writes: "array[int]", now: float) -> None:
        if not self.writes:
            self.first_at = now
        self.last_at = now
        self.size += sum(writes[1::3])
        is_in_order = not self.writes or not writes or self.writes[-3] < writes[0]
        self.writes.extend(writes)
        if not is_in_order:
            self.writes = array("q", (number for write in sorted(_triples(self.writes)) for number in write))

    @property
    def has_unsent(self) -> bool:
        return bool(self.writes or self.ready)

    @property
    def is_empty(self) -> bool:
        return not (self.writes or self.ready or self.tasks or self.set_aside or self.sent)

    def oldest(self) -> float:
        """The position of its oldest write, leaving out rows that are set aside."""
        firsts = [*self.writes[:1], *(task.first for task in self.tasks), *(each[0][0] for each in self.ready.values())]
        return min(firsts, default=math.inf)

    def take(self, most_bytes: float, most_rows: float, before: float = math.inf) -> Rows:
        """The next rows for a request, with their writes from before that position."""
        rows: Rows = {}
        size = 0
        for row, entries in list(self.ready.items()):
            size += sum(entry[1] for entry in entries)
            if rows and (size > most_bytes or len(rows) >= most_rows):
                break
            rows[row] = self.ready.pop(row)
        taken, busy, sent = 0, self.busy, self.sent
        for position, write_size, row in () if self.ready else _triples(self.writes):
            is_new = row not in rows
            if position >= before or (rows and (size + write_size > most_bytes or len(rows) + is_new > most_rows)):
                break
            taken += 3
            self.size -= write_size
            if row in busy:
                busy[row].append((position, write_size))
                continue
            if is_new:
                rows[row] = sent.pop(row).entries if row in sent else []
            rows[row].append((position, write_size))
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
        """The position of the first write of a row that has an earlier write in `other`."""
        if not other.writes or not self.writes or self.writes[-3] < other.writes[0]:
            return math.inf
        shared = set(self.writes[2::3]).intersection(other.writes[2::3])
        writes = _triples(self.writes) if shared else iter(())
        return next((position for position, _, row in writes if row in shared and position > other.writes[0]), math.inf)

    def count(self, is_counted: Callable[[int], bool], set_aside_since: float = -math.inf) -> int:
        """How many rows have a write, at a position that is counted, which has not arrived."""
        tasks = [*self.tasks, *(task for task in self.set_aside if task.created_at >= set_aside_since)]
        taken = ((row, each + self.busy.get(row, [])) for task in tasks for row, each in task.rows.items())
        rows = {row for row, each in (*self.ready.items(), *taken) if any(is_counted(entry[0]) for entry in each)}
        count = 0
        # In parts, to keep memory flat. Writes that far apart are sent apart, and count apart.
        for start in range(0, len(self.writes), _COUNTED_TOGETHER):
            part = _triples(self.writes[start : start + _COUNTED_TOGETHER])
            count += len(rows.union(row for position, _, row in part if is_counted(position)))
            rows = set()
        return count + len(rows)


def _triples(numbers: "array[int]") -> Iterator[tuple[int, int, int]]:
    each = iter(numbers)
    return zip(each, each, each, strict=True)
