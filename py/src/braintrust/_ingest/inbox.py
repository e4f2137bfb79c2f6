"""Writes that were just logged, and how they are cut into batches."""

import time
from collections import deque

from .backlog import WRITE_OVERHEAD, Batch, count_rows
from .destinations import Destination

BATCH_BYTES = 2**20


class Inbox:
    """Adding takes no lock, so it is cheap, and safe from a signal handler or a finalizer. Taking needs one."""

    def __init__(self) -> None:
        self.items: deque[tuple[Destination, str, bytes]] = deque()
        #: Close to the bytes held: threads may race on it, and taking resets it.
        self.size = 0
        #: When the oldest item was logged, or None if the keeper has not been told of any.
        self.since: float | None = None

    def take_batches(self) -> list[Batch]:
        since = self.since or time.monotonic()
        # Reset first. A write that comes in meanwhile is then either taken here or announced again.
        self.since = None
        self.size = 0
        batches: list[Batch] = []
        open_batches: dict[Destination, int] = {}
        latest: dict[str, int] = {}
        take = self.items.popleft
        for _ in range(len(self.items)):
            destination, row_id, data = take()
            index = open_batches.get(destination, -1)
            # Two destinations may be one object, by name and by id, so a write never moves ahead of its row's last.
            if index < latest.get(row_id, 0) or batches[index].size >= BATCH_BYTES:
                index = open_batches[destination] = len(batches)
                batches.append(Batch(destination, [], since=since))
            latest[row_id] = index
            batch = batches[index]
            batch.writes.append((row_id, data))  # type: ignore[union-attr]
            batch.size += len(data) + WRITE_OVERHEAD
        for batch in batches:
            batch.rows = count_rows(batch.writes or [])
        return batches
