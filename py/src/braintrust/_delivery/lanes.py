"""Keeps the writes of each row in order.

A destination has one round of batches under way at a time. Its writes are folded to one for each row, so its
requests can go in parallel and be retried freely. The next round starts only when all of them are settled and
their files are gone, so no write is ever sent, or sent again, after a later write of the same row.
"""

import itertools
import threading
from collections import defaultdict, deque
from typing import TYPE_CHECKING

from braintrust._rows.merging import Write, fold
from braintrust._session.destinations import Destination, RegistrationError

from .backlog import Backlog, Batch
from .results import BraintrustDeliveryError
from .rows import Limits, RowRequest
from .uploads import Upload
from .workers import Task, Workers, is_refusal

if TYPE_CHECKING:
    from braintrust._session.account import Account

#: Shared by all rounds under way, although each gets at least one batch.
_ROUND_BYTES = 16 * 2**20
#: Of each kind. An experiment's may wait for its dataset's rows, which need threads too.
_REGISTRATIONS_AT_ONCE = 3
#: How many waiting destinations routing looks past, besides those being registered. More would be quadratic.
_LOOK_PAST = 100


class Lanes:
    def __init__(self, account: "Account", lock: threading.Condition, backlog: Backlog, workers: Workers) -> None:
        self.account = account
        self.lock = lock
        self.backlog = backlog
        self.workers = workers
        self.limits = Limits(account)
        # A batch whose destination has no id yet holds back later ones that may be for the same object.
        self._unrouted: defaultdict[str, deque[Batch]] = defaultdict(deque)
        self._registering: dict[Destination, _Registration] = {}
        self._lanes: dict[object, deque[Batch]] = {}
        self._bytes_in_rounds = 0

    def add(self, batches: list[Batch]) -> None:
        with self.lock:
            for batch in batches:
                if batch.attachment is not None:
                    self.workers.submit(Upload(self.account, self.backlog, batch))
                elif batch.destination is not None:
                    self._unrouted[batch.destination.kind].append(batch)
            for kind in self._unrouted:
                self.route(kind)

    def registered(self, destination: Destination, error: BaseException | None) -> None:
        """Go on after a registration, rejecting the destination's batches if it failed for good."""
        if error is not None:
            with self.lock:
                queue = self._unrouted[destination.kind]
                refused = [batch for batch in queue if batch.destination is destination]
                for batch in refused:
                    batch.is_taken = True
            for batch in refused:
                self.backlog.reject(batch, self.backlog.read(batch), error)
                with self.lock:
                    queue.remove(batch)
                self.backlog.finish([batch])
        with self.lock:
            del self._registering[destination]
            self.route(destination.kind)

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
            since = min((batch.since for batch in batches if batch.writes), default=0.0)
            for batch in batches:
                batch.is_taken, batch.since = True, since
            return batches

    def next_batches(self, key: object) -> list[Batch]:
        with self.lock:
            return list(itertools.islice(self._lanes[key], 8))

    def end_round(self, key: object, batches: list[Batch]) -> None:
        self.backlog.finish(batches)
        with self.lock:
            self._bytes_in_rounds -= sum(batch.size for batch in batches)
            if self._lanes[key]:
                self.workers.submit(Round(self, key, self._lanes[key][0].number))
            else:
                del self._lanes[key]

    def route(self, kind: str) -> None:
        """Put batches in their lanes, or start the registrations that they wait for. The lock is held."""
        queue = self._unrouted[kind]
        held: list[Batch] = []
        held_destinations: set[Destination] = set()
        held_names: set[str | None] = set()
        # One that has failed may do so for ever, and makes way for others.
        under_way = sum(not each.has_failed for to, each in self._registering.items() if to.kind == kind)
        while queue and len(held_destinations) < _LOOK_PAST + len(self._registering):
            batch = queue.popleft()
            destination = batch.destination
            assert destination is not None
            name = destination.name
            is_behind = bool(held_names) and (name is None or name in held_names or None in held_names)
            if is_behind or destination.known_id is None or destination in self._registering:
                held.append(batch)
                held_destinations.add(destination)
                held_names.add(name)
                if not (is_behind or destination in self._registering) and under_way < _REGISTRATIONS_AT_ONCE:
                    under_way += 1
                    self._registering[destination] = _Registration(self, destination, batch.number)
                    self.workers.submit(self._registering[destination])
                continue
            key = destination.keys[0]
            if key not in self._lanes:
                self._lanes[key] = deque()
                self.workers.submit(Round(self, key, batch.number))
            self._lanes[key].append(batch)
        queue.extendleft(reversed(held))


class _Registration(Task):
    has_failed = False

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
                with self._lanes.lock:
                    self.has_failed = True
                    self._lanes.route(self._destination.kind)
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
        self._row_ids: set[str] = set()
        #: Whether the server has taken a row for this destination since the round began.
        self.has_delivered = False
        #: Single rows that were forbidden since the last request that was accepted.
        self.forbidden_in_a_row = 0

    @property
    def destination(self) -> Destination:
        assert self._batches[0].destination is not None
        return self._batches[0].destination

    def run(self) -> None:
        lanes = self.lanes
        batches = self._batches = self._batches or lanes.take_round(self._key)
        if any(batch.path for batch in batches):
            lanes.backlog.save(batches)
        rows = fold(write for batch in batches for write in lanes.backlog.read(batch))
        self._row_ids = {row_id for row_id, _ in rows}
        with lanes.lock:
            # From here on, the first batch counts for the whole round.
            for batch in batches:
                batch.rows = 0
            batches[0].rows = len(rows)
        for part in lanes.limits.cut(rows):
            lanes.workers.submit(RowRequest(self, part))
        if not rows:
            lanes.end_round(self._key, batches)

    def later_row(self) -> Write | None:
        """The first write of a row that is not in this round. It can go ahead, and again in its own round."""
        writes = (write for batch in self.lanes.next_batches(self._key) for write in self.lanes.backlog.peek(batch))
        return next((write for write in writes if write[0] not in self._row_ids), None)

    def settle(self, rows: list[Write], error: BaseException | None = None) -> None:
        """Record that the server took these rows, or refused them with `error`."""
        backlog, first = self.lanes.backlog, self._batches[0]
        if error is not None:
            backlog.reject(first, rows, error)
        with self.lanes.lock:
            if error is None:
                self.has_delivered = True
                self.forbidden_in_a_row = 0
                backlog.count_delivered(first.destination, len(rows))
            first.rows -= len(rows)
            is_over = first.rows == 0
        if is_over:
            self.lanes.end_round(self._key, self._batches)
