import asyncio

from observing import outcome, see

import braintrust
from braintrust import Classification, Eval, EvalCase, Score
from braintrust.framework import default_error_score_handler
from braintrust.score import Scorer

DATA = [
    {"input": "a", "expected": "A", "metadata": {"level": 1}, "tags": ["easy"], "ignored": 1},
    EvalCase(input="b", expected="x"),
]


def report(name, result):
    fields = ("input", "output", "expected", "scores", "classifications", "metadata", "tags", "origin")
    cases = [
        {**{field: getattr(case, field) for field in fields}, "error": repr(case.error)} for case in result.results
    ]
    see(name, {"results": cases, "summary": result.summary.as_dict()})


def task(input, hooks):
    hooks.metadata["trial"] = hooks.trial_index
    hooks.metadata["saw"] = hooks.expected
    hooks.tags = [*(hooks.tags or []), "ran"]
    with hooks.span.start_span("lookup", type="tool", input=input):
        return input.upper()


def exact(output, expected):
    return output == expected


async def several(input, **rest):
    return [Score("arguments", len(rest) / 10, {"names": sorted(rest)}), Score("skipped", None)]


def renamed(first, second):
    return {"name": "by position", "score": float([first, second] == ["a", "A"]), "metadata": {"m": 1}}


class Length(Scorer):
    def _run_eval_sync(self, output, expected=None, **rest):
        return Score(self._name(), len(output) / 4)


async def tools(trace):
    return len(await trace.get_spans(["tool"])) / 2


def kind(output):
    return Classification(id=output, name="letter", label=f"Letter {output}", metadata={"m": 1})


scorers = [exact, several, renamed, Length, lambda output: 0.5, tools]
options = {"metadata": {"m": 1}, "tags": ["x"], "description": "Letters"}
report("full", Eval("shop", DATA, task, scorers, [kind], "full", **options))


async def lower(input):
    return input


async def generated():
    for case in DATA:
        yield case


compared = braintrust.EvalAsync(
    "shop", generated, lower, [exact], experiment_name="trials", trial_count=2, base_experiment_name="full"
)
report("trials", asyncio.run(compared))

dataset = braintrust.init_dataset("shop", "letters")
dataset.insert(input="c", expected="C", metadata={"m": 1}, tags=["t"], id="case")
dataset.flush()
report("dataset", Eval("shop", dataset, lambda input: input.upper(), [exact], experiment_name="dataset"))


def fragile(input):
    if input == "b":
        raise KeyError("task")
    return input


def broken(output):
    raise KeyError("scorer")


report("errors", Eval("shop", DATA, fragile, [exact, broken], experiment_name="errors"))
handled = Eval(
    "shop", DATA, fragile, [exact], experiment_name="handled", error_score_handler=default_error_score_handler
)
report("handled", handled)
report("local", Eval("shop", DATA, task, [exact, several], no_send_logs=True))
with braintrust.init_logger("shop", set_current=False).start_span("outer") as outer:
    report("parent", Eval("shop", DATA[:1], lower, [exact], parent=outer.export()))

declared = {"model": {"type": "model", "default": "m"}}
with_parameters = Eval("shop", DATA, lambda _, hooks: hooks.parameters, [], parameters=declared, no_send_logs=True)
see("parameters", with_parameters.results[0].output)
outcome("no scores", lambda: Eval("shop", DATA, lower, no_send_logs=True) and None)
outcome("no cases", lambda: Eval("shop", [], lower, [exact], no_send_logs=True) and None)
outcome("score above 1", lambda: Score("s", 2))
braintrust.flush()
