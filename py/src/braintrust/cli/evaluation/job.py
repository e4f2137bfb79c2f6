"""One eval within a command: running it, and the reasons why it fails."""

import asyncio
import traceback
from argparse import Namespace
from dataclasses import replace
from functools import partial

from braintrust.evals.definition import Evaluator
from braintrust.evals.reporters import ReporterDef, crashes, describe
from braintrust.evals.results import EvalResult, EvalResultWithSummary, score_means
from braintrust.evals.run import Run
from braintrust.experiments.summaries import SummaryFailed

from . import gates
from .discovery import matches
from .history import History


class Job:
    def __init__(self, evaluator: Evaluator, history: History, reporter: ReporterDef | None, args: Namespace) -> None:
        self.evaluator = evaluator
        self.history = history
        self.reporter = reporter
        self.run: Run | None = None
        #: None unless the eval ran to its end.
        self.result: EvalResultWithSummary | None = None
        #: The scores that the eval has or should have, with their means.
        self.means: dict[str, float | None] = {}
        self.failures: list[str] = []
        self._args = args
        self._error: BaseException | None = None

    @property
    def finished_cases(self) -> list[EvalResult]:
        return self.run.results if self.run else []

    async def execute(self) -> None:
        args = self._args
        self.run = Run(
            self.evaluator,
            workers=args.num_workers,
            show_progress=not args.no_progress_bars,
            # The pages of `--local` are gone before anyone could open them.
            show_url=not args.local,
            keep=partial(matches, args.filter) if args.filter else None,
            choose_baseline=self.history.choose_baseline if args.fail_on_regression else None,
        )
        try:
            self.result = await self.run.execute()
        except (Exception, asyncio.CancelledError) as error:
            self._error = error
            return
        if args.local:
            self.result.summary = replace(self.result.summary, project_url=None, experiment_url=None)

    def judge(self, stopped_by: str | None) -> None:
        """Find the failures. `stopped_by` says what ended the command early, if anything did."""
        args, result = self._args, self.result
        if result is None or self.run is None:
            self.failures += [self._why_unfinished(stopped_by), *crashes(self.finished_cases)]
            return
        self.failures += crashes(result.results)
        if isinstance(result.summary.comparison, SummaryFailed):
            self.failures.append(result.summary.comparison.reason)
        # A scorer that always returns [] leaves no trace in the results, but must not escape its threshold.
        self.means = {**dict.fromkeys(self.run.silent_scorers), **gates.lowest_means(result)}
        for name, threshold in args.fail_under:
            if name in self.means:
                self.failures += gates.below_threshold(name, self.means[name], threshold)
        if args.fail_on_regression or any(name in self.means for name, _ in args.fail_under):
            self.failures += self.run.misnamed_parameters
        if args.fail_on_regression:
            found = gates.regressions(result, self.history.baseline_scores)
            self.failures += [f"--fail-on-regression: {reason}" for reason in found]

    def _why_unfinished(self, stopped_by: str | None) -> str:
        error = self._error
        if stopped_by and (error is None or isinstance(error, asyncio.CancelledError)):
            reason = stopped_by
        else:
            reason = describe(error) if error else "the eval did not finish"
            if self._args.verbose and error:
                traceback.print_exception(error)
        finished = self.finished_cases
        means = [f"{name}={mean:.4g}" for name, mean in score_means(finished).items() if mean is not None]
        return f"{reason} ({', '.join([f'{len(finished)} cases finished', *means])})" if finished else reason
