"""Reports as JUnit XML: a suite for each eval, with a test for its outcome and one for each case that is named."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from braintrust.evals.text import one_line

from .console import case_lines, score_table
from .report import CaseLine, Report


def as_junit(reports: Sequence[Report]) -> str:
    root = Element("testsuites", name="braintrust eval")
    root.extend([_suite(report) for report in reports])
    for element in (root, *root):
        for total, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            element.set(total, str(len(list(element.iter(tag)))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(report: Report) -> Element:
    name = one_line(report.name)
    suite = Element("testsuite", name=name)
    outcome = SubElement(suite, "testcase", classname=name, name="outcome")
    if failures := list(map(one_line, report.failures)):
        SubElement(outcome, "failure", message=failures[0]).text = "\n".join(failures)
    lines = [*score_table(report), *map(one_line, (*report.problems, *report.notes))]
    SubElement(outcome, "system-out").text = "\n".join(lines)
    for case in report.cases:
        test = SubElement(suite, "testcase", classname=name, name=one_line(f"{case.name}: {case.input:.80}"))
        tag = _tag(case)
        attributes = {} if tag == "system-out" else {"message": one_line(case.what_happened)}
        SubElement(test, tag, attributes).text = "\n".join(case_lines(case))
    return suite


def _tag(case: CaseLine) -> str:
    """Only what failed the run is red, or a CI system would fail a run that the gate let through."""
    if case.status == "crashed":
        return "error" if case.fails_run else "skipped"
    return "failure" if case.fails_run else "system-out"
