"""One trial of one case: its task and its scorers."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

from braintrust._rows.events import checked, checked_score
from braintrust._runtime.threads import in_background
from braintrust.tracing.exceptions import error_text
from braintrust.tracing.span import NOOP_SPAN

from .calls import is_awaitable
from .copies import own_copy
from .hooks import EvalHooks
from .plan import Plan
from .results import EvalResult, Slot
from .scorers import Grader, by_name, grouped
from .threads import run_to_end
from .trace import Trace
from .trial_spans import TrialSpans, end_with

_SLOW_SECONDS = 0.001


class Trial:
    def __init__(self, plan: Plan, slot: Slot) -> None:
        self._plan = plan
        self._slot = slot
        self._case = case = slot.case
        self._spans = TrialSpans(plan, slot)
        self._result: EvalResult = EvalResult(case.input, None, {}, expected=case.expected, origin=slot.origin)
        self._arguments: dict[str, Any] = {}
        self._trace: Trace | None = None
        self._found: dict[Grader, list[tuple[str, Any]]] = {}
        self._failed: dict[Grader, BaseException] = {}
        self._is_finished = False

    @property
    def root_span_id(self) -> str:
        return self._spans.root.root_span_id

    def start(self) -> "asyncio.Future[tuple[Any, BaseException | None]]":
        """Give `settle` the error in the future's result. A trial that is all sync needs no task."""
        if self._plan.is_sync:
            return self._plan.threads.submit(run_to_end, self._run_in_one_trip)
        return asyncio.create_task(self._run_on_the_loop())

    def settle(self, error: BaseException | None) -> bool:
        """Put the result into the slot, unless the eval was stopped first. Raises what is no crash of the case."""
        if isinstance(error, asyncio.CancelledError) and self._plan.is_cancelled():
            self._abandon()
        elif error is not None:
            raise error
        if self._is_finished:
            self._slot.result = self._result
        return self._is_finished

    async def _run_on_the_loop(self) -> tuple[None, BaseException | None]:
        plan = self._plan
        try:
            await (self._run_task() if plan.task_is_async else plan.threads.run(self._run_task))
            await self._grade_concurrently()
            await self._finish()
        except BaseException as error:
            return None, error
        return None, None

    async def _run_in_one_trip(self) -> None:
        await self._run_task()
        await self._grade_sync()
        await self._finish()

    def _abandon(self) -> None:
        if not self._is_finished:
            self._spans.abandon()

    async def _grade_sync(self) -> None:
        """Slow scorers run side by side. For quick ones, a thread would cost more than it saves."""
        plan, graders = self._plan, self._plan.sync_graders
        apart = [] if plan.scoring_threads is plan.threads else [each for each in graders if each.is_slow][1:]
        others = [in_background(partial(run_to_end, partial(self._grade, grader))) for grader in apart]
        for grader in graders:
            if grader not in apart:
                await self._grade(grader)
        for other in others:
            other.result()

    async def _grade_concurrently(self) -> None:
        plan = self._plan
        steps: list[Any] = [self._grade(grader) for grader in plan.async_graders]
        if plan.sync_graders:
            steps.append(plan.scoring_threads.run(self._grade_sync))
        await (steps[0] if len(steps) == 1 else asyncio.gather(*steps))

    def _check_stopping(self) -> None:
        if self._plan.is_cancelled():
            self._abandon()  # A thread may have opened a span since `run` gave up on it.
            raise asyncio.CancelledError

    def _reraise_interruption(self, error: BaseException) -> None:
        """Anything else is a crash of the one case, even `sys.exit()` or a cancellation of the user's own."""
        if isinstance(error, KeyboardInterrupt | GeneratorExit):
            raise error
        self._check_stopping()

    async def _run_task(self) -> None:
        self._check_stopping()
        plan, slot, result, spans = self._plan, self._slot, self._result, self._spans
        try:
            spans.start_root()
            for retries_left in range(plan.retries, -1, -1):
                try:
                    await self._call_task()
                    break
                except BaseException as error:
                    self._reraise_interruption(error)
                    if not retries_left:
                        raise
                    slot.retries += 1
            self._arguments = {
                "input": self._case.input,
                "expected": self._case.expected,
                "metadata": result.metadata,
                "output": result.output,
                "id": self._case.id,
                "tags": result.tags,
            }
            spans.log_outcome(self._arguments)
        except BaseException as error:
            self._reraise_interruption(error)
            self._crash(error)
            return
        finally:
            spans.open.clear()
            writes = plan.target.recorder.take(self.root_span_id)
        if plan.target.experiment is not None:
            self._trace = Trace(plan.target.experiment, self.root_span_id, plan.evaluator, writes)

    async def _call_task(self) -> None:
        plan, result = self._plan, self._result
        case = self._case = own_copy(self._slot.case)
        given = checked({"metadata": case.metadata, "tags": case.tags})
        metadata, tags = dict(given.get("metadata", ())), given.get("tags", [])
        with self._spans.start_task(case.input) as span:
            self._check_stopping()
            hooks = EvalHooks(
                metadata, tags, case.expected, span, self._slot.trial, plan.parameters, plan.stopping, self._report
            )
            started = perf_counter()
            try:
                output = plan.call_task(case.input, hooks)
                if is_awaitable(output):
                    output = await plan.threads.result_of(output)
            finally:
                plan.task_is_slow = perf_counter() - started > _SLOW_SECONDS
                result.metadata, result.tags = hooks.metadata, hooks.tags or None
            # A task that saw `cancel_event` may have returned half an answer.
            self._check_stopping()
            result.output = output
            end_with(span, {"output": output})
        # Logging would check them too, but there may be nowhere to log to.
        if result.metadata or result.tags:
            checked({"metadata": result.metadata, "tags": result.tags})

    def _report(self, event: Mapping[str, Any]) -> None:
        evaluator = self._plan.evaluator
        if evaluator.stream is not None:
            evaluator.stream({"id": self._spans.root.id, "name": evaluator.eval_name, "object_type": "task", **event})

    def _crash(self, error: BaseException) -> None:
        result = self._result
        result.error, result.exc_info = error, _formatted(error)
        if self._spans.root is NOOP_SPAN:
            # The case's own fields were refused. Without a row the experiment would look complete.
            self._spans.root = self._plan.target.start_root(name="eval", type="eval")
        self._spans.root.log(error=result.exc_info)
        with suppress(ValueError):  # They may be what crashed the case, and that error is logged.
            self._spans.root.log(metadata=result.metadata or None, tags=result.tags)

    async def _grade(self, grader: Grader) -> None:
        if self._result.error is not None:
            return
        await self._call_grader(grader)
        for _ in range(self._plan.retries):
            if self._failed.pop(grader, None) is not None:
                self._slot.retries += 1
                await self._call_grader(grader)

    async def _call_grader(self, grader: Grader) -> None:
        self._check_stopping()
        try:
            with self._spans.start_grader(grader, self._arguments) as span:
                self._check_stopping()
                started = perf_counter()
                returned = grader.call({**self._arguments, "trace": self._trace})
                if is_awaitable(returned):
                    returned = await self._plan.threads.result_of(returned)
                grader.is_slow = perf_counter() - started > _SLOW_SECONDS
                fields, found = grader.read(grader.name, returned)
                end_with(span, fields)
            self._found[grader] = found
            if found:
                grader.has_answered = True
        except BaseException as error:
            self._reraise_interruption(error)
            self._failed[grader] = error
        finally:
            self._spans.open.pop(grader, None)

    async def _finish(self) -> None:
        self._check_stopping()
        result, graders = self._result, self._plan.graders
        scores: list[tuple[str, Any]] = []
        classifications: list[tuple[str, Any]] = []
        for grader in graders:
            (classifications if grader.is_classifier else scores).extend(self._found.get(grader, ()))
        result.scores = by_name(scores)
        if classifications:
            result.classifications = grouped(classifications)
            self._spans.root.log(classifications=result.classifications)
        if self._failed:
            self._record_failed_graders()
        if self._failed or result.error is not None:
            await self._fill_in([each.name for each in graders if not each.is_classifier and each not in self._found])
        self._spans.root.end()
        self._is_finished = True

    def _record_failed_graders(self) -> None:
        tracebacks: dict[str, dict[str, str]] = {}
        for grader in filter(self._failed.__contains__, self._plan.graders):
            error = self._result.scorer_errors[grader.name] = self._failed[grader]
            tracebacks.setdefault(grader.errors_key, {})[grader.name] = _formatted(error)
        self._result.metadata = {**checked({"metadata": self._result.metadata}).get("metadata", {}), **tracebacks}
        self._spans.root.log(metadata=tracebacks)

    async def _fill_in(self, unscored: list[str]) -> None:
        handler = self._plan.evaluator.error_score_handler
        if handler is None or not unscored:
            return
        given = handler(self._spans.root, self._case, unscored)
        if is_awaitable(given):
            given = await self._plan.threads.result_of(given)
        filled = {name: checked_score(name, score) for name, score in (given or {}).items()}
        self._result.scores = {**filled, **self._result.scores}
        # A handler may return scores without logging them, and the service's summary must count them too.
        self._spans.root.log(scores=filled or None)


def _formatted(error: BaseException) -> str:
    return error_text(error, error.__traceback__)
