"""One run of an eval, from reading its data to its summary."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from time import monotonic
from typing import Protocol

from braintrust.datasets.dataset import Dataset
from braintrust.experiments import Experiment
from braintrust.tracing import current
from braintrust.tracing.span import Span

from .calls import is_async, resolved
from .cases import EvalCase, open_data
from .definition import Evaluator
from .plan import Plan
from .progress import Progress
from .results import EvalResult, EvalResultWithSummary, Slot, count_cases
from .scorers import Grader
from .source import Source
from .supervisor import Supervisor
from .target import Target
from .threads import Threads
from .trial import Trial

#: How many cases may be read and unfinished, unless `max_concurrency` says.
_WINDOW = 1000
#: Sync tasks mostly wait for a model, so a CI machine with two CPUs should still run many.
_LEAST_THREADS = 16
_LONGEST_READ_SECONDS = 0.005


class Tracker(Protocol):
    """Ties a run to earlier ones. Its methods are called on a thread, apart from `place`."""

    def prepare(self, target: Target, graders: int) -> None: ...
    def pinned(self, dataset: Dataset) -> Dataset: ...
    def on_open(self, experiment: Experiment) -> None: ...
    def place(self, slots: list[Slot]) -> None: ...
    def on_all_read(self) -> None: ...
    def choose_baseline(self, experiment: Experiment) -> str | None: ...


class Run:
    """Make it inside the event loop, and close it. `results` holds the finished cases, also when `execute` raised.

    Args:
        workers: Threads for sync code, unless the eval has a `max_concurrency`.
        show_url: Whether to say where the experiment is, as it starts.
        keep: Selects the cases to run.
        retries: How often a task or a scorer that crashed is called again.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        *,
        workers: int | None = None,
        show_progress: bool = True,
        show_url: bool = True,
        keep: Callable[[EvalCase], bool] | None = None,
        retries: int = 0,
        tracker: Tracker | None = None,
    ) -> None:
        self.evaluator = evaluator
        self.target = Target(evaluator, tracker.choose_baseline if tracker else None)
        self.slots: list[Slot] = []
        self._graders: list[Grader] = []
        self._workers = evaluator.max_concurrency or workers or max(_LEAST_THREADS, os.cpu_count() or 1)
        self._threads = Threads(self._workers)
        # `workers` is a limit on threads, where the other two are limits on cases.
        self._scoring_threads = self._threads if workers and not evaluator.max_concurrency else Threads(self._workers)
        #: Requests have a thread of their own, so that they never queue behind users' tasks.
        self.requests = Threads(1)
        self._progress = Progress(show_progress)
        self._show_url = show_url
        self._keep = keep
        self._retries = retries
        self._tracker = tracker
        self._plan: Plan | None = None
        self._supervisor = Supervisor(evaluator, self._progress.advance)
        self._source = Source(self.target, self.requests, tracker.pinned if tracker else None)

    @property
    def results(self) -> list[EvalResult]:
        return [slot.result for slot in self.slots if slot.result is not None]

    @property
    def silent_scorers(self) -> list[str]:
        """The scorers that gave no score at all, not even None."""
        return [grader.name for grader in self._graders if not grader.is_classifier and not grader.has_answered]

    @property
    def misnamed_parameters(self) -> list[str]:
        return list(filter(None, (grader.misnamed_parameters for grader in self._graders)))

    async def execute(self) -> EvalResultWithSummary:
        try:
            await self._supervisor.watch(self._run_cases())
            results = self.results
            summary = await self.requests.call(self.target.summarize, results)
        finally:
            self._progress.close()
        return EvalResultWithSummary(replace(summary, cases=count_cases(results)), results)

    async def rerun(self, slots: Sequence[Slot]) -> list[Mapping[str, float | None]]:
        """The scores from running these trials again, after `execute`. Nothing is logged."""
        from .rerun_target import RerunTarget

        assert self._plan is not None and self.target.experiment is not None
        target = RerunTarget(self.evaluator, self.target.experiment)
        plan, room = replace(self._plan, target=target), self._room()
        again = [Slot(slot.case, slot.number, slot.trial, slot.origin) for slot in slots]
        trials = [Trial(plan, slot) for slot in again]

        async def run_all() -> None:
            for trial in trials:
                await self._supervisor.start(trial, room)
            await self._supervisor.wait_for_trials()

        await self._supervisor.watch(run_all())
        pairs = zip(trials, again, strict=True)
        return [{**target.logged_scores(trial.root_span_id), **slot.scores} for trial, slot in pairs]

    def close(self) -> None:
        for threads in (self._threads, self._scoring_threads, self.requests):
            threads.close()

    async def _run_cases(self) -> None:
        evaluator = self.evaluator
        if evaluator.no_send_logs:
            # A span that logs nothing, so that a traced task does not fall back on the program's logger.
            current.enter(Span())
        try:
            self._graders = [
                *(Grader(each, index, is_classifier=False) for index, each in enumerate(evaluator.scores or ())),
                *(Grader(each, index, is_classifier=True) for index, each in enumerate(evaluator.classifiers or ())),
            ]
            if self._tracker is not None:
                await self.requests.call(self._tracker.prepare, self.target, len(self._graders))
            data = await open_data(evaluator.data)
            count = len(data) if isinstance(data, list | tuple) and not self._keep else None
            try:
                async with aclosing(await self._source.cases_in(data)) as cases:
                    await self._start_trials(cases, count)
            except Exception:
                # The cases that were read before the data failed are under way, and may have been paid for.
                await self._supervisor.wait_for_trials()
                raise
            await self._supervisor.wait_for_trials()
        except BaseException as error:
            self._supervisor.fail(error)

    def _room(self) -> asyncio.Semaphore:
        # When all code is sync the threads set the concurrency, and reading ahead keeps them busy.
        is_sync = not is_async(self.evaluator.task) and not any(grader.is_async for grader in self._graders)
        return asyncio.Semaphore(self._workers + _WINDOW if is_sync else self.evaluator.max_concurrency or _WINDOW)

    async def _start_trials(self, cases: AsyncGenerator[EvalCase, None], count: int | None) -> None:
        room, read, last_pause = self._room(), 0, monotonic()
        async for case in cases:
            read += 1
            if self._keep is None or self._keep(case):
                # Not before the first case: an empty experiment would become the baseline of the next.
                if self._plan is None:
                    self._plan = await self._begin(count * self.evaluator.trial_count if count else None)
                for slot in self._slots_for(case, read):
                    if slot.result is None:
                        await self._supervisor.start(Trial(self._plan, slot), room)
                    else:
                        self._progress.advance()
            if self._supervisor.is_cancelled():
                return
            if monotonic() - last_pause > _LONGEST_READ_SECONDS:
                await asyncio.sleep(0)  # Lets the trials start while a slow generator is being read.
                last_pause = monotonic()
        if self._plan is None:
            raise ValueError(await self.requests.call(self._source.why_no_cases, read))
        self._progress.set_total(len(self.slots))
        if self._source.unknown_keys:
            keys = f"{list(self._source.unknown_keys)!r:.300}"
            self._progress.say(f"Warning: the cases' keys {keys} are ignored. Put extra data in 'metadata'.")
        if self._tracker is not None:
            await self.requests.call(self._tracker.on_all_read)

    def _slots_for(self, case: EvalCase, number: int) -> list[Slot]:
        origin, count = self._source.origin_of(case), case.trial_count or self.evaluator.trial_count
        slots = [Slot(case, number, trial, origin, row_id=case.upsert_id) for trial in range(count)]
        for slot in slots[1:] if case.upsert_id else ():
            import uuid

            slot.row_id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{case.upsert_id}:{slot.trial}"))
        if self._tracker is not None:
            self._tracker.place(slots)
        self.slots += slots
        return slots

    async def _begin(self, expected_total: int | None) -> Plan:
        evaluator, parameters = self.evaluator, None
        if evaluator.parameters is not None:
            from braintrust.prompts.declared import resolve_parameters

            parameters = resolve_parameters(evaluator.parameters)
        summary = await self.requests.call(self.target.open, self._source.dataset)
        if self._tracker is not None and self.target.experiment is not None:
            await self.requests.call(self._tracker.on_open, self.target.experiment)
        if evaluator.enable_cache and any(grader.call.takes("trace") for grader in self._graders):
            self.target.record_spans()
        if summary.experiment_url and self._show_url:
            self._progress.say(f"Experiment {summary.experiment_name} is running at {summary.experiment_url}")
        for problem in self.misnamed_parameters:
            self._progress.say(f"Warning: {problem}")
        if evaluator.on_start is not None:
            await resolved(evaluator.on_start(summary))
        self._progress.start(evaluator.eval_name, expected_total)
        return Plan(
            evaluator=evaluator,
            graders=self._graders,
            parameters=parameters,
            target=self.target,
            threads=self._threads,
            scoring_threads=self._scoring_threads,
            stopping=self._supervisor.stopping,
            is_cancelled=self._supervisor.is_cancelled,
            retries=self._retries,
        )
