"""Where a span came from: the calling line, the SDK and the kind of host."""

import os
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from braintrust._runtime import env
from braintrust._runtime.about import NAME, VERSION

from .faults import report

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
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


def span_origin(environment: Mapping[str, str] | None = None) -> dict[str, Any]:
    origin: dict[str, Any] = {
        "name": NAME,
        "version": VERSION,
        "instrumentation": {"name": "braintrust-python-logger"},
    }
    if label := environment or _environment():
        origin["environment"] = dict(label)
    return origin


def _environment() -> dict[str, str]:
    try:
        values = env.texts_or_file("ENVIRONMENT_TYPE", "ENVIRONMENT_NAME")
    except (ValueError, OSError) as fault:
        report("read the environment's label from .env.braintrust", fault)
        values = [env.text("ENVIRONMENT_TYPE"), env.text("ENVIRONMENT_NAME")]
    if configured := {key: value for key, value in zip(("type", "name"), values, strict=True) if value}:
        return configured
    return next(({"type": kind, "name": name} for variable, kind, name in _HOSTS if os.environ.get(variable)), {})


def caller() -> dict[str, Any]:
    """The nearest line outside this package."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(_PACKAGE):
            return {
                "caller_functionname": code.co_name,
                "caller_filename": code.co_filename,
                "caller_lineno": frame.f_lineno,
            }
        frame = frame.f_back
    return {}


def default_name(location: dict[str, Any]) -> str:
    if not location:
        return "subspan"
    filename = os.path.basename(location["caller_filename"])
    return f"{location['caller_functionname']}:{filename}:{location['caller_lineno']}"
