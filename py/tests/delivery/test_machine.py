"""The state machine on a fake clock."""

import itertools
from collections import defaultdict

import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from braintrust._delivery.tasks import Outcome, Verdict
from delivery_simulation import OK, World

ERROR = RuntimeError("the server's answer")
FAILED, REFUSED = Outcome(Verdict.FAILED, ERROR, was_answered=True), Outcome(Verdict.REFUSED, ERROR)
OUTAGE, BLOCKED = Outcome(Verdict.OUTAGE, ERROR), Outcome(Verdict.BLOCKED, ERROR)
PASSING = [FAILED, OUTAGE, BLOCKED, Outcome(Verdict.OUTAGE, ERROR, retry_after=5)]


class Deliveries(RuleBasedStateMachine):
    """The model is the list of each row's values. A value says whether the server takes it."""

    def __init__(self):
        super().__init__()
        self.world, self.logged, self.numbers = World(), defaultdict(list), itertools.count(1000)

    @rule(
        to=st.sampled_from("ab"),
        by_name=st.booleans(),
        row=st.integers(0, 4),
        fate=st.sampled_from(["good"] * 6 + ["poison", "invalid"]),
        has_attachment=st.sampled_from([False, False, True]),
    )
    def write(self, to, by_name, row, fate, has_attachment):
        number = next(self.numbers)
        self.logged[to, row].append((number, fate))
        self.world.write(to, by_name, row, (number, fate), number if has_attachment else None)

    @rule(seconds=st.sampled_from([0, 0.3, 5, 100]))
    def pass_time(self, seconds):
        self.world.now += seconds
        self.world.dispatch()

    @precondition(lambda self: self.world.running)
    @rule(
        pick=st.integers(0, 20),
        fault=st.sampled_from([None] * 4 + PASSING),
        is_answer_lost=st.booleans(),
        kill_after_marks=st.sampled_from([None] * 9 + [0, 1, 2]),
    )
    def answer(self, pick, fault, is_answer_lost, kill_after_marks):
        task = list(self.world.running)[pick % len(self.world.running)]
        outcome = self.server(task)
        is_applied = outcome.verdict is Verdict.OK and (fault is None or is_answer_lost)
        self.world.answer(task, fault or outcome, is_applied, kill_after_marks)

    @rule(seconds=st.sampled_from([0.1, 4]))
    def run(self, seconds):
        self.world.run(self.server, seconds)

    @rule()
    def kill(self):
        self.world.start()

    @rule()
    def flush(self):
        result = self.world.flush(self.server)
        arrived = {value for requests in self.world.received.values() for request in requests for value in request}
        assert not result.ok or arrived >= {write[2] for write in self.world.journal.values() if write[2]}

    def server(self, task, is_cured=False):
        if task.kind == "upload" and min(task.rows) % 3:
            return Outcome(Verdict.OK, new_key="new") if task.failures else OUTAGE
        fates = {value[1] for value in self.world.values(task) if value}
        return REFUSED if "invalid" in fates else FAILED if "poison" in fates and not is_cured else OK

    @invariant()
    def no_row_is_in_two_requests(self):
        running = [task for task in self.world.running if task.kind == "rows"]
        rows = [(task.destination.real_id, row) for task in running for row in task.rows]
        assert len(rows) == len(set(rows))

    def teardown(self):
        world = self.world
        world.run(self.server, 300)
        waiting = {(where[0], row) for where, row, *_ in world.journal.values()}
        assert all(any(fate == "poison" for _, fate in self.logged[row]) for row in waiting), "a row is held up"
        world.run(lambda task: self.server(task, is_cured=True))
        assert world.journal == {} and world.machine.lanes == {}
        rejected = {value for _, _, value, _ in world.rejected}
        for row, values in self.logged.items():
            assert not rejected.intersection(values) or any(fate == "invalid" for _, fate in values)
            # A value may be sent again, but then so are all after it. So the last arrivals are in the logged order.
            arrivals = [value for request in world.received[row] for value in request if value not in rejected]
            assert list(dict.fromkeys(reversed(arrivals)))[::-1] == [v for v in values if v not in rejected]
        rejected_attachments = {number for number, _ in rejected}
        assert all(world.points_at_new_key[key] for key in world.new_keys - rejected_attachments)


