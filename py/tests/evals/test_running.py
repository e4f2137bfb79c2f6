"""Data sources, concurrency, and stopping."""

import asyncio
import contextvars
import inspect
import sqlite3
import sys
import threading
import time

import pytest

from braintrust import Eval, EvalAsync, EvalCase, Reporter


def cases(count):
    return [{"input": number} for number in range(count)]


def run(data, task=lambda input: input, scores=(), **options):
    return Eval("p", data, task, scores, no_send_logs=True, **options)


async def async_generator():
    for case in cases(3):
        yield case


async def coroutine():
    return cases(3)


class Source:
    def __iter__(self):
        return iter(cases(3))


@pytest.mark.parametrize(
    "make",
    [
        lambda: iter(cases(3)),
        lambda: lambda: cases(3),
        lambda: [EvalCase(0), {"input": 1, "unknown": 1}, EvalCase(2)],
        lambda: async_generator,
        async_generator,
        lambda: coroutine,
        coroutine,
        lambda: Source,
        Source,
    ],
)
def test_kinds_of_data(make):
    assert [result.output for result in run(make()).results] == [0, 1, 2]


def test_data_may_be_tied_to_the_calling_thread():
    database = sqlite3.connect(":memory:")
    rows = database.execute("select 1 union select 2")
    assert len(run({"input": row[0]} for row in rows).results) == 2
    database.close()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"data": []}, ValueError, "no cases"),
        ({"data": None}, TypeError, "data must be"),
        ({"data": "cases.jsonl"}, TypeError, "data must be.*cases.jsonl"),
        ({"data": {"input": 1}}, TypeError, "Case 1 must be a dict"),
        ({"data": [{"input": 1}, {"question": 1}]}, ValueError, r"Case 2 has no 'input'.*question"),
        ({"data": [{"input": 1, "trial_count": 0}]}, ValueError, "trial_count of case 1"),
        ({"data": lambda: sys.exit(0)}, RuntimeError, r"sys.exit\(0\)"),
        ({"trial_count": 0}, ValueError, "trial_count"),
        ({"max_concurrency": 0}, ValueError, "max_concurrency"),
        ({"timeout": float("nan")}, ValueError, "timeout"),
        ({"task": "name"}, TypeError, "task must be"),
        ({"scores": None}, ValueError, "scores"),
        ({"scores": len}, TypeError, "must be a list"),
        ({"scores": ["accuracy"]}, TypeError, "scorer at index 0"),
        ({"reporter": "mine"}, ValueError, "Pass the object"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        run(**{"data": cases(1), **options})


def test_data_that_fails_midway_raises_after_the_cases_it_gave():
    def data():
        yield from cases(3)
        raise OSError("disk")

    done = []
    with pytest.raises(OSError, match="disk"):
        run(data, done.append)
    assert sorted(done) == [0, 1, 2]


def test_results_are_in_data_order_then_trial_order():
    async def task(input, hooks):
        await asyncio.sleep(0.02 * (2 - input) + 0.005 * (3 - hooks.trial_index))
        return input, hooks.trial_index

    results = run([{"input": 0}, {"input": 1, "trial_count": 3}], task, trial_count=2).results
    assert [result.output for result in results] == [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)]


class Gauge:
    def __init__(self):
        self.lock, self.now, self.peak = threading.Lock(), 0, 0

    def add(self, change):
        with self.lock:
            self.now += change
            self.peak = max(self.peak, self.now)


async def awaited_one(output):
    return 1


@pytest.mark.parametrize("other_scorers", [[], [awaited_one]])
def test_max_concurrency_is_the_real_concurrency_of_sync_tasks(other_scorers):
    everyone, gauge = threading.Barrier(40, timeout=20), Gauge()

    def task(input):
        gauge.add(1)
        everyone.wait()

    outcome = run(cases(120), task, [lambda output: gauge.add(-1), *other_scorers], max_concurrency=40)
    assert (outcome.summary.cases.crashed, gauge.peak) == (0, 40)


def test_sixteen_sync_tasks_run_at_once_on_any_machine():
    everyone = threading.Barrier(16, timeout=20)
    assert run(cases(32), lambda input: everyone.wait()).summary.cases.crashed == 0


async def awaited_task(input):
    pass


@pytest.mark.parametrize("task", [lambda input: None, awaited_task])
@pytest.mark.parametrize("has_async_scorer", [False, True])
def test_slow_scorers_of_a_case_run_side_by_side(task, has_async_scorer):
    everyone = threading.Barrier(3 + has_async_scorer, timeout=20)

    def judge():
        time.sleep(0.005)
        return everyone.wait() >= 0

    async def awaited():
        return await asyncio.to_thread(judge)

    scores = [judge] * 3 + [awaited] * has_async_scorer
    assert run(cases(3), task, scores, max_concurrency=1).summary.cases.problems() == []


def test_max_concurrency_bounds_whole_async_cases():
    gauge = Gauge()

    async def task(input):
        gauge.add(1)

    async def scorer(output):
        await asyncio.sleep(0.01)
        gauge.add(-1)

    run(cases(30), task, [scorer], max_concurrency=5)
    assert gauge.peak == 5


