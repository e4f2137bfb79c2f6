"""The span of one model call, from its request to its result, error or last chunk."""

import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from math import isfinite
from typing import Any

from braintrust._rows.plain import Plain
from braintrust.tracing.context import start_span
from braintrust.tracing.faults import report
from braintrust.tracing.live_span import LiveSpan, overlaid
from braintrust.tracing.model_runs import ModelRun, count_once, enclosing_run
from braintrust.tracing.places import Place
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
    _run: ModelRun | None = None

    def __init__(self, endpoint: Endpoint, under: Place, arguments: Mapping[str, Any], span_info: Any) -> None:
        self.endpoint = endpoint
        self._outer_run = enclosing_run(endpoint.task)
        self._start = time.time()
        self._metrics: dict[str, float] = {}
        self.on_end: list[Callable[[], object]] = []
        self.span = self._start_span(under, arguments, span_info)

    def __enter__(self) -> None:
        """The request is made inside the block. An error in it ends the span."""
        self.span.set_current()
        self.is_requesting = True
        self._outer_call = requesting.get()
        requesting.set(self)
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
        if response is not None and (cached := _was_cached(response)) is not None:
            self._metrics["cached"] = cached
        if error is not None:
            self.end(_rejected_reply(response), error)

    def start_stream(self, collector: Collector | None = None) -> Callable[[Any], None]:
        """Returns what to give each chunk to."""
        collector = self._collector = self._collector or collector or self.endpoint.collector()
        collector.last_heard_at = time.time()
        if self._outer_run is not None:
            # Calls from here on are those of the code that reads the stream.
            self._outer_run.close()
        return collector.hear

    def end_stream(self, error: BaseException | None, was_dropped: bool) -> None:
        """How long a dropped stream lay in memory is no part of the call."""
        last_heard_at = self._start if self._collector is None else self._collector.last_heard_at
        self.end(None, error, last_heard_at if was_dropped else None)

    def end(self, reply: Any = None, error: BaseException | None = None, end_time: float | None = None) -> None:
        """The first end stands. Without a reply, a stream ends with what has arrived."""
        if self.is_over:
            return
        self.is_over = True
        end_time = end_time or time.time()
        metrics = self._metrics
        # Results are made with `plain`, which leaves nothing that would be encoded wrongly.
        row = Plain(metrics=metrics)
        try:
            while self.on_end:
                self.on_end.pop()()
            self._describe(reply, row, metrics, end_time)
        except Exception as fault:
            report("log a model's reply", fault)
        try:
            if isinstance(self.span, LiveSpan):
                self.span.end_with(row, end_time, error)
        except Exception as fault:
            report("end the span of a model call", fault)

    def _start_span(self, under: Place, arguments: Mapping[str, Any], span_info: Any) -> Span:
        endpoint = self.endpoint
        name, kind = endpoint.name, "llm" if self._outer_run is None else "function"
        event = Plain(metadata={"provider": endpoint.provider})
        try:
            name = endpoint.span_name(arguments)
            event["metadata"].update(_parameters(endpoint, arguments))
        except Exception as error:
            report("log a model call's parameters", error)
        try:
            event["input"] = logged(endpoint.input(arguments))
        except Exception as error:
            report("log a model call's input", error)
        try:
            if not span_info:
                return LiveSpan(
                    under, name, kind, None, self._start, None, None, event, None, f"{endpoint.library}-auto"
                )
            own = {**event, "name": name, "type": kind, "start_time": self._start, "context": origin(endpoint.library)}
            try:
                return start_span(**overlaid(own, span_info))
            except (TypeError, ValueError, AttributeError) as error:
                report("use span_info", error)
                return start_span(**own)
        except Exception as error:
            report("start the span of a model call", error)
            return NOOP_SPAN

    def _describe(self, reply: Any, row: Fields, metrics: dict[str, float], end_time: float) -> None:
        """Tokens come first, so that an output which cannot be read does not cost them."""
        endpoint = self.endpoint
        if self._collector is None:
            first_token = None if reply is None else end_time
        else:
            first_token, reply = self._collector.first_token_at, self._collector.reply() if reply is None else reply
        if first_token is not None:
            metrics["time_to_first_token"] = first_token - self._start
        usage = {} if reply is None else endpoint.usage(reply)
        if not isfinite(sum(usage.values())):
            usage = {name: count for name, count in usage.items() if isfinite(count)}
        metrics.update(count_once(usage, self._run, self._outer_run))
        if reply is not None:
            for field, value in endpoint.result(reply).items():
                if value is not None:
                    row[field] = value
            for tool in endpoint.tools(reply):
                at: Fields = {"start_time": end_time, "metrics": {"end": end_time}, "context": origin(endpoint.library)}
                self.span.start_span(type="tool", **at, **tool)


def _rejected_reply(response: Any) -> Any:
    """A reply that the library could not parse into the caller's type was still paid for."""
    try:
        return response.json() if response.is_success else None
    except Exception:
        return None


def origin(library: str) -> Fields:
    """The `context` of an integration's span."""
    return {"span_origin": {"instrumentation": {"name": f"{library}-auto"}}}


def _was_cached(response: Any) -> int | None:
    """Whether a gateway answered from its cache. `headers.get` costs ten times as much as this."""
    try:
        for name, value in response.headers.raw:
            if len(name) in (8, 11) and name.lower() in (b"x-bt-cached", b"x-cached"):
                return int(value.lower() in (b"hit", b"true"))
    except Exception as error:
        report("read the headers of a model's reply", error)
    return None


def _parameters(endpoint: Endpoint, arguments: Mapping[str, Any]) -> Fields:
    allowed, given, is_simple = endpoint.parameters, {}, True
    for name, value in arguments.items():
        if name in allowed:
            kind = type(value)
            if kind is str or kind is int or kind is bool or (kind is float and isfinite(value)):
                given[name] = value
            elif is_given(value):
                given[name], is_simple = value, False
    metadata = endpoint.metadata(given)
    return metadata if is_simple else logged(metadata)
