"""Reports as Markdown, for a pull request or GitHub's step summary."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from braintrust.evals.text import one_line, shortened

from .report import Report, first_cases, metric_cells

#: Of each status. GitHub takes 65,536 characters in a comment.
_MOST_CASES = 25
_LONGEST_TEXT = 200
# An underscore within a word is no emphasis. The last two would start a link.
_MARKUP = re.compile(r"[&<>\"\\`*\[\]|~$@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def as_markdown(reports: Sequence[Report]) -> str:
    return "".join(f"{block}\n\n" for report in reports for block in _blocks(report) if block)


def _blocks(report: Report) -> list[str]:
    summary, headings = report.summary, report.headings()
    experiment = ""
    if summary is not None:
        experiment = _code(summary.experiment_name)
        if summary.experiment_url:
            experiment = f"[{experiment}]({quote(summary.experiment_url, safe=':/%?=&')})"
        if summary.comparison_experiment_name:
            experiment += f" compared to {_code(summary.comparison_experiment_name)}"
    scores = [[_code(each.name), each.mean_text, *map(each.cells().__getitem__, headings)] for each in report.scores]
    metrics = [[_code(each.name), *map(_escaped, metric_cells(each))] for each in report.metrics]
    shown = first_cases(report.cases, _MOST_CASES)
    cases = [
        [case.status, *map(_cell, (case.name, case.what_happened, case.input, case.baseline_output, case.output))]
        for case in shown
    ]
    left_out = len(report.cases) - len(shown)
    return [
        f"## {'Failed' if report.failures else 'Passed'}: {_code(report.name)}",
        experiment and f"Experiment {experiment}",
        "\n".join(f"- **Failed:** {_code(failure)}" for failure in report.failures),
        _table(["Score", "Mean", *headings], scores, "--:"),
        _table(["Metric", "Mean", "Change"], metrics, "--:"),
        "\n".join(f"- {_escaped(note)}" for note in (*report.problems, *report.notes)),
        _table(["Status", "Case", "What happened", "Input", "Baseline output", "Output"], cases, "---"),
        f"And {left_out} more cases." if left_out else "",
    ]


def _table(headings: list[str], rows: list[list[str]], alignment: str) -> str:
    rule = ["---", *[alignment] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows)) if rows else ""


def _cell(text: str | None) -> str:
    return _code(shortened(text, _LONGEST_TEXT)) if text else ""


def _code(text: str) -> str:
    """In this element GitHub makes no mentions or issue links."""
    return f"<code>{_escaped(text)}</code>"


def _escaped(text: str) -> str:
    named = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
    return _MARKUP.sub(lambda found: named.get(found[0], f"&#{ord(found[0])};"), one_line(text))
