"""Reporting on finished evals."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import registry
from .definition import ReporterDef
from .results import EvalResult, count_cases, describe
from .text import write

_TRACEBACKS_SHOWN = 3


def Reporter(name: str, report_eval: Callable[..., Any], report_run: Callable[..., Any]) -> ReporterDef:
    """Replace the printed summary. Either function may be async.

    `report_eval(evaluator, result, verbose, jsonl)` is called for each eval. `braintrust eval` then passes what
    those calls returned to `report_run(results, verbose, jsonl)`, and fails unless that returns a true value.
    """
    reporter = ReporterDef(name, report_eval, report_run)
    if (collected := registry.current()) is not None:
        collected.reporters[name] = reporter
    return reporter


def crashes(results: Sequence[EvalResult]) -> list[str]:
    """One sentence for the task and for each scorer that crashed, with its first error."""
    counts = count_cases(results)
    causes = [next(result.error for result in results if result.error is not None)] if counts.crashed else []
    causes += [next(r.scorer_errors[name] for r in results if name in r.scorer_errors) for name in counts.scorer_errors]
    return [f"{problem}: {describe(cause)}" for problem, cause in zip(counts.problems(), causes, strict=True)]


def _errors_of(results: Sequence[EvalResult]) -> Iterator[BaseException]:
    for result in results:
        if result.error is not None:
            yield result.error
        yield from result.scorer_errors.values()


def print_tracebacks(results: Sequence[EvalResult], verbose: bool) -> None:
    """Print every traceback if `verbose`, else those of the first few distinct errors."""
    seen = set()
    for error in _errors_of(results):
        if verbose or describe(error) not in seen:
            seen.add(describe(error))
            write("".join(traceback.format_exception(error)).rstrip("\n"), sys.stderr)
        if not verbose and len(seen) == _TRACEBACKS_SHOWN:
            break
