"""Where the command's output goes: its report files, and what users' code prints."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

from braintrust._session.state import get_state
from braintrust.evals.identity import quote
from braintrust.evals.reports.report import Report

from .options import Options


class ReportFiles:
    """Empties them at once: a bad path then costs no eval, and a kill leaves no earlier run's report."""

    def __init__(self, options: Options) -> None:
        self._files: list[tuple[Path, Callable[[Sequence[Report]], str]]] = []
        if options.junit is not None:
            from braintrust.evals.reports.junit import as_junit

            self._files.append((Path(options.junit).absolute(), as_junit))
        if options.markdown is not None:
            from braintrust.evals.reports.markdown import as_markdown

            self._files.append((Path(options.markdown).absolute(), as_markdown))
        step_summary = Path(os.environ.get("GITHUB_STEP_SUMMARY", "")).absolute()
        for path, _ in self._files:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Other commands of the step write there too.
            path.open("a" if path == step_summary else "w").close()

    def write(self, reports: Sequence[Report]) -> None:
        if (mask := get_state().masking_function) is not None:
            # A failure may quote an error, and these files get published.
            reports = [replace(each, failures=[quote("error", f, mask) for f in each.failures]) for each in reports]
        for path, render in self._files:
            with path.open("a", encoding="utf-8") as file:
                file.write(render(reports))


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """The descriptor too, which is what subprocesses and C libraries write to."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
