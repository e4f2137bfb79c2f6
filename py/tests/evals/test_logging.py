"""What an eval sends to the backend, and what it does when the backend fails."""

import asyncio
import threading
from dataclasses import replace

import pytest

import braintrust
from braintrust import BaseExperiment, BraintrustDeliveryError, Eval, Score, SummaryFailed
from braintrust.api import BraintrustClient, BraintrustHTTPError
from braintrust.testing.faults import Status

DATA = [{"input": "a", "expected": "A"}, {"input": "b", "expected": "x"}]
BUSY = Status(503, {"Retry-After": "0"})


def exact(output, expected):
    return output == expected


def run(data=DATA, task=str.upper, scores=(exact,), **options):
    return Eval("p", data, lambda input: task(input), scores, **options)


def by_name(rows):
    return {row["span_attributes"]["name"]: row for row in rows}


def roots(backend, **where):
    return sorted((row for row in backend.rows(**where) if row["is_root"]), key=lambda row: str(row["input"]))


@pytest.mark.parametrize("is_async", [False, True])
def test_trace_of_a_case(braintrust_local, is_async):
    @braintrust.traced
    def helper():
        pass

    def task(input, hooks):
        hooks.metadata["added"] = 2
        hooks.tags = ["new"]
        helper()
        return "A"

    async def async_task(input, hooks):
        return task(input, hooks)

    def judge(output):
        with braintrust.start_span("model"):
            return Score("quality", 0.5, {"why": "so-so"})

    async def pair(output):
        return [Score("a", 1, {"m": 1}), Score("b", 0)]

    data = [{"input": "a", "expected": "A", "metadata": {"given": 1}, "tags": ["old"]}]
    Eval("p", data, async_task if is_async else task, [judge, pair], [lambda output: {"id": "short"}])

    spans = by_name(braintrust_local.rows())
    names = {span["span_id"]: name for name, span in spans.items()}
    shape = {
        name: (names.get((span["span_parents"] or [None])[0]), *map(span["span_attributes"].get, ("type", "purpose")))
        for name, span in spans.items()
    }
    assert shape == {
        "eval": (None, "eval", None),
        "task": ("eval", "task", None),
        "helper": ("task", "function", None),
        "judge": ("eval", "score", "scorer"),
        "model": ("judge", None, "scorer"),
        "pair": ("eval", "score", "scorer"),
        "classifier_0": ("eval", "classifier", "scorer"),
    }
    assert all("end" in span["metrics"] for span in spans.values())
    case = {"input": "a", "expected": "A", "output": "A", "metadata": {"given": 1, "added": 2}, "tags": ["new"]}
    assert {key: spans["eval"][key] for key in case} == case
    assert spans["eval"]["classifications"] == {"classifier_0": [{"id": "short"}]}
    assert (spans["task"]["input"], spans["task"]["output"]) == ("a", "A")
    assert spans["judge"]["input"] == {**case, "id": None}
    assert [[spans[name][key] for key in ("output", "metadata", "scores")] for name in ("judge", "pair")] == [
        [{"score": 0.5}, {"why": "so-so"}, {"quality": 0.5}],
        [{"a": {"score": 1}, "b": {"score": 0}}, {"a": {"m": 1}, "b": {}}, {"a": 1, "b": 0}],
    ]


def test_summary_compares_with_the_baseline(braintrust_local, capsys):
    started = []
    run(experiment_name="first")
    run(task=str.lower, experiment_name="second")
    summary = run(experiment_name="third", base_experiment_name="second", on_start=started.append).summary
    assert (summary.comparison_experiment_name, summary.scores["exact"].diff) == ("second", 0.5)
    assert (started[0].experiment_id, started[0].comparison.status) == (summary.experiment_id, "skipped")
    printed = capsys.readouterr()
    assert f"Experiment third is running at {summary.experiment_url}" in printed.err
    assert "50.00% 'exact' score      2  [9.5%, 90.5%]  +50.00%" in printed.out
    assert "llm_calls" not in printed.out
    assert len(braintrust_local.requests("getExperimentIdSummarize")) == 3
    assert braintrust.current_experiment() is None


def test_experiment_settings_are_sent(braintrust_local):
    summary = run(description="d", metadata={"model": "m"}, tags=["t"], is_public=True, summarize_scores=False).summary
    [experiment] = braintrust_local.objects("experiment")
    assert [experiment[key] for key in ("description", "metadata", "tags", "public")] == [
        "d",
        {"model": "m"},
        ["t"],
        True,
    ]
    assert summary.comparison.status == "skipped"


