"""How tasks, scorers and classifiers are called, and what they may return."""

import asyncio
import functools
import sys
from decimal import Decimal

import pytest

from braintrust import Classification, Eval, EvalCase, Score
from braintrust.framework import default_error_score_handler
from braintrust.score import Scorer

CASE = {"input": "in", "expected": "want", "metadata": {"m": 1}, "tags": ["t"], "id": "c1"}


def run(*scores, task=lambda input: "out", data=(CASE,), **options):
    return Eval("p", data, task, scores, no_send_logs=True, **options)


def only_result(*scores, **options):
    [result] = run(*scores, **options).results
    return result


def test_scorers_get_the_arguments_that_they_name():
    seen = []
    for scorer in (
        lambda output: seen.append(output),
        lambda *, expected, tags, id, other=5: seen.append((expected, tags, id, other)),
        lambda a, b, c: seen.append((a, b, c)),
        lambda first, input, /: seen.append((first, input)),
        lambda output, **rest: seen.append(rest),
    ):
        run(scorer)
    assert seen == [
        "out",
        ("want", ["t"], "c1", 5),
        ("in", "want", {"m": 1}),
        ("want", "in"),
        {**CASE, "trace": None},
    ]


@pytest.mark.parametrize(
    ("returned", "scores"),
    [
        (0.5, {"scorer_0": 0.5}),
        (True, {"scorer_0": 1}),
        (None, {"scorer_0": None}),
        (Decimal("0.25"), {"scorer_0": 0.25}),
        (Score("a", 0.5), {"a": 0.5}),
        ({"score": 0}, {"scorer_0": 0}),
        ({"name": "a", "score": 1}, {"a": 1}),
        ([Score("a", 1), {"name": "b", "score": 0}], {"a": 1, "b": 0}),
        ([Score("a", 0), Score("a", 1)], {"a": 0.5}),
        ([], {}),
    ],
)
def test_return_values(returned, scores):
    result = only_result(lambda output: returned)
    assert (result.scores, result.scorer_errors) == (scores, {})


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (1.5, "from 0 to 1, got 1.5"),
        (-1, "from 0 to 1"),
        (float("nan"), "got nan"),
        ("1", "got '1'"),
        (object(), "from 0 to 1"),
        ({"value": 1}, "needs a 'score'"),
        ([1], "needs a name"),
        (Score("a", None, error=OSError("judge is down")), "judge is down"),
    ],
)
def test_what_is_no_score_is_a_crash_of_that_scorer_only(returned, message):
    outcome = run(lambda output: returned, lambda output: 1)
    [result] = outcome.results
    assert (result.scores, result.error) == ({"scorer_1": 1}, None)
    assert message in result.metadata["scorer_errors"]["scorer_0"]
    assert outcome.summary.cases.scorer_errors == {"scorer_0": 1}


def test_two_scorers_of_one_name_are_averaged():
    assert only_result(lambda output: Score("a", 0), lambda output: Score("a", 1)).scores == {"a": 0.5}


def test_local_means_skip_none():
    data = [{"input": value} for value in (1, 0, None, 1, 1)]
    summary = run(lambda input: input, lambda input: None, data=data).summary
    assert {name: entry.score for name, entry in summary.scores.items()} == {"scorer_0": 0.75}
    assert (summary.experiment_id, summary.experiment_url, summary.metrics) == (None, None, {})


def test_kinds_of_scorer_and_their_names():
    class Blocking(Scorer):
        def _run_eval_sync(self, output, expected=None, **kwargs):
            with pytest.raises(RuntimeError):  # On the event loop it would hold up every other case.
                asyncio.get_running_loop()
            return Score(self._name(), 1)

    class Awaited(Blocking):
        async def _run_eval_async(self, output, expected=None, **kwargs):
            return Score(self._name(), 0.5)

    class Callable:
        async def __call__(self, output):
            return 0.25

    async def later(output):
        return 0.75

    def weighted(output, weight):
        return weight

    scorers = Blocking, Awaited(), Callable, later, functools.partial(weighted, weight=0), lambda output: later(output)
    expected = {"Blocking": 1, "Awaited": 0.5, "Callable": 0.25, "later": 0.75, "weighted": 0, "scorer_5": 0.75}
    assert only_result(*scorers).scores == expected


def test_autoevals_scorers_work_unchanged():
    from autoevals import ExactMatch, JSONDiff, Levenshtein, NumericDiff, ValidJSON

    text = only_result(Levenshtein, ExactMatch(), ValidJSON, task=str, data=[EvalCase("abcd", "abcx")])
    assert text.scores == {"Levenshtein": 0.75, "ExactMatch": 0, "ValidJSON": 0}
    assert only_result(NumericDiff, task=int, data=[EvalCase(1, 3)]).scores == {"NumericDiff": 0.5}
    nested = only_result(JSONDiff(), ExactMatch.partial(), task=str, data=[EvalCase('{"a": 1}', '{"a": 3}')])
    assert nested.scores == {"JSONDiff": 0.5, "ExactMatch": 0}


