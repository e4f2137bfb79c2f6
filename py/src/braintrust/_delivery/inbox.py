"""Writes that were just logged, and how they are put into batches."""

import time
from collections import deque

from braintrust._session.destinations import Destination

from .backlog import WRITE_OVERHEAD, Backlog, Batch

BATCH_BYTES = 2**20
_REMEMBERED_ROWS = 50_000


class Inbox:
    """Adding takes no lock, so it is cheap, and safe from a signal handler or a finalizer. The keeper empties it.

    A batch takes more writes until it is full or its turn comes, so a long outage makes few batches and few files.
    """

    def __init__(self) -> None:
        #: Writes of rows, and the batches of attachments.
        self.items: deque[tuple[Destination, str, bytes] | Batch] = deque()
        #: Close to the bytes held: threads may race on it, and emptying resets it.
        self.size = 0
        #: When the oldest item was logged, or None if the keeper has not been told of any.
        self.since: float | None = None
        self._open: dict[Destination, Batch] = {}
        #: The number of the last batch that each row is in.
        self._latest: dict[str, int] = {}

    def close_batches(self) -> None:
        self._open.clear()
        self._latest.clear()

    def empty_into(self, backlog: Backlog) -> list[Batch]:
        """Returns the batches that are new. The backlog's lock is held."""
        since = self.since or time.monotonic()
        # Reset first. A write that comes in meanwhile is then either taken here or announced again.
        self.since = None
        self.size = 0
        if len(self._latest) > _REMEMBERED_ROWS:
            self.close_batches()
        new, latest, take = [], self._latest, self.items.popleft
        for _ in range(len(self.items)):
            item = take()
            if isinstance(item, Batch):
                new.append(backlog.add(item))
                backlog.hold(item, item.size, since)
                continue
            destination, row_id, data = item
            batch, last = self._open.get(destination), latest.get(row_id, 0)
            # Two destinations may be one object, by name and by id, so a write never moves ahead of its row's last.
            if batch is None or batch.is_taken or batch.number < last or batch.size >= BATCH_BYTES:
                batch = self._open[destination] = backlog.add(Batch(destination))
                new.append(batch)
            if last != batch.number:
                latest[row_id] = batch.number
                batch.rows = batch.distinct_rows = batch.distinct_rows + 1
            size = len(data) + WRITE_OVERHEAD
            batch.writes.append((row_id, data))
            batch.size += size
            backlog.hold(batch, size, since)
        return new

    def waiting(self) -> list[Batch]:
        """A stand-in for each row that is still here, to count it."""
        items = self.items.copy()
        rows = {item[:2] for item in items if isinstance(item, tuple)}
        return [*(item for item in items if isinstance(item, Batch)), *(Batch(to, rows=1) for to, _ in rows)]
