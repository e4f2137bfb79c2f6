"""Keeps the writes of each row in order.

A destination has one round of batches under way at a time. Its writes are folded to one for each row, so its
requests can go in parallel and be retried freely. The next round starts only when all of them are settled and
their files are gone, so no write is ever sent, or sent again, after a later write of the same row.
"""

import threading
from collections import defaultdict, deque
from typing import TYPE_CHECKING

from .backlog import Backlog, Batch
from .destinations import Destination, RegistrationError
from .merging import Write, fold
from .results import BraintrustDeliveryError
from .rows import Limits, RowRequest
from .uploads import Upload
from .workers import Task, Workers, is_refusal

if TYPE_CHECKING:
    from braintrust._account import Account

#: Shared by all rounds under way, although each gets at least one batch.
_ROUND_BYTES = 16 * 2**20


class Lanes:
    def __init__(self, account: "Account", lock: threading.Condition, backlog: Backlog, workers: Workers) -> None:
        self.account = account
        self.lock = lock
        self.backlog = backlog
        self.workers = workers
        self.limits = Limits(account)
        # A batch whose destination has no id yet holds back later ones of its kind, which may be for the same object.
        self._unrouted: defaultdict[str, deque[Batch]] = defaultdict(deque)
        self._registering: set[str] = set()
        self._lanes: dict[object, deque[Batch]] = {}
        self._bytes_in_rounds = 0

    def add(self, batches: list[Batch]) -> None:
        with self.lock:
            for batch in batches:
                if batch.attachment is not None:
                    self.workers.submit(Upload(self.account, self.backlog, batch))
                elif batch.destination is not None:
                    self._unrouted[batch.destination.kind].append(batch)
            for kind in self._unrouted.keys() - self._registering:
                self._route(kind)

    def registered(self, destination: Destination, error: BaseException | None) -> None:
        """Go on after a registration, rejecting the destination's batches if it failed for good."""
        if error is not None:
            with self.lock:
                queue = self._unrouted[destination.kind]
                refused = [batch for batch in queue if batch.destination is destination]
            for batch in refused:
                self.backlog.reject(batch, self.backlog.read(batch), error)
                with self.lock:
                    queue.remove(batch)
                self.backlog.finish([batch])
        with self.lock:
            self._registering.remove(destination.kind)
            self._route(destination.kind)

    def take_round(self, key: object) -> list[Batch]:
        with self.lock:
            lane = self._lanes[key]
            room = (_ROUND_BYTES - self._bytes_in_rounds) // 2
            batches = [lane.popleft()]
            size = batches[0].size
            while lane and size + lane[0].size <= room:
                size += lane[0].size
                batches.append(lane.popleft())
            self._bytes_in_rounds += size
            # They are sent folded, so they reach the disk together: an early one, replayed alone after a kill,
            # would undo what the server has taken of the later ones.
            since = min(batch.since for batch in batches)
            for batch in batches:
                batch.since = since
            return batches

    def end_round(self, key: object, batches: list[Batch]) -> None:
        self.backlog.finish(batches)
        with self.lock:
            self._bytes_in_rounds -= sum(batch.size for batch in batches)
            if self._lanes[key]:
                self.workers.submit(Round(self, key, self._lanes[key][0].number))
            else:
                del self._lanes[key]

    def _route(self, kind: str) -> None:
        queue = self._unrouted[kind]
        while queue:
            batch = queue[0]
            destination = batch.destination
            assert destination is not None
            if destination.known_id is None:
                self._registering.add(kind)
                self.workers.submit(_Registration(self, destination, batch.number))
                return
            key = destination.keys[0]
            if key not in self._lanes:
                self._lanes[key] = deque()
                self.workers.submit(Round(self, key, batch.number))
            self._lanes[key].append(queue.popleft())


class _Registration(Task):
    def __init__(self, lanes: Lanes, destination: Destination, number: int) -> None:
        self._lanes = lanes
        self._destination = destination
        self.number = number

    def run(self) -> None:
        try:
            _ = self._destination.id
        except Exception as error:
            # The rows of an experiment's dataset are flushed first, and may have been refused.
            is_final = isinstance(error, RegistrationError | BraintrustDeliveryError) and not error.transient
            if not (is_final or is_refusal(error)):
                raise
            self._lanes.registered(self._destination, error)
        else:
            self._lanes.registered(self._destination, None)


class Round(Task):
    """Loads and folds a lane's next batches, then follows the requests that carry them."""

    uses_network = False

    def __init__(self, lanes: Lanes, key: object, number: int) -> None:
        self.lanes = lanes
        self.number = number
        self._key = key
        self._batches: list[Batch] = []
        self.delivered = 0
        #: Single rows that were forbidden since the last request that was accepted.
        self.forbidden_in_a_row = 0

    @property
    def destination(self) -> Destination:
        assert self._batches[0].destination is not None
        return self._batches[0].destination

    def run(self) -> None:
        lanes = self.lanes
        batches = self._batches = self._batches or lanes.take_round(self._key)
        if batches[0].path is not None:
            lanes.backlog.save(logged_before=batches[0].since)
        rows = fold(write for batch in batches for write in lanes.backlog.read(batch))
        with lanes.lock:
            # From here on, the first batch counts for the whole round.
            for batch in batches:
                batch.rows = 0
            batches[0].rows = len(rows)
        for part in lanes.limits.cut(rows):
            lanes.workers.submit(RowRequest(self, part))
        if not rows:
            lanes.end_round(self._key, batches)

    def settle(self, rows: list[Write], error: BaseException | None = None) -> None:
        """Record that the server took these rows, or refused them with `error`."""
        backlog, first = self.lanes.backlog, self._batches[0]
        if error is not None:
            backlog.reject(first, rows, error)
        with self.lanes.lock:
            if error is None:
                self.delivered += len(rows)
                self.forbidden_in_a_row = 0
                backlog.count_delivered(first.destination, len(rows))
            first.rows -= len(rows)
            is_over = first.rows == 0
        if is_over:
            self.lanes.end_round(self._key, self._batches)
