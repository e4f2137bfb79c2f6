"""`--fail-under`. Whatever cannot be checked fails."""

from collections.abc import Iterator, Sequence

from braintrust.evals.gate.significance import ROUNDING
from braintrust.evals.results import Slot
from braintrust.evals.scorers import mean_by_name
from braintrust.experiments.summaries import ExperimentSummary


def lowest_means(slots: Sequence[Slot], summary: ExperimentSummary) -> dict[str, float | None]:
    """Each score's mean over this run's cases or in the service's summary, whichever is lower.

    The summary may lag behind the last rows, and with `update=True` it includes the rows of earlier runs.
    """
    means = mean_by_name(pair for slot in slots for pair in slot.scores.items())
    for name, entry in summary.scores.items():
        own = means.get(name)
        means[name] = own if own is None or entry.score is None else min(own, entry.score)
    return means


def below_threshold(
    name: str, threshold: float, mean: float | None, slots: Sequence[Slot], min_scored: float
) -> Iterator[str]:
    flag = f"--fail-under {name}={threshold:g}"
    if mean is None:
        yield f"{flag}: no case has a value for score '{name}'"
        return
    if not mean >= threshold - ROUNDING:
        yield f"{flag}: score '{name}' is {mean:.9g}"
    scored = sum(slot.scores.get(name) is not None for slot in slots)
    if scored < min_scored * len(slots) - ROUNDING:
        yield f"{flag}: only {scored} of {len(slots)} cases have score '{name}', and --min-scored is {min_scored:g}"
