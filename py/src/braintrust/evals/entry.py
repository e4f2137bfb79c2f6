"""`Eval` and `EvalAsync`."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import closing
from typing import Any, ParamSpec, TypeVar, cast

from braintrust.experiments.summaries import SummarySkipped

from . import registry
from .calls import call_named
from .definition import Evaluator
from .reporters import crashes, print_tracebacks
from .reports.console import print_report
from .reports.report import Report, crashed_cases, score_lines
from .results import EvalResultWithSummary
from .run import Run
from .target import local_summary
from .threads import run_blocking

_P = ParamSpec("_P")
_T = TypeVar("_T")

# The event loop holds its tasks weakly.
_in_background: set["asyncio.Task[EvalResultWithSummary]"] = set()


def _takes_arguments_of(source: Callable[_P, Any]) -> Callable[[Callable[..., _T]], Callable[_P, _T]]:
    def decorate(function: Callable[..., _T]) -> Callable[_P, _T]:
        function.__signature__ = inspect.signature(source).replace(  # type: ignore[attr-defined]
            return_annotation=EvalResultWithSummary
        )
        return function

    return decorate


@_takes_arguments_of(Evaluator)
def Eval(*args: Any, **kwargs: Any) -> EvalResultWithSummary:
    """Run `task` on each case of `data`, score the outputs, log it all as an experiment and print a summary.

    `Evaluator` describes the arguments. A task or scorer that crashes does not raise: it is counted in
    `summary.cases`. It raises if there are no cases, if rows did not arrive, or if the summary cannot be read.
    Inside a running event loop it returns a task to await. Under `braintrust eval` it only declares the eval.
    """
    evaluator = Evaluator(*args, **kwargs)
    declared = _declare(evaluator)
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        loop = None
    if loop is None:
        return declared or run_blocking(_run_and_report(evaluator))
    task = loop.create_task(asyncio.sleep(0, declared) if declared else _run_and_report(evaluator))
    _in_background.add(task)
    task.add_done_callback(_in_background.discard)
    return cast(EvalResultWithSummary, task)


@_takes_arguments_of(Evaluator)
async def EvalAsync(*args: Any, **kwargs: Any) -> EvalResultWithSummary:
    """`Eval` as a coroutine. Async tasks and scorers run on the caller's event loop."""
    evaluator = Evaluator(*args, **kwargs)
    return _declare(evaluator) or await _run_and_report(evaluator)


def _declare(evaluator: Evaluator) -> EvalResultWithSummary | None:
    """If evals are being collected, add this one and return an empty result."""
    collected = registry.current()
    if collected is None:
        return None
    collected.add(evaluator)
    return EvalResultWithSummary(local_summary(evaluator, SummarySkipped("The eval has only been declared")), [])


async def _run_and_report(evaluator: Evaluator) -> EvalResultWithSummary:
    reporter = evaluator.reporter
    if isinstance(reporter, str):
        raise ValueError(f"reporter={reporter!r} is a name, which only `braintrust eval` can look up. Pass the object.")
    with closing(Run(evaluator)) as run:
        result = await run.execute()
    if reporter is not None:
        await call_named(reporter.report_eval, evaluator=evaluator, result=result, verbose=True, jsonl=False)
    else:
        print_tracebacks(result.results, verbose=False)
        scores, cases = score_lines(run.slots, result.summary), crashed_cases(run.slots, evaluator.mask)
        print_report(Report(evaluator.eval_name, crashes(result.results), result.summary, scores, cases))
    return result
