import asyncio
import threading

from observing import outcome, see

from braintrust import Eval, EvalCase, Score

ONE = [{"input": 1}]


def same(input):
    return input


def local(data=ONE, task=same, scores=(), **options):
    return Eval("shop", data, task, list(scores), no_send_logs=True, **options)


class Cases:
    def __iter__(self):
        return iter(ONE)


async def awaited():
    return ONE


for name, data in {"function": lambda: ONE, "class": Cases, "iterator": iter(ONE), "awaitable": awaited}.items():
    outcome(f"data from {name}", lambda data=data: [case.output for case in local(data).results])
trials = local([EvalCase("a", trial_count=3), EvalCase("b")], lambda _, hooks: hooks.trial_index, trial_count=2)
see("order of trials", [[case.input, case.output] for case in trials.results])
see("result as a dict", local(scores=[lambda output: 1]).results[0].as_dict())

for name, returned in {
    "None": None,
    "dict": {"score": 0.5},
    "dicts": [{"name": "a", "score": 1}, {"name": "b", "score": 0}],
    "empty list": [],
    "bare Score": Score("named"),
    "text": "good",
    "too high": 2,
}.items():

    def scorer(output, returned=returned):
        return returned

    def scored(scorer=scorer):
        (case,) = local(scores=[scorer]).results
        return [case.scores, sorted((case.metadata or {}).get("scorer_errors", ()))]

    outcome(f"scorer returns {name}", scored)


def reporting(input, hooks):
    hooks.report_progress({"event": "text_delta", "data": '"a"', "format": "code", "output_type": "any"})
    return input


started, events = [], []
Eval("shop", ONE, reporting, [], experiment_name="watched", on_start=started.append, stream=events.append)
see("on_start", [summary.as_dict() for summary in started])
see("stream", events)
unscored = Eval("shop", ONE, same, [lambda output: 1], experiment_name="unscored", summarize_scores=False)
see("without scores", [unscored.summary.comparison.status, unscored.summary.scores])
for row in ("first", "second"):
    Eval("shop", [EvalCase(row, upsert_id=row)], same, [], experiment_name="updated", update=True, is_public=True)


async def slow(input):
    cancel.set()
    await asyncio.sleep(60)


async def in_a_loop():
    running = local()
    return [isinstance(running, asyncio.Task), (await running).results[0].output]


def error_of(**options):
    try:
        local(task=slow, **options)
    except (asyncio.TimeoutError, asyncio.CancelledError) as error:
        return type(error).__name__


see("in a running loop", asyncio.run(in_a_loop()))
cancel = threading.Event()
see("cancelled", error_of(cancel_event=cancel))
see("timed out", error_of(timeout=0.05))