def test_classifiers():
    def topic(output):
        return Classification("billing", label="Billing", metadata={"sure": True})

    def broken(output):
        return "billing"

    several = [{"name": "tone", "id": "calm"}, {"name": "tone", "id": "brief"}]
    outcome = run(classifiers=[topic, lambda output: several, lambda output: None, broken])
    [result] = outcome.results
    assert result.classifications == {
        "topic": [{"id": "billing", "label": "Billing", "metadata": {"sure": True}}],
        "tone": [{"id": "calm"}, {"id": "brief"}],
    }
    assert "got 'billing'" in result.metadata["classifier_errors"]["broken"]
    assert outcome.summary.cases.scorer_errors == {"broken": 1}


@pytest.mark.parametrize("error", [ValueError("x"), SystemExit(0), StopIteration(), asyncio.CancelledError()], ids=repr)
@pytest.mark.parametrize("style", ["sync", "async", "returns a coroutine"])
def test_whatever_a_task_or_scorer_raises_is_counted(error, style):
    def blocking(input):
        if input:
            raise error
        return 1

    async def awaited(input):
        return blocking(input)

    function = {"sync": blocking, "async": awaited, "returns a coroutine": lambda input: awaited(input)}[style]
    data = [{"input": 0}, {"input": 1}]
    outcome = run(lambda output: 1, task=function, data=data)
    assert [result.scores for result in outcome.results] == [{"scorer_0": 1}, {}]
    assert type(error).__name__ in outcome.results[1].exc_info
    assert outcome.summary.as_dict()["cases"] == {"total": 2, "crashed": 1, "scorer_errors": {}}
    assert list(run(function, data=data).summary.cases.scorer_errors.values()) == [1]


def test_crashes_are_printed_beside_the_score_of_the_survivors(capsys):
    run(lambda output: 1, task=lambda input: 1 / input, data=[{"input": int(n == 0)} for n in range(10)])
    printed = capsys.readouterr()
    assert "100.00% 'scorer_0' score      1\n\nINCOMPLETE: 9 of 10 cases crashed" in printed.out
    assert "9 of 10 cases crashed: ZeroDivisionError" in printed.err
    assert printed.err.count("Traceback") == 1


def test_errors_inherited_from_the_data_are_not_counted():
    data = [{"input": 1, "metadata": {"scorer_errors": {"old": "Traceback"}}}]
    assert run(lambda output: 1, data=data).summary.cases.problems() == []


def test_error_score_handler_fills_in_what_did_not_run():
    def judge(input):
        return 1 / (input - 1)

    outcome = run(
        judge,
        lambda output: 1,
        task=lambda input: 1 / input,
        data=[{"input": n} for n in range(3)],
        error_score_handler=default_error_score_handler,
    )
    assert [tuple(result.scores.values()) for result in outcome.results] == [(0, 0), (0, 1), (1, 1)]
    assert outcome.summary.cases.crashed == 1


def test_an_exit_in_the_error_score_handler_fails_the_eval():
    with pytest.raises(RuntimeError, match=r"sys.exit\(0\)"):
        run(lambda output: 1 / 0, error_score_handler=lambda *arguments: sys.exit(0))


@pytest.mark.parametrize(
    ("task", "gets_hooks"),
    [
        (lambda input, hooks: hooks, True),
        (lambda input, *, hooks: hooks, True),
        (lambda input, a=None, b=None: a, False),
        (lambda *args, **kwargs: args[1:] or kwargs, False),
        (functools.partial(lambda input, model: model, model=None), False),
    ],
)
def test_hooks_go_to_tasks_with_two_parameters(task, gets_hooks):
    result = only_result(task=task)
    assert (result.error, bool(result.output)) == (None, gets_hooks)


def test_each_trial_has_its_own_hooks():
    def task(input, hooks):
        hooks.metadata[f"trial {hooks.trial_index}"] = hooks.expected
        hooks.tags.append("seen")
        hooks.report_progress({"data": hooks.trial_index})

    events = []
    results = run(task=task, trial_count=2, stream=events.append, max_concurrency=1).results
    assert [result.metadata for result in results] == [{"m": 1, "trial 0": "want"}, {"m": 1, "trial 1": "want"}]
    assert [result.tags for result in results] == [["t", "seen"]] * 2
    assert (CASE["metadata"], CASE["tags"]) == ({"m": 1}, ["t"])
    assert [(event["name"], event["data"]) for event in events] == [("p", 0), ("p", 1)]


def test_parameters_reach_the_hooks():
    import pydantic

    class Temperature(pydantic.BaseModel):
        value: float = 0.5

    parameters = {"temperature": Temperature, "model": {"type": "model", "default": "small"}}
    result = only_result(task=lambda input, hooks: hooks.parameters, parameters=parameters)
    assert result.output == {"temperature": 0.5, "model": "small"}