def test_crashes_are_logged_and_filled_in_scores_count(braintrust_local):
    def judge(input):
        return 1 / (input - 1)

    summary = run(
        [{"input": n, "tags": ["t"]} for n in range(3)],
        lambda input: 1 / input,
        [judge],
        error_score_handler=lambda root, case, names: dict.fromkeys(names, 0),
    ).summary
    crashed, unscored, fine = roots(braintrust_local)
    assert "ZeroDivisionError" in crashed["error"]
    assert crashed["tags"] == ["t"]
    assert "ZeroDivisionError" in unscored["metadata"]["scorer_errors"]["judge"]
    assert (unscored["error"], fine["error"]) == (None, None)
    assert summary.scores["judge"].score == pytest.approx(1 / 3)


@pytest.mark.parametrize("fields", [{"tags": "one"}, {"tags": [1]}, {"metadata": [1]}, {"upsert_id": 5.5}])
def test_a_case_that_cannot_be_logged_is_a_crash_with_a_row(braintrust_local, fields):
    assert run([{"input": "a", **fields}, DATA[1]]).summary.cases.crashed == 1
    assert sorted(row["error"] is None for row in roots(braintrust_local)) == [False, True]


@pytest.mark.parametrize("options", [{}, {"strict_summary": False}, {"summarize_scores": False}])
def test_refused_uploads_raise(braintrust_local, options):
    braintrust_local.fault("logs3", Status(403), times=None)
    with pytest.raises(BraintrustDeliveryError, match="403"):
        run(**options)
    assert braintrust_local.requests("getExperimentIdSummarize") == []


def test_unreadable_summary_raises(braintrust_local):
    braintrust_local.fault("getExperimentIdSummarize", BUSY, times=None)
    with pytest.raises(BraintrustHTTPError, match="503"):
        run()
    assert len(braintrust_local.requests("getExperimentIdSummarize")) == 4


def test_lenient_summary_is_marked(braintrust_local, capsys):
    braintrust_local.fault("getExperimentIdSummarize", BUSY, times=None)
    outcome = run(strict_summary=False)
    assert isinstance(outcome.summary.comparison, SummaryFailed)
    assert len(outcome.results) == 2
    assert "summary unavailable" in capsys.readouterr().out


def test_missing_baseline_raises_before_any_task(braintrust_local):
    ran = []
    with pytest.raises(ValueError, match="nope"):
        run(task=ran.append, base_experiment_name="nope")
    assert ran == []


def test_dataset_is_streamed_and_linked(braintrust_local):
    dataset = braintrust.init_dataset("p", "d")
    ids = [dataset.insert(input=str(number), expected=str(number)) for number in range(250)]
    outcome = run(lambda: dataset)
    assert (len(outcome.results), outcome.summary.scores["exact"].score) == (250, 1)
    [experiment] = braintrust_local.objects("experiment")
    assert (experiment["dataset_id"], experiment["dataset_version"]) == (dataset.id, dataset.version)
    origins = [row["origin"] for row in roots(braintrust_local, experiment=experiment["id"])]
    assert {(origin["object_id"], origin["id"]) for origin in origins} == {(dataset.id, id) for id in ids}


def test_misspelt_dataset_raises_and_leaves_no_experiment(braintrust_local):
    with pytest.raises(ValueError, match="dataset 'tpyo' gave no rows"):
        run(braintrust.init_dataset("p", "tpyo"))
    assert braintrust_local.objects("experiment") == []


@pytest.mark.parametrize("data", [BaseExperiment, BaseExperiment(), BaseExperiment("first")])
def test_earlier_outputs_become_expected(braintrust_local, data):
    run([{"input": "a"}, {"input": "b", "expected": "x"}], experiment_name="first")
    assert sorted((result.input, result.expected) for result in run(data).results) == [("a", "A"), ("b", "x")]


def test_base_experiment_needs_an_earlier_one(braintrust_local):
    with pytest.raises(ValueError, match="no earlier experiment"):
        run(BaseExperiment())


def test_upsert_id_replaces_the_rows_of_each_trial(braintrust_local):
    for task in (str.lower, str.upper):
        run([{"input": "a", "upsert_id": "u"}], task, experiment_name="e", update=True, trial_count=2)
    rows = roots(braintrust_local)
    assert [row["output"] for row in rows] == ["A", "A"]
    assert "u" in [row["id"] for row in rows]


def test_no_send_logs_sends_nothing_even_with_a_logger(braintrust_local):
    braintrust.init_logger("production")
    assert run(task=braintrust.traced(str.upper), no_send_logs=True).summary.scores["exact"].score == 0.5
    assert braintrust_local.rows() == []


