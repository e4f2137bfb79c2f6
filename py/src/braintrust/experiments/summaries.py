"""Summaries of experiments: what they hold, how they serialize and how they print."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from braintrust._rows.serializable import Serializable
from braintrust.datasets.summary import BANNER

if TYPE_CHECKING:
    from typing_extensions import Self

    from braintrust.api.errors import BraintrustAPIError


@dataclass
class ScoreSummary(Serializable):
    """The mean of one score. `diff` is this experiment minus its baseline, and the counts are of cases."""

    name: str
    _longest_score_name: int = 0
    score: float | None = None
    improvements: int | None = None
    regressions: int | None = None
    diff: float | None = None

    def __str__(self) -> str:
        score = "no value" if self.score is None else f"{self.score * 100:05.2f}%"
        name = f"'{self.name}'".ljust(self._longest_score_name + 2)
        if self.diff is None:
            return f"{score} {name} score"
        diff = f"{self.diff * 100:+06.2f}%" if self.diff else "-"
        return f"{score} ({diff}) {name} score\t{_counts(self)}"


@dataclass
class MetricSummary(Serializable):
    """The mean of one metric. `diff` is this experiment minus its baseline, in `unit`."""

    name: str
    _longest_metric_name: int = 0
    metric: float | None = None
    unit: str = ""
    improvements: int | None = None
    regressions: int | None = None
    diff: float | None = None

    def __str__(self) -> str:
        metric = "no value" if self.metric is None else self._amount(self.metric)
        if self.diff is None:
            return f"{metric} {self.name}"
        diff = self._amount(self.diff, sign="+") if self.diff else "-"
        name = f"'{self.name}'".ljust(self._longest_metric_name + 2)
        return f"{metric} ({diff}) {name}\t{_counts(self)}"

    def _amount(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}{'d' if isinstance(value, int) else '.2f'}}{self.unit or ''}"


def metrics_to_print(metrics: Mapping[str, MetricSummary]) -> list[MetricSummary]:
    """Without those that would print as zero and unchanged. The service lists a dozen even when nothing logged them."""
    return [each for each in metrics.values() if round(each.metric or 0, 2) or round(each.diff or 0, 2)]


def _counts(entry: ScoreSummary | MetricSummary) -> str:
    return f"({entry.improvements or 0} improvements, {entry.regressions or 0} regressions)"


@dataclass
class SummarySuccess(Serializable):
    scores: dict[str, ScoreSummary]
    metrics: dict[str, MetricSummary]
    status: Literal["success"] = field(default="success", init=False)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Self":
        """Read `as_dict()`, or the service's summary of an experiment."""
        return cls(
            scores=_entries(ScoreSummary, "_longest_score_name", data.get("scores") or {}),
            metrics=_entries(MetricSummary, "_longest_metric_name", data.get("metrics") or {}),
        )

    def __str__(self) -> str:
        shown = metrics_to_print(self.metrics)
        width = max((len(each.name) for each in shown), default=0)
        metrics = [replace(each, _longest_metric_name=width) for each in shown]
        blocks = ("\n".join(map(str, entries)) for entries in (self.scores.values(), metrics))
        return "\n\n".join(filter(None, blocks))


def _entries(kind: type[Serializable], width_key: str, entries: Mapping[str, Any]) -> dict[str, Any]:
    width = max(map(len, entries), default=0)
    return {
        name: entry if isinstance(entry, kind) else kind.from_dict({"name": name, width_key: width, **entry})
        for name, entry in entries.items()
    }


@dataclass
class SummarySkipped(Serializable):
    """No scores were asked for."""

    reason: str
    status: Literal["skipped"] = field(default="skipped", init=False)

    def __str__(self) -> str:
        return f"Summary skipped: {self.reason}"


