"""Decides when a flush is over, and what it reports. Like the machine, it does no I/O and is handed the time."""

import math
from dataclasses import replace

from .lanes import Lane
from .machine import Machine
from .results import FlushResult
from .tasks import OWN, Flush, Task, Verdict

#: How long a flush still waits in an outage that has outlasted its patience already.
KNOWN_OUTAGE_PATIENCE = 3.0
#: How long it waits for a row that is set aside and happens to be due.
_SET_ASIDE_PATIENCE = 2.0


def begin(machine: Machine, flush: Flush, up_to: int, now: float) -> None:
    flush.up_to = up_to
    if flush.insists:
        machine.inherited.clear()
    for lane in machine.lanes.values():
        machine.health(lane).hurry(now)
        for task in lane.tasks:
            task.due = min(task.due, now if task.is_blocked else task.failed_at + 1)
            task.last = None if task.is_blocked else task.last
        for task in lane.set_aside if flush.insists else ():
            task.due = min(task.due, flush.began)
        # If one of our own goes through, they all do.
        ours = [task for task in lane.set_aside if not (task.is_inherited or flush.only_new)]
        for task in ours[:1] if flush.is_own(lane.destination) else ():
            task.due = min(task.due, task.failed_at + _SET_ASIDE_PATIENCE)


def review(machine: Machine, flush: Flush, now: float) -> bool:
    """Whether the flush is over. If not, `give_up_at` says when to ask again at the latest."""
    if any(first < flush.up_to for first in machine.progress):
        flush.progress_at = now
    takes_all = flush.waits_for_others and machine.error is None
    lanes = [lane for lane in machine.lanes.values() if takes_all or flush.is_own(lane.destination)]
    unmet = [lane for lane in lanes if lane.oldest() < flush.up_to and not _is_given_up(machine, lane)]
    if flush.progress_at is not None:
        give_up_at = flush.progress_at + flush.patience
    else:
        stalled = [machine.health(lane).stalled_since for lane in unmet]
        stalled += [task.created_at for lane in unmet for task in lane.tasks if task.failures]
        shortest = min(KNOWN_OUTAGE_PATIENCE, flush.patience)
        give_up_at = max(min(flush.began, *stalled, math.inf) + flush.patience, flush.began + shortest)
    give_up_at = min(give_up_at, flush.deadline)
    flush.give_up_at = give_up_at
    if any(_next_attempt(machine, lane) <= give_up_at for lane in unmet):
        return now >= give_up_at
    if not flush.insists:
        flush.give_up_at = min(give_up_at, flush.began + _SET_ASIDE_PATIENCE)
    is_trying = any(_is_being_tried(task, flush) for lane in lanes for task in lane.set_aside)
    return now >= flush.give_up_at or flush.only_new or not is_trying


def result(machine: Machine, flush: Flush) -> FlushResult:
    settled = machine.tallies.result(flush.counted and flush.counted())
    pending, error = 0, None
    for lane in machine.lanes.values():
        if flush.is_own(lane.destination):
            count = lane.count(lambda stamp, _: stamp < flush.up_to, flush.began if flush.only_new else -math.inf)
            errors = (task.last.error for task in (*lane.tasks, *lane.set_aside) if task.last)
            pending += count
            error = error or (next(errors, None) or machine.health(lane).error if count else None)
    return replace(settled, pending=pending, error=error or (machine.error if pending else None) or settled.error)


def _is_being_tried(task: Task, flush: Flush) -> bool:
    has_had_its_turn = flush.began <= task.failed_at < math.inf
    return not has_had_its_turn and (task.started_at is not None or task.due <= flush.began)


def _is_given_up(machine: Machine, lane: Lane) -> bool:
    """An ended process's rows, whose registration keeps failing while other requests succeed."""
    task = next(iter(lane.tasks), None)
    if lane.is_registered or task is None or task.last is None or lane.writes[-3] >= OWN:
        return False
    return task.last.verdict is Verdict.FAILED and task.failures > 3 and machine.succeeded_since(task.created_at)


def _next_attempt(machine: Machine, lane: Lane) -> float:
    """The earliest time at which the lane may get further. Infinity if waiting will not help."""
    health = machine.health(lane)
    if any(task.started_at is not None for task in lane.tasks):
        return 0.0
    times = [math.inf if task.is_blocked else task.due for task in lane.tasks]
    if lane.has_unsent and (lane.is_registered or not lane.tasks):
        times.append(0.0)
    if health.is_blocked and not health.running:
        return math.inf
    return max(min(times, default=math.inf), health.rate_limited_until, 0 if health.is_blocked else health.paused_until)