def test_cases_are_roots_of_the_experiment_inside_a_callers_span(braintrust_local):
    with braintrust.init_logger("production").start_span("request"):
        summary = run().summary
    assert len(roots(braintrust_local, experiment=summary.experiment_id)) == 2


def test_parent_gets_the_spans(braintrust_local):
    with braintrust.init_logger("logs").start_span("batch") as batch:
        pass
    summary = run(parent=batch.export()).summary
    assert (summary.experiment_id, summary.scores["exact"].score) == (None, 0.5)
    assert by_name(braintrust_local.rows(project="logs"))["eval"]["span_parents"] == [batch.span_id]
    assert braintrust_local.objects("experiment") == []


def test_refused_uploads_to_a_parent_raise(braintrust_local):
    parent = braintrust.init_logger("logs").export()
    braintrust_local.fault("logs3", Status(403), times=None)
    with pytest.raises(BraintrustDeliveryError, match="403"):
        run(parent=parent)


def test_stopping_keeps_finished_cases_and_marks_the_rest(braintrust_local):
    async def task(input, hooks):
        if input == "b":
            hooks.cancel_event.set()
            await asyncio.sleep(60)
        return input.upper()

    with pytest.raises(asyncio.CancelledError):
        Eval("p", [*DATA, {"input": "c"}], task, [exact], max_concurrency=1)
    finished, stopped = roots(braintrust_local)
    assert (finished["output"], stopped["metadata"]) == ("A", {"cancelled": True})
    assert "end" in stopped["metrics"]


@pytest.mark.parametrize(("enable_cache", "queries"), [(True, 0), (False, 10)])
def test_scorers_read_their_own_trace(braintrust_local, enable_cache, queries):
    seen = {}

    def task(input):
        with braintrust.start_span("search", type="tool", input=input, metadata={"index": {"name": "docs", "v": 1}}):
            pass

    async def tools(input, trace):
        async def names(*arguments, **options):
            return [span.span_attributes["name"] for span in await trace.get_spans(*arguments, **options)]

        seen[input] = [
            [span.input for span in await trace.get_spans(["tool"])],
            await names(),
            await names(filters={"metadata": {"index": {"name": "docs"}}, "has_error": False}),
            await names(filters={"name": ["eval", "task"], "duration": {"max": 100}}),
            await names(filters={"has_error": True}),
        ]
        with pytest.raises(ValueError, match="Unknown span filters"):
            await names(filters={"type": ["tool"]})

    async def everything(trace):
        return "everything" in [span.span_attributes["name"] for span in await trace.get_spans(include_scorers=True)]

    assert run(task=task, scores=[tools], enable_cache=enable_cache).summary.cases.problems() == []
    assert seen == {input: [[input], ["eval", "task", "search"], ["search"], ["task"], []] for input in "ab"}
    first_pages = [
        request for request in braintrust_local.requests("btql") if not request.json()["query"].get("cursor")
    ]
    assert len(first_pages) == queries
    assert run(scores=[everything]).summary.scores["everything"].score == 1


def test_spans_from_memory_are_those_that_the_service_has(braintrust_local):
    braintrust.set_masking_function(lambda value: "***" if value == "secret" else value)
    seen = {}

    def task(input):
        messages = ["first"]
        with braintrust.start_span("model", input=messages, metadata={"a": {"x": 1}}, tags=["t"]) as span:
            messages.append("added after it was logged")
            span.log(output="secret", metadata={"a": {"y": (2,)}}, tags=["u"], metrics={"tokens": 3})
        span.log_feedback(scores={"liked": 1}, comment="fine")
        return input

    async def reader(**arguments):
        trace = arguments["trace"]
        seen["memory"] = await trace.get_spans()
        seen["queries"] = len(braintrust_local.requests("btql"))
        seen["service"] = (await trace.get_spans(include_scorers=True))[:-1]

    assert run(DATA[:1], task, [reader]).summary.cases.problems() == []
    model = seen["memory"][2]
    assert (model.input, model.output, model.scores, seen["queries"]) == (["first"], "***", {"liked": 1}, 0)
    for kept, stored in zip(seen["memory"], seen["service"], strict=True):
        # The service adds who logged it.
        assert kept.span_attributes.items() <= stored.span_attributes.items()
        assert kept == replace(stored, span_attributes=kept.span_attributes)


