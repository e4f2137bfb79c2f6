"""Where a span came from: the calling line, the SDK and the kind of host."""

import os
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from braintrust._rows.plain import Plain
from braintrust._rows.values import Snapshot
from braintrust._runtime import env
from braintrust._runtime.about import NAME, VERSION

from .faults import report

LOGGER = "braintrust-python-logger"
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_CALLER = ("caller_functionname", "caller_filename", "caller_lineno")
_MOST_LINES = 1024
_HOSTS = (
    ("GITHUB_ACTIONS", "ci", "github_actions"),
    ("GITLAB_CI", "ci", "gitlab_ci"),
    ("CIRCLECI", "ci", "circleci"),
    ("BUILDKITE", "ci", "buildkite"),
    ("CI", "ci", "ci"),
    ("AWS_LAMBDA_FUNCTION_NAME", "server", "aws_lambda"),
    ("VERCEL", "server", "vercel"),
    ("NETLIFY", "server", "netlify"),
    ("K_SERVICE", "server", "cloud_run"),
    ("KUBERNETES_SERVICE_HOST", "server", "kubernetes"),
)


class Origins:
    """Gives the `context` of the spans of one experiment or logger. Those of one line share theirs."""

    def __init__(self, environment: Mapping[str, str] | None) -> None:
        self.origin: dict[str, Any] = {
            "name": NAME,
            "version": VERSION,
            "instrumentation": {"name": LOGGER},
        }
        if label := environment or _environment():
            self.origin["environment"] = Snapshot().copy(dict(label))
        self._by_line: dict[tuple[str, str, int, str], Plain] = {}

    def of_caller(self, instrumentation: str = LOGGER) -> Plain:
        """For the nearest line outside this package."""
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        if frame is None:
            return Plain(span_origin=self._of(instrumentation))
        code = frame.f_code
        line = code.co_name, code.co_filename, frame.f_lineno, instrumentation
        context = self._by_line.get(line)
        if context is None:
            context = Plain(zip(_CALLER, line, strict=False), span_origin=self._of(instrumentation))
            if len(self._by_line) < _MOST_LINES:
                self._by_line[line] = context
        return context

    def _of(self, instrumentation: str) -> dict[str, Any]:
        return {**self.origin, "instrumentation": {"name": instrumentation}}


def _environment() -> dict[str, str]:
    try:
        values = env.texts_or_file("ENVIRONMENT_TYPE", "ENVIRONMENT_NAME")
    except (ValueError, OSError) as fault:
        report("read the environment's label from .env.braintrust", fault)
        values = [env.text("ENVIRONMENT_TYPE"), env.text("ENVIRONMENT_NAME")]
    if configured := {key: value for key, value in zip(("type", "name"), values, strict=True) if value}:
        return configured
    return next(({"type": kind, "name": name} for variable, kind, name in _HOSTS if os.environ.get(variable)), {})


def default_name(location: dict[str, Any]) -> str:
    if "caller_filename" not in location:
        return "subspan"
    filename = os.path.basename(location["caller_filename"])
    return f"{location['caller_functionname']}:{filename}:{location['caller_lineno']}"
