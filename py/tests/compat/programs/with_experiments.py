import re

from observing import outcome, see

import braintrust

dataset = braintrust.init_dataset("shop", "questions")
dataset.insert(input="a", id="case")
dataset.flush()


def printed(summary):
    """Scores come in the server's order, which follows the order of the keys in a request."""
    # Padding follows the longest name that is printed.
    lines = [re.sub(" +\t", "\t", line) for line in str(summary).splitlines()]
    zeros = [line for line in lines if re.match(r"0(tok)? ", line)]
    lines = [line for line in lines if line not in zeros]
    return {re.sub(r"\(.*?\)|http.*", "", line).strip(): line for line in lines} | {
        "blank": [not line for line in lines],
        "has zeros": bool(zeros),
    }


def run(name, scores, seconds, **options):
    experiment = braintrust.init("shop", name, **options)
    for input, score in zip("abc", scores, strict=True):
        experiment.log(
            input=input,
            output=input.upper(),
            expected=None if input == "c" else "A",
            scores={"right": score, "polite": True, "unscored": None},
            metadata={"run": name},
            metrics={"start": 100, "end": 100 + seconds, "prompt_tokens": 7},
            tags=["t"],
            id=f"{name}-{input}",
        )
    return experiment


repo = braintrust.RepoInfo(commit="abc", branch="main", dirty=False)
first = run(
    "first", [1, 0.5, 0], 1.5, description="One", metadata={"m": 1}, tags=["x"], dataset=dataset, repo_info=repo
)
see("first summary", first.summarize().as_dict())
see("first printed", printed(first.summarize()))
see("first baseline", first.fetch_base_experiment())

second = run("second", [0, 1, 1], 2.25, base_experiment="first", is_public=True)
second.flush()
second.log_feedback("second-a", scores={"human": 0.25}, expected="Z", comment="Hm", metadata={"by": "u"}, source="app")
second.update_span("second-b", metadata={"late": True})
summary = second.summarize()
see("second summary", summary.as_dict())
see("second printed", printed(summary))
see("by key", [summary["experiment_name"], summary.scores["right"]["diff"]])
see("round trip", braintrust.ExperimentSummary.from_dict_deep(summary.as_dict()).as_dict() == summary.as_dict())
see("chosen baseline", first.summarize(comparison_experiment_id=second.id).as_dict())
see("without scores", second.summarize(summarize_scores=False).as_dict())
baseline = second.fetch_base_experiment()
see("second baseline", [baseline.id, baseline.name])
see("is current", braintrust.current_experiment() is second)
see("object", [second.id, second.name, second.public, second.project.name, second.data["base_exp_id"]])

again = braintrust.init("shop", "first", set_current=False)
see("taken name", [again.id != first.id, again.name != "first", again.name.startswith("first")])
see("updated", braintrust.init("shop", "first", update=True).id)

opened = braintrust.init("shop", "first", open=True)
see("opened", [opened.id, sorted(row["id"] for row in opened), opened.version == first.version])
see("keys of a row", sorted(next(iter(opened))))
see("as dataset", sorted([case["input"], case["expected"]] for case in opened.as_dataset()))

spans = braintrust.init(project_id=first.project.id, experiment="spans", base_experiment_id=first.id)
with spans.start_span(input="unnamed root") as root, root.start_span("step", input=1) as step:
    step.log(scores={"deep": 1})
with braintrust.start_span("through the current experiment"):
    pass
outcome("log after a span", lambda: spans.log(input=1, output=1, scores={}) and None)
spans.log(input="allowed", output=1, scores={}, allow_concurrent_with_spans=True)
see("span scores", {name: score.score for name, score in spans.summarize().scores.items()})

checks = braintrust.init("shop", "checks")
for name, event in {
    "no input": {"input": None},
    "no output": {"output": None},
    "no scores": {"scores": None},
    "score above 1": {"scores": {"s": 1.5}},
    "score of text": {"scores": {"s": "1"}},
    "score of NaN": {"scores": {"s": float("nan")}},
    "metric of text": {"metrics": {"m": "1"}},
    "tags of text": {"tags": "a"},
    "metadata of text": {"metadata": "a"},
}.items():
    outcome(
        name, lambda name=name, event=event: checks.log(**{"input": name, "output": 1, "scores": {}, **event}) and None
    )
outcome("empty feedback", lambda: checks.log_feedback("x"))
outcome("no project", lambda: braintrust.init())
outcome("open and update", lambda: braintrust.init("shop", "first", open=True, update=True))
outcome("open a missing one", lambda: braintrust.init("shop", "missing", open=True).id)
outcome("missing baseline", lambda: braintrust.init("shop", "orphan", base_experiment="missing").name)
braintrust.flush()