@pytest.mark.parametrize("share", [lambda span: span.export(), lambda span: span.inject({})["traceparent"]])
def test_a_trace_that_another_process_can_add_to_is_read_from_the_service(braintrust_local, share):
    def task(input, hooks):
        if input == "a":
            share(hooks.span)
            row = {"id": "far", "span_id": "far", "span_parents": [hooks.span.span_id], "input": "remote"}
            experiment = braintrust_local.objects("experiment")[0]["id"]
            with BraintrustClient() as client:
                client.auth.login()
                client.openapi.experiments.post_experiment_id_insert(
                    experiment, body={"events": [{**row, "root_span_id": hooks.span.root_span_id}]}
                )

    async def sees_remote(trace):
        return "remote" in [span.input for span in await trace.get_spans()]

    results = Eval("p", DATA, task, [sees_remote]).results
    assert [result.scores for result in results] == [{"sees_remote": 1}, {"sees_remote": 0}]


def test_stopping_ends_the_spans_of_stuck_threads(braintrust_local):
    stop, release, both_stuck = threading.Event(), threading.Event(), threading.Barrier(2, lambda: stop.set(), 20)

    def stick(is_its_turn):
        if is_its_turn:
            both_stuck.wait()
            release.wait(30)

    with pytest.raises(asyncio.CancelledError):
        run(task=lambda input: stick(input == "a"), scores=[lambda: stick(True)], cancel_event=stop)
    rows = braintrust_local.rows()
    release.set()
    cancelled = [row["span_attributes"]["name"] for row in rows if (row["metadata"] or {}).get("cancelled")]
    assert sorted(cancelled) == ["eval", "eval", "scorer_0", "task"]
    assert all("end" in row["metrics"] for row in rows)


def test_thread_comes_from_the_preprocessor(braintrust_local):
    braintrust_local.register_function(None, "project_default", lambda input: [input["trace_ref"]])

    async def same(trace):
        return await trace.get_thread() == [trace.get_configuration()]

    assert run(scores=[same]).summary.scores["same"].score == 1


def test_a_hosted_function_finds_the_spans_of_the_trace_that_it_is_sent(braintrust_local):
    def outputs(reference):
        rows = braintrust_local.rows(flush=False)
        return [row["output"] for row in rows if row["root_span_id"] == reference["trace_ref"]["root_span_id"]]

    braintrust_local.register_function("p", "hosted", lambda input: outputs(input["trace"]).count(input["output"]) / 2)
    braintrust_local.register_function(None, "project_default", lambda input: outputs(input))

    async def thread(output, trace):
        return (await trace.get_thread()).count(output) / 2

    for scorer in (braintrust.init_function("p", "hosted"), thread):
        assert [score.score for score in run(scores=[scorer]).summary.scores.values()] == [1]


def test_hosted_functions_as_task_and_scorer(braintrust_local):
    braintrust_local.register_function("p", "shout", lambda input: input.upper())
    braintrust_local.register_function(
        "p", "check", lambda input: {"name": "check", "score": int(input["output"] == input["expected"])}
    )
    summary = Eval("p", DATA, braintrust.init_function("p", "shout"), [braintrust.init_function("p", "check")]).summary
    assert (summary.scores["check"].score, summary.cases.problems()) == (0.5, [])


@pytest.mark.parametrize("is_async", [False, True])
def test_quick_cases_log_the_same_spans_as_slow_ones(braintrust_local, monkeypatch, is_async):
    def task(input, hooks):
        output, hooks.tags, hooks.metadata["seen"] = [input.pop()], ["t"], True
        if output == [1]:
            braintrust.update_span(hooks.span.export(), metadata={"late": 1})
        if output == [2]:
            braintrust.start_span("inner").end()
        return output if output != [3] else 1 / 0

    async def async_task(input, hooks):
        return task(input, hooks)

    def spoil(output):
        if output == [4]:
            with braintrust.start_span("judge"):
                raise ValueError
        return output.pop() > 0

    def logged(name, slow_seconds):
        monkeypatch.setattr("braintrust.evals.trial._SLOW_SECONDS", slow_seconds)
        data = [{"input": [n], "expected": n} for n in (9, 0, 1, 2, 3, 4, 5)]
        summary = Eval("p", data, async_task if is_async else task, [spoil], experiment_name=name, max_concurrency=1)
        rows = [row for row in braintrust_local.rows() if row["experiment_id"] == summary.summary.experiment_id]
        names = {row["span_id"]: row["span_attributes"]["name"] for row in rows}
        return sorted(
            repr([row[field] for field in ("input", "output", "expected", "scores", "tags")])
            + repr([row["span_attributes"].get(field) for field in ("name", "type", "purpose")])
            + repr([names.get((row["span_parents"] or [None])[0]), sorted(row["metadata"] or ()), bool(row["error"])])
            + repr(sorted(row["metrics"]))
            for row in rows
        )

    assert logged("quick", 1000) == logged("slow", -1)
