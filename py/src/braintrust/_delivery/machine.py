"""Decides what is sent when: order, retries, splitting and registration. It does no I/O and is handed the time.

Its driver passes in writes (`add`) and outcomes (`finish`), starts what `next_task` gives, and records each task in
`settled`, `rejected` and `postponed` in the journal before it asks for the next one.
"""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from .health import LONGEST_PAUSE, Health
from .lanes import Lane, SentRow, Write, unpacked
from .protocols import Destination
from .results import Tallies
from .tasks import OWN, SET_ASIDE_AFTER, Entry, Outcome, Rows, Task, TaskKind, Verdict

#: Rows go once no write has come for so long: the first for a burst of requests, and the second in steady traffic.
_QUIET, LONGEST_QUIET = 0.005, 0.05
_BURST = 6
#: While so many of a destination's requests are failing, no more are made or split off.
_MOST_FAILING = 32
#: After so many single rows, the destination is taken to be at fault, and not the rows.
_MOST_FORBIDDEN, _MOST_SET_ASIDE = 3, 100
_FIRST_SET_ASIDE, _LONGEST_SET_ASIDE = 4.0, 3600.0
_REFUSALS = (Verdict.REFUSED, Verdict.FORBIDDEN, Verdict.TOO_LARGE)


class Machine:
    def __init__(
        self, tallies: Tallies, linger: float, most_bytes: float, most_rows: float, draw: Callable[[], float]
    ) -> None:
        self.tallies = tallies
        self.lanes: dict[object, Lane] = {}
        self.settled: list[Entry] = []
        self.rejected: list[Task] = []
        self.postponed: list[Task] = []
        #: The strikes and the next attempt of rows that an earlier process set aside, by their first position.
        self.inherited: dict[int, tuple[int, float]] = {}
        #: The stamp of the oldest write of each request that was answered since the driver last cleared this.
        self.progress: list[float] = []
        #: When `next_task` may have more to give, if nothing else happens.
        self.wake_at = math.inf
        self._linger = linger
        self._most_bytes = most_bytes
        self._most_rows = most_rows
        self._health: defaultdict[object, Health] = defaultdict(lambda: Health(draw))
        self._uploading: Counter[int] = Counter()
        self._awaiting: defaultdict[int, list[tuple[Lane, int]]] = defaultdict(list)
        self._rekeyed_at: dict[int, float] = {}
        self._probe: Task | None = None
        self._burst_used_until = -math.inf

    def add(self, destination: Destination, is_uploads: bool, writes: list[Write], now: float) -> None:
        keys = destination.keys  # Read once, because another thread may register it.
        key = ("uploads", keys[0]) if is_uploads else keys[0]
        if destination.kind == "otlp":
            key = key, destination.token  # One request cannot carry two sets of headers.
        lane = self.lanes.get(key) or self.lanes.setdefault(key, Lane(key, destination, is_uploads, len(keys) > 1, now))
        if lane.name != destination.name:
            lane.name = None
        lane.add(writes, now)
        if is_uploads:
            self._uploading.update(write[3] for write in writes)

    def health(self, lane: Lane) -> Health:
        if not lane.is_registered:
            # An experiment's registration may wait for its dataset's, so they do not share their slots.
            return self._health["register", lane.destination.kind]
        return self._health["uploads" if lane.is_uploads else lane.destination.kind == "otlp"]

    @property
    def error(self) -> BaseException | None:
        """Why requests are failing, unless they have succeeded since."""
        return next((health.error for health in self._health.values() if health.error), None)

    def succeeded_since(self, time: float) -> bool:
        return any(health.succeeded_at >= time for health in self._health.values())

    def next_tasks(self, now: float, hurry_up_to: float) -> Iterator[Task]:
        """The tasks to start now. Writes up to the given stamp do not wait for more to join them."""
        self.wake_at = math.inf
        if self._probe is not None and self._probe.started_at is None:
            self._probe.started_at = now
            yield self._probe
        lanes = list(self.lanes.values())
        # While requests fail, those that have not been tried go first, in case the failures are about the rows.
        lanes.sort(key=lambda lane: bool(lane.tasks) and self.health(lane).failures > 0)
        while lanes:
            # One each in turn, so that a flood to one destination does not starve the others.
            started = []
            for lane in lanes:
                if task := self._next_task(lane, now, hurry_up_to):
                    health, task.started_at = self.health(lane), now
                    health.running += 1
                    if not task.is_set_aside:
                        health.stalled_since = min(health.stalled_since, now)
                    self.lanes[lane.key] = self.lanes.pop(lane.key)
                    started.append(lane)
                    yield task
            lanes = started

    def finish(self, task: Task, outcome: Outcome, now: float) -> None:
        began, task.started_at, task.last = task.started_at or 0.0, None, outcome
        if task is self._probe:
            self._probe = None
            if outcome.verdict is Verdict.OK:
                self._health[False].note_answer(now, is_success=True)
            return
        lane = self.lanes[task.lane]
        health = self.health(lane)
        health.running -= 1
        if outcome.verdict is Verdict.OK or outcome.verdict in _REFUSALS:
            health.note_answer(now, outcome.verdict is Verdict.OK)
            self.progress.append(task.first[0])
            if task.kind == "register":
                self._registered(lane, task, outcome, now)
            elif outcome.verdict is Verdict.OK:
                self._delivered(lane, task, outcome, began, now)
            else:
                self._refused(lane, task, outcome, now)
        else:
            self._failed(lane, task, outcome, began, now)
        self._forget_if_empty(lane)

    def _next_task(self, lane: Lane, now: float, hurry_up_to: float) -> Task | None:
        health = self.health(lane)
        if not self._is_due(health.due, now):
            return None
        waiting = [task for task in lane.tasks if task.started_at is None]
        due = [task for task in waiting if self._is_due(task.due, now)]
        if not lane.is_registered and not lane.tasks:
            return self._new_task(lane, {}, now)
        may_add = lane.is_registered and len(waiting) < _MOST_FAILING and (health.failures or not due)
        if may_add and lane.has_unsent and self._is_due(self._send_at(lane, hurry_up_to, now), now):
            while rows := lane.take(self._most_bytes, 1 if lane.is_uploads else self._most_rows, self._barrier(lane)):
                if rows := self._without_set_aside(lane, rows, now):
                    # Each request uses up a share of the burst, which comes back with time.
                    used_until = max(self._burst_used_until, now - _BURST * self._linger) + self._linger
                    self._burst_used_until = min(used_until, now + self._linger)
                    return self._new_task(lane, rows, now)
        if due:
            # The smallest first, so that a refusal is soon narrowed down to single rows.
            return min(due, key=lambda task: (task.failures, len(task.rows)))
        if lane.set_aside and not any(task.started_at is not None for task in lane.set_aside):
            task = min(lane.set_aside, key=lambda task: task.due)
            if self._is_due(task.due, now):
                # Its later writes go with it. They may replace what the server cannot take.
                for row, entries in task.rows.items():
                    entries += lane.busy[row]
                    lane.busy[row], task.notes = [], {} if lane.busy[row] else task.notes
                return task
        return None

    def _is_due(self, time: float, now: float) -> bool:
        if time > now:
            self.wake_at = min(self.wake_at, time)
        return time <= now

    def _send_at(self, lane: Lane, hurry_up_to: float, now: float) -> float:
        is_full = lane.size >= self._most_bytes or len(lane.writes) >= 8 * self._most_rows
        if lane.ready or lane.is_uploads or is_full or lane.writes[0] < hurry_up_to:
            return 0.0
        # The longer writes have kept coming, the longer a pause it takes to show that they have stopped.
        shortest = _QUIET if now >= self._burst_used_until and not lane.tasks else LONGEST_QUIET
        quiet = min(max(shortest, lane.last_at - lane.first_at), LONGEST_QUIET)
        return min(lane.first_at + self._linger, lane.last_at + quiet)

    def _barrier(self, lane: Lane) -> float:
        """A destination that is not registered yet may turn out to be this one, so the rows of both wait for it."""
        others = (
            other
            for other in self.lanes.values()
            if not other.is_registered
            and other.destination.kind == lane.destination.kind
            and lane.name in (None, other.name)
        )
        return math.inf if lane.is_uploads else min(map(lane.first_shared_with, others), default=math.inf)

    def _new_task(self, lane: Lane, rows: Rows, now: float, **state: Any) -> Task:
        first = min(entries[0] for entries in rows.values()) if rows else next(unpacked(lane.writes))[:3]
        kind: TaskKind = "upload" if lane.is_uploads else "rows" if rows else "register"
        task = Task(kind, lane.destination, lane.key, rows, first, now, **state)
        (lane.set_aside if task.is_set_aside else lane.tasks)[task] = None
        return task

    def _without_set_aside(self, lane: Lane, rows: Rows, now: float) -> Rows:
        for row in list(rows) if self.inherited else ():
            if rows[row][0][1] in self.inherited:
                strikes, due = self.inherited.pop(rows[row][0][1])
                due = min(due, now + _LONGEST_SET_ASIDE)
                self._new_task(lane, {row: rows.pop(row)}, -math.inf, strikes=max(strikes, SET_ASIDE_AFTER), due=due)
        return rows

    def _registered(self, lane: Lane, task: Task, outcome: Outcome, now: float) -> None:
        del lane.tasks[task]
        if outcome.verdict is Verdict.OK:
            writes, lane.writes = lane.writes, array("q")
            for start in range(0, len(writes), 2**16):
                self.add(lane.destination, False, list(unpacked(writes[start : start + 2**16])), lane.first_at)
        while rows := lane.take(self._most_bytes, math.inf):
            self._reject(lane, self._new_task(lane, rows, now), outcome)

    def _delivered(self, lane: Lane, task: Task, outcome: Outcome, began: float, now: float) -> None:
        self.tallies.delivered(lane.destination, task.rows)
        lane.bad_in_a_row = 0
        for other in lane.set_aside if task.is_set_aside else ():
            other.due = min(other.due, now)  # It was the server after all.
        for row, entries in task.rows.items():
            if not (references := outcome.references.get(row)):
                self.settled += entries
                continue
            is_stale = any(self._rekeyed_at.get(key, -math.inf) >= began for key in references)
            lane.sent[row] = SentRow(entries, references & self._uploading.keys(), is_stale)
            for key in lane.sent[row].attachments:
                self._awaiting[key].append((lane, row))
        self._end(lane, task, now if outcome.new_key else None)
        for row in outcome.references:
            self._review_sent(lane, row)

    def _refused(self, lane: Lane, task: Task, outcome: Outcome, now: float) -> None:
        is_forbidden = outcome.verdict is Verdict.FORBIDDEN
        if len(task.rows) == 1 or (is_forbidden and lane.bad_in_a_row >= _MOST_FORBIDDEN):
            lane.bad_in_a_row += is_forbidden
            self._reject(lane, task, outcome)
            return
        if outcome.verdict is Verdict.TOO_LARGE:
            self._most_bytes = min(self._most_bytes, max(sum(size for _, _, size in task.entries()) // 2, 16 * 1024))
        self._split(lane, task, now)

    def _reject(self, lane: Lane, task: Task, outcome: Outcome) -> None:
        task.last = outcome
        self.tallies.add(lane.destination, rejected=len(task.rows), error=outcome.error)
        self.rejected.append(task)
        self._end(lane, task, None)

    def _failed(self, lane: Lane, task: Task, outcome: Outcome, began: float, now: float) -> None:
        health, was_set_aside = self.health(lane), task.is_set_aside
        if outcome.retry_after:
            # A limit on registrations is one on other routes than those of rows.
            for each in (health, *(self._health[key] for key in (False, True, "uploads") if lane.is_registered)):
                each.rate_limited_until = max(each.rate_limited_until, now + min(outcome.retry_after, LONGEST_PAUSE))
        may_be_rows = outcome.verdict is Verdict.FAILED and task.kind != "register"
        is_strike = may_be_rows and health.succeeded_at >= task.failed_at and lane.bad_in_a_row < _MOST_SET_ASIDE
        task.strikes += is_strike or (was_set_aside and may_be_rows)
        task.failures, task.failed_at = 1 if is_strike else task.failures + 1, now
        if task.is_set_aside:
            task.due = now + min(_FIRST_SET_ASIDE * 2.0 ** min(task.strikes - SET_ASIDE_AFTER, 20), _LONGEST_SET_ASIDE)
            self.postponed.append(task)
            if not was_set_aside:
                lane.set_aside[task], task.created_at = lane.tasks.pop(task), now
                lane.bad_in_a_row += 1
                health.note_answer(now, is_success=False)
            return
        health.note_failure(task, outcome, began, now)
        task.due = now + health.delay(task.failures, outcome)
        if not may_be_rows:
            return
        is_suspect = task.strikes > 0 or task.failures > 1
        if is_suspect and outcome.was_answered and health is self._health[False] and self._probe is None:
            self._probe = Task("probe", lane.destination, lane.key, {}, (0, OWN, 0), now)
        may_split = len(lane.tasks) < _MOST_FAILING and (task.strikes > 0 or task.failures > 3)
        if len(task.rows) > 1 and (is_strike or may_split):
            self._split(lane, task, now)

    def _split(self, lane: Lane, task: Task, now: float) -> None:
        del lane.tasks[task]
        rows = list(task.rows.items())
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
            self._new_task(lane, dict(half), task.created_at, strikes=min(task.strikes, 1), failed_at=task.failed_at)

    def _end(self, lane: Lane, task: Task, rekeyed_at: float | None) -> None:
        lane.tasks.pop(task, None)
        lane.set_aside.pop(task, None)
        lane.release(task.rows)
        for key, entries in task.rows.items() if lane.is_uploads else ():
            if rekeyed_at is not None:
                self._rekeyed_at[key] = rekeyed_at
            self._uploading[key] -= len(entries)
            if self._uploading[key] <= 0:
                del self._uploading[key]
            for other, row in self._awaiting.pop(key, ()):
                if sent := other.sent.get(row):
                    sent.attachments.discard(key)
                    sent.is_stale |= rekeyed_at is not None
                    self._review_sent(other, row)
                    self._forget_if_empty(other)

    def _review_sent(self, lane: Lane, row: int) -> None:
        sent = lane.sent.get(row)
        if sent is not None and not sent.attachments:
            del lane.sent[row]
            if sent.is_stale:
                lane.ready[row] = sent.entries
            else:
                self.settled += sent.entries

    def _forget_if_empty(self, lane: Lane) -> None:
        if lane.is_empty and self.lanes.get(lane.key) is lane:
            del self.lanes[lane.key]
            if not any(self.health(other) is self.health(lane) for other in self.lanes.values()):
                self.health(lane).stalled_since = math.inf
