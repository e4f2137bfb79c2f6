"""The content that all forms of a report share."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from braintrust._rows.masking import Mask
from braintrust.evals.gate.significance import Interval, interval_of_mean, mean_of
from braintrust.evals.results import Slot, describe
from braintrust.experiments.summaries import ExperimentSummary, MetricSummary, metrics_to_print


@dataclass
class ScoreLine:
    """Intervals are at 95%, and take the trials of a case as one observation."""

    name: str
    #: The cases that have the score. None if only the service has seen them.
    count: int | None
    mean: float | None
    interval: Interval | None = None
    change: float | None = None
    change_interval: Interval | None = None
    better: int | None = None
    worse: int | None = None

    def cells(self) -> dict[str, str]:
        """By heading. Those without a value are empty."""
        has_change = self.change is not None
        return {
            "Cases": "" if self.count is None else str(self.count),
            "95% CI": "[{:.1%}, {:.1%}]".format(*self.interval) if self.interval else "",
            "Change": f"{self.change:+.2%}" if has_change else "",
            "95% CI of change": "[{:+.1%}, {:+.1%}]".format(*self.change_interval) if self.change_interval else "",
            "Better": str(self.better or 0) if has_change else "",
            "Worse": str(self.worse or 0) if has_change else "",
        }

    @property
    def mean_text(self) -> str:
        return "no value" if self.mean is None else f"{self.mean:.2%}"


@dataclass
class CaseLine:
    """A case that crashed or got worse. `broken` is worse, and shown by reruns not to be flaky."""

    status: Literal["crashed", "broken", "worse"]
    #: Its place in the data, from 1.
    number: int
    id: str | None
    input: str
    output: str | None
    baseline_output: str | None = None
    #: For each score that got worse, `before` and `now`.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    error: str | None = None
    reruns: int = 0
    #: Whether a rerun got its old score back.
    recovered: bool = False
    #: Whether it is part of why the run failed.
    fails_run: bool = False

    @classmethod
    def of(cls, status: Literal["crashed", "broken", "worse"], slot: Slot, mask: Mask | None) -> "CaseLine":
        from braintrust.evals.identity import quote

        case, result = slot.case, slot.result
        output = quote("output", result.output, mask) if result and result.error is None else None
        id = None if case.id is None else str(case.id)
        return cls(status, slot.number, id, quote("input", case.input, mask), output)

    @property
    def name(self) -> str:
        return f"case {self.number}" if self.id is None else f"case {self.id}"

    @property
    def what_happened(self) -> str:
        parts = [f"{name} {score['before']:.4g} -> {score['now']:.4g}" for name, score in self.scores.items()]
        if self.reruns:
            parts.append("recovered when run again" if self.recovered else f"still down on rerun {self.reruns}")
        return ", ".join([self.error] if self.error else parts)

    def texts(self) -> dict[str, str]:
        texts = {"input": self.input, "baseline": self.baseline_output, "output": self.output}
        return {label: text for label, text in texts.items() if text is not None}


@dataclass
class Report:
    """On one eval, or on a file or a command that failed without one."""

    name: str
    failures: list[str]
    summary: ExperimentSummary | None = None
    scores: list[ScoreLine] = field(default_factory=list)
    cases: list[CaseLine] = field(default_factory=list)
    #: What else the reader should know, a sentence each.
    notes: list[str] = field(default_factory=list)
    reruns: int = 0

    @property
    def metrics(self) -> list[MetricSummary]:
        return metrics_to_print(self.summary.metrics) if self.summary else []

    @property
    def problems(self) -> list[str]:
        cases = self.summary.cases if self.summary else None
        return [f"INCOMPLETE: {problem}" for problem in cases.problems()] if cases else []

    def headings(self) -> list[str]:
        """Those of the score table's columns that have a value."""
        rows = [line.cells() for line in self.scores]
        return [heading for heading in rows[0] if any(row[heading] for row in rows)] if rows else []

    def as_dict(self) -> dict[str, Any]:
        line = self.summary.as_dict() if self.summary else {}
        if self.summary or self.cases:
            line["report"] = {
                "passed": not self.failures,
                "scores": {score.name: asdict(score) for score in self.scores},
                "cases": list(map(asdict, self.cases)),
                "reruns": self.reruns,
                "notes": self.notes,
            }
        return {**line, "eval_name": self.name, "errors": self.failures} if self.failures else line


def score_lines(slots: Sequence[Slot], summary: ExperimentSummary) -> list[ScoreLine]:
    """Counts and means are of this run's cases. Changes are as the service has them."""
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for slot in slots:
        for name, score in slot.scores.items():
            by_case = values[name]
            if score is not None:
                by_case[slot.number].append(score)
    lines = []
    for name in {**values, **summary.scores}:
        is_own, by_case = name in values, values[name]
        entry, line = summary.scores.get(name), ScoreLine(name, len(by_case), None)
        if by_case:
            line.mean = mean_of([score for scores in by_case.values() for score in scores])
            line.interval = interval_of_mean(list(map(mean_of, by_case.values())))
        elif entry is not None and not is_own:
            line.count, line.mean = None, entry.score
        if entry is not None:
            line.change, line.better, line.worse = entry.diff, entry.improvements, entry.regressions
        lines.append(line)
    return lines


def crashed_cases(slots: Sequence[Slot], mask: Mask | None) -> list[CaseLine]:
    """Each case once, with the error of its first trial that crashed."""
    lines: dict[int, CaseLine] = {}
    for slot in slots:
        if slot.result is not None and slot.has_crashed and slot.number not in lines:
            from braintrust.evals.identity import quote

            error, others = slot.result.error, slot.result.scorer_errors
            errors = [f"scorer '{name}': {describe(each)}" for name, each in others.items()]
            line = lines[slot.number] = CaseLine.of("crashed", slot, mask)
            line.fails_run = True
            line.error = quote("error", describe(error) if error is not None else "; ".join(errors), mask)
    return list(lines.values())


def first_cases(cases: Sequence[CaseLine], limit: int) -> list[CaseLine]:
    """Up to `limit` of each status, so that many crashes cannot hide a broken case."""
    statuses = dict.fromkeys(case.status for case in cases)
    return [case for status in statuses for case in [each for each in cases if each.status == status][:limit]]


def metric_cells(metric: MetricSummary) -> list[str]:
    """Its value and its change."""
    value = "no value" if metric.metric is None else metric._amount(metric.metric)
    return [value, metric._amount(metric.diff, sign="+") if metric.diff and round(metric.diff, 2) else ""]
