"""A journal, senders and a server around the real machine, on a fake clock and without I/O."""

import math
from collections import defaultdict

from braintrust._delivery import flushes
from braintrust._delivery.machine import Machine
from braintrust._delivery.results import Tallies
from braintrust._delivery.tasks import OWN, Flush, Outcome, Verdict

OK = Outcome(Verdict.OK)
SIZE = 100


class Destination:
    """Those with the same `real_id` are one object, whether they are known by name or by id."""

    kind = "project_logs"

    def __init__(self, real_id, by_name):
        self.real_id, self.token = real_id, f"{real_id}-{by_name}"
        self.name = real_id if by_name else None
        self.known_id = None if by_name else real_id

    @property
    def keys(self):
        return (self.token,) if self.known_id is None else (self.known_id, self.token)


class World:
    def __init__(self, most_rows=3):
        self.now = 0.0
        self.most_rows = most_rows
        #: Position: destination, row, value, and the attachment that it refers to or is. Settled writes are removed.
        self.journal = {}
        self.marks = {}
        self.rejected = []
        #: For each row, the values that the server has been given, request by request.
        self.received = defaultdict(list)
        self.requests = []
        self.new_keys = set()
        #: For each row, whether it last arrived with its attachment's new key.
        self.points_at_new_key = {}
        self.start()

    def start(self):
        """As a new process, which has only what is in the journal."""
        self.machine = Machine(Tallies(), 0.25, math.inf, self.most_rows, lambda: 0.5)
        self.running, self.destinations, self.end = {}, {}, OWN
        left, marks, self.journal, self.marks = self.journal, self.marks, {}, {}
        for number, old in enumerate(sorted(left)):
            self._add(number * SIZE, *left[old])
            if old in marks:
                self.machine.inherited[number * SIZE] = self.marks[number * SIZE] = marks[old]

    def write(self, real_id, by_name, row, value, attachment=None):
        if attachment is not None:
            self._append((real_id, by_name), attachment, None, "upload")
        self._append((real_id, by_name), row, value, attachment)

    def dispatch(self, hurry=0):
        for task in self.machine.next_tasks(self.now, hurry):
            writes = {row: [self.journal[position] for _, position, _ in each] for row, each in task.rows.items()}
            self.running[task] = writes, set(self.new_keys)
            self.requests.append((self.now, task.kind, len(task.rows)))

    def values(self, task):
        return [write[2] for writes in self.running[task][0].values() for write in writes]

    def answer(self, task, outcome, is_applied=None, kill_after_marks=None):
        writes, known_keys = self.running.pop(task)
        if outcome.verdict is Verdict.OK if is_applied is None else is_applied:
            outcome = self._apply(task, writes, known_keys, outcome)
        machine = self.machine
        machine.finish(task, outcome, self.now)
        for each in machine.rejected:
            self.rejected += [self.journal.pop(position) for _, position, _ in each.entries()]
        for each in machine.postponed:
            self.marks[each.first[1]] = each.strikes, each.due
        for _, position, _ in sorted(machine.settled)[:kill_after_marks]:
            del self.journal[position]
        machine.rejected, machine.postponed, machine.settled = [], [], []
        if kill_after_marks is not None:
            self.start()

    def run(self, server, seconds=math.inf, flush=None):
        """Let `server` answer each task after 10 ms, until the flush is over, the time is up or all is sent."""
        end = self.now + seconds
        while self.now < end:
            self.dispatch(flush.up_to if flush else 0)
            if flush and flushes.review(self.machine, flush, self.now):
                return flushes.result(self.machine, flush)
            self.machine.progress.clear()
            if self.running:
                self.now += 0.01
                for task in list(self.running):
                    self.answer(task, server(task))
            elif (wake_at := min(self.machine.wake_at, flush.give_up_at if flush else end)) < math.inf:
                self.now = wake_at
            else:
                break

    def flush(self, server, patience=60):
        flush = Flush(lambda _: True, None, self.now, math.inf, patience)
        flushes.begin(self.machine, flush, self.end, self.now)
        return self.run(server, flush=flush)

    def _apply(self, task, writes, known_keys, outcome):
        if task.kind == "register" and outcome.verdict is Verdict.OK:
            task.destination.known_id = task.destination.real_id
        if task.kind == "upload" and outcome.new_key:
            self.new_keys.update(writes)
        references = {}
        for row, each in writes.items() if task.kind == "rows" else ():
            self.received[task.destination.real_id, row].append([value for _, _, value, _ in each])
            references[row] = {attachment for *_, attachment in each if attachment is not None}
            self.points_at_new_key.update({key: key in known_keys for key in references[row]})
        references = {row: keys for row, keys in references.items() if keys}
        return Outcome(**{**vars(outcome), "references": references})

    def _append(self, *write):
        self._add(self.end, *write)
        self.end += SIZE

    def _add(self, position, where, row, value, attachment):
        self.journal[position] = where, row, value, attachment
        destination = self.destinations.setdefault(where, Destination(*where))
        self.machine.add(destination, attachment == "upload", [(position, position, SIZE, row)], self.now)
