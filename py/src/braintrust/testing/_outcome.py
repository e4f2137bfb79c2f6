"""What the reports of a test's set-up, call and teardown add up to."""

from typing import Any

import pytest

_RUNNERS = ("_pytest", "pluggy")


class Outcome:
    def __init__(self) -> None:
        self._errors: list[str] = []
        self._notes: dict[str, str] = {}
        self._score: int | None = None

    def add(self, report: pytest.TestReport, call: "pytest.CallInfo[None]") -> None:
        if report.failed:
            text = _traceback(call.excinfo.value) if call.excinfo else report.longreprtext
            self._errors.append(text if report.when == "call" else f"Error in {report.when}:\n{text}")
        elif hasattr(report, "wasxfail"):
            self._notes["xfail"] = report.wasxfail
            # A failure is no less one for being expected. With `run=False` there is no result.
            if not report.wasxfail.startswith("[NOTRUN]"):
                self._score = int(report.passed and self._score != 0)
        elif report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            self._notes["skipped"] = reason.removeprefix("Skipped: ")
            self._score = None  # Subtests may have passed before the skip.
        elif report.when == "call" and self._score is None:
            self._score = 1

    def fields(self) -> dict[str, Any]:
        """A test that was skipped or interrupted has no score."""
        score = 0 if self._errors else self._score
        return {
            "scores": None if score is None else {"pass": score},
            "error": "\n".join(self._errors) or None,
            "metadata": self._notes or None,
        }


def _traceback(error: BaseException) -> str:
    """Python's form and not pytest's, which shows the values of arguments, and so of fixtures that hold secrets."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _RUNNERS:
        frames = frames.tb_next
    from braintrust.tracing.exceptions import error_text

    return error_text(error, frames)
