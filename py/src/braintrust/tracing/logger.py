"""Logging to a project from production."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from braintrust._rows import ids
from braintrust._session.destinations import Destination
from braintrust._session.state import BraintrustState, get_state

from . import current
from .container import ProjectInfo, SpanContainer
from .sink import GLOBAL_PROJECT, Sink

_LEVELS = ("trace", "debug", "info", "warn", "error", "fatal")
TEMPLATE = "braintrust.template"


def init_logger(
    project: str | None = None,
    project_id: str | None = None,
    async_flush: bool = True,
    app_url: str | None = None,
    api_key: str | None = None,
    org_name: str | None = None,
    force_login: bool = False,
    set_current: bool = True,
    state: BraintrustState | None = None,
    environment: Mapping[str, str] | None = None,
) -> "Logger":
    """A logger for a project, which is created if need be. It makes no request until rows are sent.

    With `async_flush=False`, `log()` waits for its row and raises if it did not arrive. `environment` is a
    `{"type", "name"}` label for spans.
    """
    state = get_state(state)
    account = state.account(
        api_key=api_key, app_url=app_url, org_name=org_name, make_default=True, force_login=force_login
    )
    destination = Destination.logs_of(account, project or GLOBAL_PROJECT, project_id)
    logger = Logger(Sink(state, destination, environment, synchronous=not async_flush))
    if set_current:
        state.current_logger = logger
    return logger


class Logger(SpanContainer):
    """A project's logs. Get one from `init_logger`."""

    _root_type = "task"

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        #: Messages that are logged outside any span share one trace.
        self._messages_trace = ids.new_span_ids(sink.legacy_ids, None, time.time())[2]

    @property
    def id(self) -> str:
        return self._sink.destination.id

    @property
    def project(self) -> ProjectInfo:
        return ProjectInfo(self._sink.destination.data)

    @property
    def org_id(self) -> str:
        return self._sink.destination.account.org.id

    def log(
        self,
        input: Any = None,
        output: Any = None,
        expected: Any = None,
        error: Any = None,
        tags: Sequence[str] | None = None,
        scores: Mapping[str, float | None] | None = None,
        metadata: Any = None,
        metrics: Mapping[str, float] | None = None,
        id: str | None = None,
        allow_concurrent_with_spans: bool = False,
    ) -> str:
        """Log one row, and return its id."""
        event = {"input": input, "output": output, "expected": expected, "error": error, "tags": tags}
        event.update(scores=scores, metadata=metadata, metrics=metrics, id=id)
        return self._sent(lambda: self._log_row(event, allow_concurrent_with_spans))

    def emit_log(self, body: Any, level: str, metadata: Mapping[str, Any] | None = None, **parameters: Any) -> str:
        """Log a message, in the current span if there is one. `parameters` fill `{name}` fields of `body`."""
        if parameters and isinstance(body, str):
            described = {f"{TEMPLATE}.parameter.{name}": value for name, value in parameters.items()}
            metadata = {**(metadata or {}), **described, TEMPLATE: body}
            body = _formatted(body, parameters)
        elif parameters:
            raise ValueError(f"Parameters need a body that is a string, got {type(body).__name__}")
        return self._sent(lambda: self._log_message(body, level, metadata, time.time()))

    def trace(self, body: Any, metadata: Mapping[str, Any] | None = None, **parameters: Any) -> str:
        return self.emit_log(body, "trace", metadata, **parameters)

    def debug(self, body: Any, metadata: Mapping[str, Any] | None = None, **parameters: Any) -> str:
        return self.emit_log(body, "debug", metadata, **parameters)

    def info(self, body: Any, metadata: Mapping[str, Any] | None = None, **parameters: Any) -> str:
        return self.emit_log(body, "info", metadata, **parameters)

    def warn(self, body: Any, metadata: Mapping[str, Any] | None = None, **parameters: Any) -> str:
        return self.emit_log(body, "warn", metadata, **parameters)

    def error(self, body: Any, metadata: Mapping[str, Any] | None = None, **parameters: Any) -> str:
        return self.emit_log(body, "error", metadata, **parameters)

    def fatal(self, body: Any, metadata: Mapping[str, Any] | None = None, **parameters: Any) -> str:
        return self.emit_log(body, "fatal", metadata, **parameters)

    def _sent(self, write: Callable[[], str]) -> str:
        """Write a row. A synchronous logger then waits for it, and does not raise again over an earlier row."""
        return self._sink.destination.delivering(write) if self._sink.is_synchronous else write()

    def _log_message(self, body: Any, level: str, metadata: Mapping[str, Any] | None, now: float) -> str:
        if level not in _LEVELS:
            raise ValueError(f"level must be one of {', '.join(_LEVELS)}, got {level!r}")
        sink, span = self._sink, current.get()
        row_id, span_id, root_span_id = ids.new_span_ids(sink.legacy_ids, self._messages_trace, now)
        if span.id:
            span_id, root_span_id = span.span_id, span.root_span_id
        row = {
            **sink.checked({"output": body, "metadata": metadata}),
            "id": row_id,
            "span_id": span_id,
            "root_span_id": root_span_id,
            "span_parents": None,
            "created": ids.timestamp(now),
            "metrics": {"start": now, "end": now},
            "span_attributes": {"type": "log", "log_level": level, "exec_counter": next(ids.exec_counter)},
            "context": sink.origins.of_caller(),
        }
        sink.write(row)
        return row_id

    def _logged_value(self) -> str:
        return "<logger>"


class _Lenient(dict[str, Any]):
    def __missing__(self, name: str) -> str:
        return f"{{{name}}}"


def _formatted(template: str, parameters: dict[str, Any]) -> str:
    """A message that cannot be filled in is logged as it is, with its parameters in the metadata."""
    try:
        return template.format_map(_Lenient(parameters))
    except Exception:
        return template
