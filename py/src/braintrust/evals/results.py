"""What an eval returns."""

import traceback
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from braintrust._rows.serializable import Serializable
from braintrust.experiments.summaries import CaseCounts, ExperimentSummary, SummarySuccess

from .cases import EvalCase, Expected, Input, Output
from .scorers import mean_by_name

if TYPE_CHECKING:
    from .gate.baseline import Identity


@dataclass
class EvalResult(Serializable, Generic[Input, Output, Expected]):
    """One trial of one case. If its task raised, `error` is the exception and `exc_info` the traceback as text."""

    input: Input
    output: Output
    scores: dict[str, float | None]
    classifications: dict[str, list[dict[str, Any]]] | None = None
    expected: Expected | None = None
    metadata: dict[str, Any] | None = None
    tags: list[str] | None = None
    error: BaseException | None = None
    exc_info: str | None = None
    origin: Mapping[str, Any] | None = None
    #: What each scorer or classifier that crashed raised. `metadata` has the tracebacks too, but may inherit
    #: them from the data, as when an earlier experiment is replayed.
    scorer_errors: dict[str, BaseException] = field(default_factory=dict, repr=False)

    def as_dict(self) -> dict[str, Any]:
        data = super().as_dict()
        del data["scorer_errors"]
        return data


@dataclass
class EvalResultWithSummary(Serializable, Generic[Input, Output, Expected]):
    """`results` are in the order of the data, then of the trials."""

    summary: ExperimentSummary
    results: list[EvalResult[Input, Output, Expected]]

    def __repr__(self) -> str:
        return f"EvalResultWithSummary(summary={self.summary!r}, results=[{len(self.results)} results])"


@dataclass(slots=True)
class Slot:
    """The place of one trial in a run."""

    case: EvalCase
    #: The case's place in the data, from 1.
    number: int
    trial: int
    origin: Mapping[str, Any] | None
    #: Set if the run is to be compared with others.
    identity: "Identity | None" = None
    row_id: str | None = None
    #: None until the trial has finished.
    result: EvalResult | None = None
    retries: int = 0
    #: Scores that the task logged on its spans. None until its rows have been read back.
    logged_scores: Mapping[str, float | None] | None = None

    @property
    def scores(self) -> Mapping[str, float | None]:
        own = self.result.scores if self.result else {}
        return {**self.logged_scores, **own} if self.logged_scores else own

    @property
    def has_crashed(self) -> bool:
        return self.result is not None and (self.result.error is not None or bool(self.result.scorer_errors))


def score_means(results: Sequence[EvalResult]) -> dict[str, float | None]:
    return mean_by_name(pair for result in results for pair in result.scores.items())


def local_comparison(results: Sequence[EvalResult]) -> SummarySuccess:
    means = {name: mean for name, mean in score_means(results).items() if mean is not None}
    scores = {name: {"score": mean, "improvements": 0, "regressions": 0} for name, mean in means.items()}
    return SummarySuccess.from_dict({"scores": scores})


def count_cases(results: Sequence[EvalResult]) -> CaseCounts:
    return CaseCounts(
        total=len(results),
        crashed=sum(result.error is not None for result in results),
        scorer_errors=dict(Counter(name for result in results for name in result.scorer_errors)),
    )


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()
