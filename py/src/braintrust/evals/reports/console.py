"""A report on the console, as text or as a JSON line."""

import json
import sys
import unicodedata
from collections.abc import Sequence

from braintrust.datasets.summary import BANNER
from braintrust.evals.text import one_line, shortened, write
from braintrust.experiments.summaries import ExperimentSummary

from .report import CaseLine, Report, first_cases, metric_cells

#: How many cases of each status are named. In a run that passes, worse cases are mostly noise.
_CASES_IF_FAILED, _CASES_IF_PASSED = 25, 5
_LONGEST_TEXT = 200


def print_report(report: Report, *, jsonl: bool = False, verbose: bool = False) -> None:
    """The summary goes to stdout and the failures to stderr. With `jsonl`, one line on stdout has both."""
    if jsonl and (report.summary or report.failures):
        write(json.dumps(report.as_dict()), sys.stdout)
    elif report.summary:
        write(_text(report, report.summary, verbose), sys.stdout)
    for failure in report.failures:
        write(one_line(f"FAILED {report.name}: {failure}"), sys.stderr)


def _text(report: Report, summary: ExperimentSummary, verbose: bool) -> str:
    head = [BANNER]
    if summary.comparison_experiment_name:
        head.append(one_line(f"{summary.experiment_name} compared to {summary.comparison_experiment_name}:"))
    limit = len(report.cases) if verbose else _CASES_IF_FAILED if report.failures else _CASES_IF_PASSED
    shown = first_cases(report.cases, limit)
    left_out = len(report.cases) - len(shown)
    more = [f"and {left_out} more, which `braintrust eval -v` names"] if left_out else []
    blocks = [
        score_table(report) if summary.comparison.status == "success" else [str(summary.comparison)],
        _aligned([[one_line(each.name), *metric_cells(each)] for each in report.metrics]),
        report.problems,
        [line for case in shown for line in case_lines(case, _LONGEST_TEXT)] + more,
        list(map(one_line, report.notes)),
        [f"See results for {summary.experiment_name} at {summary.experiment_url}"] if summary.experiment_url else [],
    ]
    return "\n".join([*head, "\n\n".join("\n".join(block) for block in blocks if block)])


def score_table(report: Report) -> list[str]:
    if not report.scores:
        return []
    headings = report.headings()
    width = max(len(line.mean_text) for line in report.scores)
    rows = [
        [f"{line.mean_text:>{width}} '{one_line(line.name)}' score", *map(line.cells().__getitem__, headings)]
        for line in report.scores
    ]
    return _aligned([[f"{'Mean':>{width}}", *headings], *rows])


def case_lines(case: CaseLine, longest: int | None = None) -> list[str]:
    lines = [one_line(f"{case.status.upper()} {case.name}: {case.what_happened}")]
    for label, text in case.texts().items():
        lines.append(f"  {label + ':':9} {one_line(shortened(text, longest))}")
    return lines


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        first, *gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        lines.append("  ".join([row[0] + first, *map(str.__add__, gaps, row[1:])]).rstrip())
    return lines


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
