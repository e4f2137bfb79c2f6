"""The span of one model call, from its request to its result, error or last chunk."""

import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from braintrust.tracing.context import start_span
from braintrust.tracing.faults import report
from braintrust.tracing.live_span import LiveSpan
from braintrust.tracing.model_runs import ModelRun, count_once, enclosing_run
from braintrust.tracing.span import NOOP_SPAN, Span

from .endpoint import Collector, Endpoint, Fields
from .models import is_given, logged

#: The call whose request is being made.
requesting: ContextVar["Call | None"] = ContextVar("braintrust_model_call", default=None)


class Call:
    """No method raises."""

    #: The `httpx.Response`, for a library that lets us see it.
    response: Any = None
    is_requesting = False
    is_over = False
    _collector: Collector | None = None
    _first_token: float | None = None
    _run: ModelRun | None = None

    def __init__(self, endpoint: Endpoint, arguments: Mapping[str, Any], span_info: Any = None) -> None:
        self.endpoint = endpoint
        self._outer_run = enclosing_run(endpoint.task)
        self._start = self._last_heard = time.time()
        self._metrics: dict[str, float] = {}
        self.on_end: list[Callable[[], object]] = []
        self.span = self._start_span(arguments, span_info)

    def __enter__(self) -> None:
        """The request is made inside the block. An error in it ends the span."""
        self.span.set_current()
        self.is_requesting = True
        self._outer_call = requesting.get()
        requesting.set(self)
        if self.endpoint.is_framework:
            self._run = ModelRun(self.endpoint.task)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.is_requesting = False
        if self._run is not None:
            self._run.close()
        self.span.unset_current()
        # A coroutine that is collected as garbage is closed in whichever context is running.
        if requesting.get() is self:
            requesting.set(self._outer_call)
        # It is not kept, or a response that the caller drops would never be freed.
        response, self.response = self.response, None
        if response is not None:
            self._metrics.update(_cache_metric(response))
        if error is not None:
            self.end(_rejected_reply(response), error)

    def start_stream(self, collector: Collector | None = None) -> None:
        self._collector = self._collector or collector or self.endpoint.collector()
        self._last_heard = time.time()
        if self._outer_run is not None:
            # Calls from here on are those of the code that reads the stream.
            self._outer_run.close()

    def add(self, chunk: Any) -> None:
        self._last_heard = time.time()
        try:
            if self._collector.add(chunk) and self._first_token is None:  # type: ignore[union-attr]
                self._first_token = self._last_heard
        except Exception as error:
            report("log a chunk of a stream", error)

    def end_stream(self, error: BaseException | None, was_dropped: bool) -> None:
        """How long a dropped stream lay in memory is no part of the call."""
        self.end(None, error, self._last_heard if was_dropped else None)

    def end(self, reply: Any = None, error: BaseException | None = None, end_time: float | None = None) -> None:
        """The first end stands. Without a reply, a stream ends with what has arrived."""
        if self.is_over:
            return
        self.is_over = True
        end_time = end_time or time.time()
        row: Fields = {}
        metrics = self._metrics
        try:
            while self.on_end:
                self.on_end.pop()()
            self._describe(reply, row, metrics, end_time)
        except Exception as fault:
            report("log a model's reply", fault)
        try:
            if isinstance(self.span, LiveSpan):
                row = {field: value for field, value in row.items() if value is not None}
                self.span.end_with({**row, "metrics": metrics}, end_time, error)
        except Exception as fault:
            report("end the span of a model call", fault)

    def _start_span(self, arguments: Mapping[str, Any], span_info: Any) -> Span:
        endpoint = self.endpoint
        event: Fields = {
            "name": endpoint.name,
            "type": "llm" if self._outer_run is None else "function",
            "start_time": self._start,
            "metadata": {"provider": endpoint.provider},
            "context": origin(endpoint.library),
        }
        try:
            event["name"] = endpoint.span_name(arguments)
            parameters = endpoint.parameters
            given = {name: value for name, value in arguments.items() if name in parameters and is_given(value)}
            event["metadata"].update(logged(endpoint.metadata(given)))
        except Exception as error:
            report("log a model call's parameters", error)
        try:
            event["input"] = logged(endpoint.input(arguments))
        except Exception as error:
            report("log a model call's input", error)
        if span_info:
            try:
                return start_span(**_overlaid(event, span_info))
            except Exception as error:
                report("use span_info", error)
        try:
            return start_span(**event)
        except Exception as error:
            report("start the span of a model call", error)
            return NOOP_SPAN

    def _describe(self, reply: Any, row: Fields, metrics: dict[str, float], end_time: float) -> None:
        """Tokens come first, so that an output which cannot be read does not cost them."""
        endpoint = self.endpoint
        if self._collector is None:
            first_token = None if reply is None else end_time
        else:
            first_token, reply = self._first_token, self._collector.reply() if reply is None else reply
        if first_token is not None:
            metrics["time_to_first_token"] = first_token - self._start
        usage = {} if reply is None else endpoint.usage(reply)
        metrics.update(count_once(usage, self._run, self._outer_run))
        if reply is not None:
            row.update(endpoint.result(reply))
            for tool in endpoint.tools(reply):
                self.span.start_span(type="tool", start_time=end_time, metrics={"end": end_time}, **tool).end()


def _rejected_reply(response: Any) -> Any:
    """A reply that the library could not parse into the caller's type was still paid for."""
    try:
        return response.json() if response.is_success else None
    except Exception:
        return None


def origin(library: str) -> Fields:
    """The `context` of an integration's span."""
    return {"span_origin": {"instrumentation": {"name": f"{library}-auto"}}}


def _cache_metric(response: Any) -> dict[str, float]:
    """Whether a gateway answered from its cache. `headers.get` costs ten times as much as this."""
    for name, value in getattr(getattr(response, "headers", None), "raw", ()):
        if name.lower() in (b"x-bt-cached", b"x-cached"):
            return {"cached": int(value.lower() in (b"hit", b"true"))}
    return {}


def _overlaid(under: Fields, over: Mapping[str, Any]) -> Fields:
    merged = dict(under)
    for key, value in over.items():
        is_nested = isinstance(value, Mapping) and type(under.get(key)) is dict
        merged[key] = _overlaid(under[key], value) if is_nested else value
    return merged