TestDeliveries = Deliveries.TestCase
TestDeliveries.settings = settings(max_examples=150, stateful_step_count=50)


def logged(rows, most_rows=1000):
    world = World(most_rows)
    for row in range(rows):
        world.write("a", False, row, row)
    return world


@pytest.mark.parametrize("interval", [0.001, 0.02])
def test_rows_go_promptly_when_idle_and_together_while_they_keep_coming(interval):
    world = logged(1)
    world.run(lambda _: OK, 1)
    for row in range(1000):
        world.write("a", False, row, row)
        world.run(lambda _: OK, interval)
    world.run(lambda _: OK)
    assert world.requests[0] == (0.005, "rows", 1)
    seconds = world.now - 1
    assert 3 * seconds <= len(world.requests) <= 8 * seconds + 7


def test_steady_writes_are_looked_for_less_and_less_often():
    world, looks = logged(1), 0
    while not world.requests:
        world.write("a", False, looks, looks)
        world.dispatch()
        world.now, looks = world.machine.wake_at, looks + 1
    assert world.requests[0][0] == pytest.approx(0.25)
    assert looks <= 10


@pytest.mark.parametrize("failure", [FAILED, OUTAGE])
def test_an_hour_of_failures_rejects_nothing_and_is_gentle_on_the_server(failure):
    world = logged(50, most_rows=10)
    world.run(lambda _: failure, 3600)
    assert len(world.requests) < 3600 * 3
    began = world.now
    assert world.flush(lambda _: OK).delivered == 50
    assert world.now - began < 2


def test_a_flush_waits_out_an_outage_once_and_then_returns_soon():
    world = logged(1)
    assert world.flush(lambda _: OUTAGE).error is ERROR
    assert 56 <= world.now <= 60
    world.run(lambda _: OUTAGE, 5)
    began = world.now
    assert world.flush(lambda _: OUTAGE).pending == 1
    assert world.now - began <= 3
    assert world.flush(lambda _: OK).ok


def test_a_flush_waits_for_as_long_as_rows_arrive():
    world = logged(100, most_rows=1)
    busy = Outcome(Verdict.OUTAGE, ERROR, retry_after=50)
    assert world.flush(lambda _: busy if len(world.requests) % 12 == 0 else OK).delivered == 100
    assert world.now > 120


def test_a_flush_returns_at_once_when_waiting_cannot_help():
    world = logged(5000)
    assert world.flush(lambda _: BLOCKED).pending == 5000
    assert world.now < 0.1


def test_retry_after_pauses_for_as_long_as_it_asks_up_to_a_minute():
    for asked, waited in ((10, 10), (86400, 60)):
        world, answers = logged(1), [OK, Outcome(Verdict.OUTAGE, ERROR, retry_after=asked)]
        world.run(lambda _, answers=answers: answers.pop())
        assert world.requests[1][0] - world.requests[0][0] == pytest.approx(waited + 0.01)


@pytest.mark.parametrize("rows", [1, 1000])
def test_a_row_that_keeps_failing_steps_aside_soon_and_is_tried_at_growing_intervals(rows):
    world, attempts = logged(rows), []

    def server(task):
        if 0 in task.rows:
            attempts.append(world.now)
        return FAILED if 0 in task.rows else OK

    result = world.flush(server)
    assert (result.delivered, result.pending, result.rejected) == (rows - 1, 1, 0)
    assert world.now < 3
    del attempts[:-1]
    for _ in range(300):
        world.start()
        world.run(server, 60)
    intervals = [round(later - earlier) for earlier, later in itertools.pairwise(attempts)]
    assert intervals[:12] == [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 3600, 3600]


def test_it_does_so_too_where_the_server_refuses_a_request_without_rows():
    world = logged(8)
    result = world.flush(lambda task: REFUSED if not task.rows else FAILED if 0 in task.rows else OK)
    assert (result.delivered, result.pending, result.rejected) == (7, 1, 0)


def test_a_registration_that_keeps_failing_holds_up_only_the_rows_that_it_may_share():
    world = World()
    world.write("a", True, 1, "by name")
    world.write("b", False, 2, "other row")
    world.write("b", False, 1, "same row")
    world.run(lambda task: FAILED if task.kind == "register" else OK, 100)
    assert dict(world.received) == {("b", 2): [["other row"]]}
