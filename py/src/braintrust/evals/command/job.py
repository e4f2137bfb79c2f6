"""One eval within a command: running it, gating it, and the reasons why it fails."""

import asyncio
import traceback
from contextlib import closing
from dataclasses import replace
from functools import partial

from braintrust.evals.definition import Evaluator, ReporterDef
from braintrust.evals.reporters import crashes
from braintrust.evals.reports.report import Report, crashed_cases, score_lines
from braintrust.evals.results import EvalResult, EvalResultWithSummary, describe, score_means
from braintrust.evals.run import Run
from braintrust.evals.scorers import mean_by_name
from braintrust.evals.stored import stored_trials
from braintrust.experiments import Experiment
from braintrust.experiments.summaries import SummaryFailed

from .comparison import Comparison
from .discovery import matches
from .history import History
from .options import Options
from .thresholds import below_threshold, lowest_means
from .tracking import Tracking


class Job:
    def __init__(self, evaluator: Evaluator, history: History, reporter: ReporterDef | None, options: Options) -> None:
        self.evaluator = evaluator
        self.reporter = reporter
        #: None unless the eval ran to its end, reruns included.
        self.result: EvalResultWithSummary | None = None
        #: The scores that the eval has or should have, with their means.
        self.means: dict[str, float | None] = {}
        self.report = Report(evaluator.eval_name, [])
        self.history = history
        self._options = options
        self.has_experiment = not (evaluator.no_send_logs or evaluator.parent)
        self._tracking = Tracking(evaluator, history, options) if self.has_experiment else None
        self._run: Run | None = None
        self._comparison: Comparison | None = None
        self._error: BaseException | None = None

    @property
    def finished_cases(self) -> list[EvalResult]:
        return self._run.results if self._run else []

    async def execute(self) -> None:
        options = self._options
        self._run = run = Run(
            self.evaluator,
            workers=options.num_workers,
            show_progress=not options.no_progress_bars,
            # The pages of `--local` are gone before anyone could open them.
            show_url=not options.local,
            keep=partial(matches, options.filter) if options.filter else None,
            retries=options.retries,
            tracker=self._tracking,
        )
        try:
            with closing(run):
                result = await run.execute()
                if options.local:
                    result.summary = replace(result.summary, project_url=None, experiment_url=None)
                await self._judge(run, result)
                self.result = result
        except (Exception, asyncio.CancelledError) as error:
            self._error = error

    async def _judge(self, run: Run, result: EvalResultWithSummary) -> None:
        options, report, summary = self._options, self.report, result.summary
        new = [slot for slot in run.slots if slot.logged_scores is None]
        if run.target.experiment is not None and new and summary.scores.keys() - {n for s in new for n in s.scores}:
            await run.requests.call(_read_logged_scores, run, run.target.experiment)
        report.summary, report.scores = summary, score_lines(run.slots, summary)
        report.cases = crashed_cases(run.slots, self.evaluator.mask)
        self._judge_crashes(run)
        if isinstance(summary.comparison, SummaryFailed):
            report.failures.append(summary.comparison.reason)
        # A scorer that always returns [] leaves no trace in the results, but must not escape its threshold.
        self.means = {**dict.fromkeys(run.silent_scorers), **lowest_means(run.slots, summary)}
        for name, threshold in options.fail_under:
            if name in self.means:
                report.failures += below_threshold(name, threshold, self.means[name], run.slots, options.min_scored)
        if options.fail_on_regression or any(name in self.means for name, _ in options.fail_under):
            report.failures += run.misnamed_parameters
        if self._tracking is not None:
            self._note_resumption(run, self._tracking.kept)
            self._comparison = Comparison(run, self.history, self._tracking, options)
            await self._comparison.judge(report)
        elif options.fail_on_regression:
            report.failures.append("--fail-on-regression: the eval has no summary from the service to compare")

    def _judge_crashes(self, run: Run) -> None:
        report, allowed = self.report, self._options.max_crashed
        crashed = sum(slot.has_crashed for slot in run.slots)
        if crashed > allowed or crashed == len(run.slots):
            report.failures += crashes(run.results)
        elif crashed:
            for case in report.cases:
                case.fails_run = False
            report.notes.append(f"--max-crashed {allowed} lets the {crashed} crashed through.")
        if retried := sum(slot.retries > 0 for slot in run.slots):
            report.notes.append(f"{retried} of {len(run.slots)} cases were run again after a crash.")

    def _note_resumption(self, run: Run, kept: int | None) -> None:
        if kept is not None:
            self.report.notes.append(f"Resumed: {kept} cases had finished, and {len(run.slots) - kept} ran now.")
        elif self.history.has_moved_on:
            self.report.notes.append("The unfinished run is of another commit or other edits, so this is a new one.")
        elif self._options.resume:
            self.report.notes.append("There was no unfinished run to resume, so this is a new one.")

    def explain_unfinished(self, stopped_by: str | None) -> None:
        """`stopped_by` says what ended the command early, if anything did."""
        error, finished = self._error, self.finished_cases
        if stopped_by and (error is None or isinstance(error, asyncio.CancelledError)):
            reason = stopped_by
        else:
            reason = describe(error) if error else "the eval did not finish"
            if self._options.verbose and error:
                traceback.print_exception(error)
        if finished:
            means = [f"{name}={mean:.4g}" for name, mean in score_means(finished).items() if mean is not None]
            reason = f"{reason} ({', '.join([f'{len(finished)} cases finished', *means])})"
        cases = crashed_cases(self._run.slots, self.evaluator.mask) if self._run else []
        self.report = Report(self.report.name, [reason, *crashes(finished)], cases=cases)

    def record(self) -> None:
        """Leave the outcome for later runs. An eval that did not finish is marked as such from its start."""
        if self.result is not None and self._comparison is not None:
            self._comparison.record(self.report)


def _read_logged_scores(run: Run, experiment: Experiment) -> None:
    scores = {trial.root["id"]: trial.scores for trial in stored_trials(experiment.fetch()) if trial.root}
    for slot in run.slots:
        slot.logged_scores = mean_by_name(scores.get(slot.row_id, ()))
