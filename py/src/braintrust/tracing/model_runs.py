"""Counts tokens once when several layers trace one request: a framework, a wrapper, OpenTelemetry's instrumentation.

A layer opens a `ModelRun` for each of its model calls, in the context that makes the call. An inner layer's call
still gets a span, but not as a second model call: it hands its tokens to the run, and the outer layer logs those
if it has no count of its own.
"""

from collections.abc import Callable
from contextvars import ContextVar


class ModelRun:
    """It needs no token to be closed, so it may be closed in another context than the one that opened it."""

    def __init__(self, task: str = "generate", *, in_context: bool = True) -> None:
        self.task = task
        self.is_open = True
        #: The sum over the calls inside it.
        self.inner_usage: dict[str, float] = {}
        self._outer = _first_open(_innermost.get())
        if in_context:
            _innermost.set(self)

    def close(self) -> None:
        """Call it once the request is out, at the latest before the caller's code runs again."""
        self.is_open = False


_innermost: ContextVar[ModelRun | None] = ContextVar("braintrust_model_run", default=None)
#: Finds the run of a framework that keeps what is current in OpenTelemetry's context. `braintrust.otel` sets it.
find_elsewhere: Callable[[], ModelRun | None] | None = None


def run_in_context() -> ModelRun | None:
    return _first_open(_innermost.get())


def enclosing_run(task: str = "generate") -> ModelRun | None:
    run = _first_open(_innermost.get())
    if run is None and find_elsewhere is not None:
        run = find_elsewhere()
    return run if run is not None and run.task == task else None


def count_once(usage: dict[str, float], own: ModelRun | None, outer: ModelRun | None) -> dict[str, float]:
    """The token metrics to log for a call that reported `usage`, opened `own` and was made inside `outer`."""
    if own is not None and not usage.get("tokens"):
        usage = {**usage, **own.inner_usage}
    if outer is None:
        return usage
    for name, count in usage.items():
        outer.inner_usage[name] = outer.inner_usage.get(name, 0) + count
    return {}


def _first_open(run: ModelRun | None) -> ModelRun | None:
    while run is not None and not run.is_open:
        run = run._outer
    return run
