"""Reporting on finished evals."""

import json
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from braintrust.experiments.summaries import ExperimentSummary

from . import registry
from .results import EvalResult, count_cases

_TRACEBACKS_SHOWN = 3


@dataclass(eq=False)
class ReporterDef:
    name: str
    report_eval: Callable[..., Any]
    report_run: Callable[..., Any]


def Reporter(name: str, report_eval: Callable[..., Any], report_run: Callable[..., Any]) -> ReporterDef:
    """Replace the printed summary. Either function may be async.

    `report_eval(evaluator, result, verbose, jsonl)` is called for each eval. `braintrust eval` then passes what
    those calls returned to `report_run(results, verbose, jsonl)`, and fails unless that returns a true value.
    """
    reporter = ReporterDef(name, report_eval, report_run)
    if (collected := registry.current()) is not None:
        collected.reporters[name] = reporter
    return reporter


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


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
            traceback.print_exception(error)
        if not verbose and len(seen) == _TRACEBACKS_SHOWN:
            break


def print_report(name: str, summary: ExperimentSummary | None, failures: Sequence[str], jsonl: bool) -> None:
    """The summary goes to stdout and the failures to stderr. With `jsonl`, one line on stdout has both."""
    if jsonl and (summary or failures):
        line = summary.as_dict() if summary else {}
        print(json.dumps({**line, "eval_name": name, "errors": list(failures)} if failures else line), flush=True)
    elif summary:
        print(summary, flush=True)
    for failure in failures:
        print(f"FAILED {name}: {failure}", file=sys.stderr)