def test_async_scorers_of_sync_tasks_do_not_wait_for_threads_or_each_other():
    waiting = []

    async def judge(output):
        waiting.append(output)
        while len(waiting) < 400:
            await asyncio.sleep(0.01)
        return 1

    assert run(cases(200), scores=[judge, judge], timeout=20).summary.scores["judge"].score == 1


def test_data_is_read_only_so_far_ahead():
    ahead = Gauge()

    def data():
        for case in cases(5000):
            ahead.add(1)
            yield case

    assert len(run(data, lambda input: ahead.add(-1), max_concurrency=2).results) == 5000
    assert ahead.peak <= 1003


def test_cases_start_while_slow_data_is_being_read():
    started = threading.Event()

    def data():
        for case in cases(500):
            if started.wait(0.02):
                return
            yield case

    assert len(run(data, lambda input: started.set()).results) < 500


def test_context_variables_reach_tasks_but_not_other_cases():
    variable = contextvars.ContextVar("variable")
    variable.set("caller's")

    def task(input):
        seen = variable.get()
        variable.set("changed")
        return seen

    assert {result.output for result in run(cases(5), task, max_concurrency=1).results} == {"caller's"}


def test_timeout_does_not_wait_for_a_stuck_thread_or_start_more_cases():
    release, started, hooks_seen = threading.Event(), [], []

    def task(input, hooks):
        started.append(threading.current_thread())
        hooks_seen.append(hooks)
        release.wait(60)

    with pytest.raises(asyncio.TimeoutError, match="timeout of 1 s"):
        run(cases(10), task, [started.append], timeout=1, max_concurrency=1)
    assert started[0].is_alive()
    assert hooks_seen[0].cancel_event.is_set()
    release.set()
    started[0].join(20)
    assert len(started) == 1


def test_timeout_cancels_async_tasks_and_covers_the_data():
    cancelled = []

    async def wait(input=None):
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.append(input)

    with pytest.raises(asyncio.TimeoutError):
        run(cases(2), wait, timeout=1)
    with pytest.raises(asyncio.TimeoutError):
        run(wait, timeout=0.1)
    assert sorted(cancelled, key=str) == [0, 1, None]


def test_timeout_is_noticed_after_a_task_that_blocks_the_loop():
    async def task(input):
        time.sleep(0.3)

    with pytest.raises(asyncio.TimeoutError):
        run(cases(1), task, timeout=0.2)


@pytest.mark.parametrize("count", [3, 50])
def test_cancel_event_raises_even_if_set_by_the_last_case(count):
    event, done = threading.Event(), []

    def task(input):
        done.append(input)
        if input == 2:
            event.set()

    with pytest.raises(asyncio.CancelledError):
        run(cases(count), task, cancel_event=event, max_concurrency=1)
    assert done == [0, 1, 2]


def test_a_case_that_is_cancelled_from_outside_does_not_go_missing():
    async def task(input):
        if input:
            asyncio.current_task().cancel()
        await asyncio.sleep(0)

    counts = run(cases(2), task).summary.cases
    assert (counts.total, counts.crashed) == (2, 1)


def test_inside_an_event_loop():
    async def main():
        async def task(input):
            return asyncio.get_running_loop()

        pending = run(cases(1), task)
        assert isinstance(pending, asyncio.Task)
        for outcome in (await pending, await EvalAsync("p", cases(1), task, [], no_send_logs=True)):
            assert outcome.results[0].output is asyncio.get_running_loop()

    asyncio.run(main())


def test_a_task_may_run_an_eval_of_its_own():
    assert run(cases(1), lambda input: len(run(cases(2)).results)).results[0].output == 2


def test_threads_end_with_the_eval():
    threads = {result.output for result in run(cases(20), lambda input: threading.current_thread()).results}
    for thread in threads:
        thread.join(20)
    assert not any(thread.is_alive() for thread in threads)


def test_reporter_replaces_the_printed_summary(capsys):
    seen = []

    async def report_eval(evaluator, result):
        seen.append((evaluator.project_name, len(result.results)))

    run(cases(2), reporter=Reporter("mine", report_eval, report_run=seen.append))
    assert (seen, capsys.readouterr().out) == ([("p", 2)], "")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_bar_is_for_terminals(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    # The bar is drawn ten times a second at most.
    run(iter(cases(3)), lambda input: time.sleep(0.15 * (input == 2)), trial_count=2, max_concurrency=1)
    assert ("/6 [" in capsys.readouterr().err) == is_terminal


@pytest.mark.parametrize("function", [Eval, EvalAsync])
def test_positional_order_is_the_official_one(function):
    assert " ".join(inspect.signature(function).parameters) == (
        "name data task scores classifiers experiment_name trial_count metadata tags is_public update reporter "
        "timeout max_concurrency project_id base_experiment_name base_experiment_id git_metadata_settings repo_info "
        "error_score_handler description summarize_scores no_send_logs parameters on_start stream parent state "
        "enable_cache cancel_event strict_summary"
    )
