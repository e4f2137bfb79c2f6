"""`--fail-under` and `--fail-on-regression`. Whatever cannot be checked fails."""

from collections.abc import Iterator, Mapping

from braintrust.evals.results import EvalResultWithSummary, score_means
from braintrust.experiments.summaries import ScoreSummary

# The mean of ten scores of 0.8 need not be exactly 0.8.
_ROUNDING = 1e-9


def lowest_means(result: EvalResultWithSummary) -> dict[str, float | None]:
    """Each score's mean over this run's cases or in the service's summary, whichever is lower.

    Only the service sees scores that a task logs on a span. But its summary may lag behind the last rows, and with
    `update=True` it includes the rows of earlier runs.
    """
    means = score_means(result.results)
    for name, entry in result.summary.scores.items():
        own = means.get(name, entry.score)
        means[name] = own if own is None or entry.score is None else min(own, entry.score)
    return means


def below_threshold(name: str, mean: float | None, threshold: float) -> Iterator[str]:
    if mean is None:
        yield f"--fail-under {name}={threshold:g}: no case has a value for score '{name}'"
    elif not mean >= threshold - _ROUNDING:
        yield f"--fail-under {name}={threshold:g}: score '{name}' is {mean:.9g}"


def regressions(result: EvalResultWithSummary, baseline: Mapping[str, ScoreSummary] | None) -> Iterator[str]:
    summary = result.summary
    if summary.experiment_id is None or summary.comparison.status != "success":
        yield "the eval has no summary from the service to compare"
        return
    if baseline is None:
        yield (
            "there is no baseline, because no earlier run of this eval has passed. "
            "Run it once without this flag, or give it a base_experiment_name"
        )
        return
    before = {name: entry.score for name, entry in baseline.items() if entry.score is not None}
    baseline_name = f"baseline '{summary.comparison_experiment_name}'"
    if not before:
        yield f"{baseline_name} has no scores"
    means = lowest_means(result)
    for name, old in before.items():
        entry, new = summary.scores.get(name), means.get(name)
        if entry is None or new is None:
            yield f"score '{name}' is {old:.9g} in {baseline_name} and now has no value"
        elif not new >= old - _ROUNDING:
            yield f"score '{name}' fell to {new:.9g} from {old:.9g} in {baseline_name}"
        elif (entry.regressions or 0) > (entry.improvements or 0):
            # The mean alone would miss it when easy cases were added or hard ones removed.
            yield (
                f"score '{name}' got worse on {entry.regressions} cases and better on {entry.improvements or 0}, "
                f"compared with {baseline_name}"
            )