@dataclass
class SummaryFailed(Serializable):
    """The scores could not be read.

    `error` has the error's `type` and `message` and its attributes, such as `status_code`, `response_body`,
    `response_headers` and `attempts`.
    """

    reason: str
    error: dict[str, Any]
    status: Literal["failed"] = field(default="failed", init=False)

    @classmethod
    def from_error(cls, error: "BraintrustAPIError") -> "Self":
        return cls(reason=f"summary unavailable: {error}", error=error.as_dict())

    def __str__(self) -> str:
        return self.reason


Comparison = SummarySuccess | SummarySkipped | SummaryFailed
_COMPARISONS: dict[str, type[Comparison]] = {
    "success": SummarySuccess,
    "skipped": SummarySkipped,
    "failed": SummaryFailed,
}


@dataclass
class CaseCounts(Serializable):
    """How the cases of an eval ended. Each trial counts as a case."""

    total: int
    #: Cases whose task raised, so that no scorer saw them.
    crashed: int = 0
    #: For each scorer or classifier that raised, the number of cases on which it did.
    scorer_errors: dict[str, int] = field(default_factory=dict)

    def problems(self) -> list[str]:
        """One sentence for each kind of crash. Empty when there was none."""
        crashes = [f"{self.crashed} of {self.total} cases crashed"] if self.crashed else []
        return crashes + [
            f"scorer '{name}' crashed on {count} of {self.total} cases" for name, count in self.scorer_errors.items()
        ]


@dataclass
class ExperimentSummary(Serializable):
    """`comparison` says whether scores were read. `scores` and `metrics` are empty unless they were."""

    project_name: str
    project_id: str | None
    experiment_id: str | None
    experiment_name: str
    project_url: str | None
    experiment_url: str | None
    comparison_experiment_name: str | None
    comparison: Comparison
    #: Set on the summary of an eval.
    cases: CaseCounts | None = None

    @property
    def scores(self) -> dict[str, ScoreSummary]:
        return self.comparison.scores if isinstance(self.comparison, SummarySuccess) else {}

    @property
    def metrics(self) -> dict[str, MetricSummary]:
        return self.comparison.metrics if isinstance(self.comparison, SummarySuccess) else {}

    def as_dict(self) -> dict[str, Any]:
        data = super().as_dict()
        cases = data.pop("cases")
        data["scores"] = {name: entry.as_dict() for name, entry in self.scores.items()}
        data["metrics"] = {name: entry.as_dict() for name, entry in self.metrics.items()}
        return data if cases is None else {**data, "cases": cases}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Self":
        """Rebuild a summary from `as_dict()`, or from the older shape that has `scores` and no `comparison`."""
        optional = ("project_id", "experiment_id", "project_url", "experiment_url", "comparison_experiment_name")
        cases = data.get("cases")
        if isinstance(cases, Mapping):
            cases = CaseCounts.from_dict(cases)
        return super().from_dict({**dict.fromkeys(optional), **data, "comparison": _comparison(data), "cases": cases})

    def __str__(self) -> str:
        head = [BANNER]
        if self.comparison_experiment_name:
            head.append(f"{self.experiment_name} compared to {self.comparison_experiment_name}:")
        problems = self.cases.problems() if self.cases else []
        blocks = [
            str(self.comparison),
            "\n".join(f"INCOMPLETE: {problem}" for problem in problems),
            f"See results for {self.experiment_name} at {self.experiment_url}" if self.experiment_url else "",
        ]
        return "\n".join([*head, "\n\n".join(filter(None, blocks))])


def _comparison(summary: Mapping[str, Any]) -> Comparison:
    comparison = summary.get("comparison")
    if isinstance(comparison, Comparison):
        return comparison
    if comparison is None:
        if "scores" not in summary:
            raise ValueError("This is not an experiment summary: it has neither `comparison` nor `scores`.")
        return SummarySuccess.from_dict(summary)
    status = comparison.get("status")
    if status not in _COMPARISONS:
        raise ValueError(f"The summary's comparison has the status {status!r}; expected one of {list(_COMPARISONS)}.")
    return _COMPARISONS[status].from_dict(comparison)
