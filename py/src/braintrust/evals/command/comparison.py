"""Putting a finished run through the gate, and deciding whether it becomes the baseline."""

import sys
from typing import Any

from braintrust._runtime.garbage import collector_paused
from braintrust.api.errors import BraintrustAPIError
from braintrust.evals.gate.baseline import Baseline
from braintrust.evals.gate.suspects import MAX_RERUNS
from braintrust.evals.gate.verdict import Gate
from braintrust.evals.reports.report import Report
from braintrust.evals.results import describe
from braintrust.evals.run import Run
from braintrust.evals.text import write

from . import stored_baseline
from .history import History
from .observing import clusters_of, observe, worse_cases
from .options import Options
from .tracking import Tracking

_NO_BASELINE = (
    "there is no baseline, because no earlier run of this eval has passed. "
    "Make this run the first with --accept, or name one with --baseline"
)


class Comparison:
    """Every run is compared, so that one which would fail never becomes the baseline. Only a gated one gets reruns."""

    @collector_paused()
    def __init__(self, run: Run, history: History, tracking: Tracking, options: Options) -> None:
        self._run = run
        self._history = history
        self._tracking = tracking
        self._options = options
        self._is_gated = options.fail_on_regression and not options.accept
        clusters = clusters_of(run.slots)
        self._clusters = list(clusters.values())
        self._cases = observe(clusters, run.evaluator.mask)
        self._gate: Gate | None = None
        #: Why the gate fails the run, or would.
        self._reasons: list[str] = []

    async def judge(self, report: Report) -> None:
        options, baseline, error = self._options, self._tracking.baseline, self._tracking.baseline_error
        if error is not None:
            self._reasons = [f"the baseline cannot be read: {describe(error)}"]
        elif baseline is None:
            self._reasons = [_NO_BASELINE] if self._is_gated else []
        else:
            with collector_paused():
                gate = Gate(
                    self._cases,
                    baseline,
                    tolerance=options.tolerance,
                    max_reruns=MAX_RERUNS if options.max_reruns is None else options.max_reruns,
                    is_partial=bool(options.filter),
                )
            is_useless = not gate.scores or (self._history.is_guessed and not any(gate.pasts))
            if is_useless and not self._is_gated and not self._history.is_named:
                return  # As if there were none, so that this run becomes the first.
            self._gate = gate
            if self._tracking.is_rebuilt:
                report.notes.append("The baseline's attachment could not be read, so its rows were used.")
            # A run that has failed already is not worth more calls.
            while self._is_gated and not report.failures and (cases := gate.reruns.next_cases()):
                found = await self._run.rerun([self._clusters[case][0] for case in cases])
                for case, scores in zip(cases, found, strict=True):
                    gate.reruns.add(case, scores)
            name = (self._history.chosen or {}).get("name")
            self._reasons = [f"{reason} (baseline '{name}')" for reason in gate.failures()]
            self._describe(gate, report)
        if self._is_gated:
            report.failures += [f"--fail-on-regression: {reason}" for reason in self._reasons]
        else:
            report.notes += [f"{'Accepted' if options.accept else 'Not gated'}: {reason}." for reason in self._reasons]

    @collector_paused()
    def _describe(self, gate: Gate, report: Report) -> None:
        for line in report.scores:
            line.change = line.better = line.worse = None
            if (score := gate.scores.get(line.name)) and score.pairs:
                line.change, line.change_interval = score.change, score.interval
                line.better = sum(pair.is_better for pair in score.pairs)
                line.worse = sum(pair.is_worse for pair in score.pairs)
        report.cases += worse_cases(gate, self._clusters, self._run.evaluator.mask, self._is_gated)
        report.reruns = gate.reruns.count
        new = sum(past is None for past in gate.pasts)
        if new or gate.gone:
            report.notes.append(f"Not compared: {new} new cases, and {len(gate.gone)} of the baseline's that are gone.")
        if report.reruns:
            report.notes.append(f"Reruns by the gate, which do not count in the scores: {report.reruns}.")

    def record(self, report: Report) -> None:
        experiment = self._run.target.experiment
        assert experiment is not None
        finished = not any(slot.has_crashed for slot in self._run.slots)
        regressed = self._gate is not None and bool(self._reasons) and not self._options.accept
        baseline = self._next_baseline(report)
        outcome: dict[str, Any] = {"passed": baseline is not None, "finished": finished, "regressed": regressed}
        if baseline is not None:
            outcome.update(baseline=self._uploaded(baseline, report), sources=self._sources(experiment.id))
        try:
            self._history.record(experiment, outcome)
        except BraintrustAPIError as error:
            message = f"the outcome could not be saved for later runs to compare with: {error}"
            if self._options.fail_on_regression or self._options.accept:
                report.failures.append(message)
            else:
                write(f"Warning: {report.name}: {message}", sys.stderr)

    def _uploaded(self, baseline: Baseline, report: Report) -> object:
        try:
            return stored_baseline.upload(self._history.account, baseline)
        except BraintrustAPIError as error:
            write(f"Warning: {report.name}: the next run will read this baseline from rows: {error}", sys.stderr)
            return False  # A patch cannot remove the reference of an earlier run in this experiment.

    def _sources(self, experiment_id: str) -> list[stored_baseline.Source]:
        gate, chosen = self._gate, self._history.chosen
        if gate is None or chosen is None or self._options.accept:
            return [{"id": experiment_id, "pooled": False}]
        sources, has_gains = stored_baseline.sources_of(chosen), gate.has_gains
        if has_gains or (self._is_gated and not self._history.is_second_try and not gate.has_tolerated_break):
            return stored_baseline.with_source(sources, {"id": experiment_id, "pooled": not has_gains})
        return sources

    @collector_paused()
    def _next_baseline(self, report: Report) -> Baseline | None:
        gate, accept = self._gate, self._options.accept
        if report.failures:
            report.notes += ["This run was not accepted as the baseline, because it failed."] if accept else []
            return None
        if accept or (gate is None and not self._reasons):
            if self._options.db or not self._options.local:
                report.notes.append("This run is now the baseline.")
            return Baseline.of(self._cases)
        if self._history.is_named:
            return None  # It may be far below the eval's own baseline.
        if gate is None or self._reasons or (not self._is_gated and gate.is_in_doubt):
            report.notes.append("The baseline stays as it is, since this run may be worse. --accept replaces it.")
            return None
        return gate.next_baseline(is_gated=self._is_gated, is_fair_sample=not self._history.is_second_try)
