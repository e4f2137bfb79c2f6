"""What is kept beside each span that a `BraintrustSpanProcessor` has seen start.

Its attributes will not do: a span can hold only so many, and they reach other exporters unmasked.
"""

import json
import weakref
from collections.abc import Mapping
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import SpanContext

from braintrust._rows.encoding import encode_row
from braintrust._rows.merging import merge_into
from braintrust._rows.values import Snapshot
from braintrust.tracing import model_runs
from braintrust.tracing.model_runs import ModelRun
from braintrust.tracing.sink import Sink

from .routes import Route, attributes_of

#: The values of `gen_ai.operation.name` that mean one model call, with the name that the wrappers have for each.
_MODEL_TASKS = {**dict.fromkeys(("chat", "text_completion", "generate_content"), "generate"), "embeddings": "embed"}
_METRICS = "braintrust.metrics."
#: The attributes that hold a count, with its metric. Those of `llm.token_count` are OpenInference's.
_COUNTS = {
    **{f"gen_ai.usage.{name}_tokens": "prompt_tokens" for name in ("input", "prompt")},
    **{f"gen_ai.usage.{name}_tokens": "completion_tokens" for name in ("output", "completion")},
    **{f"llm.token_count.{name}": f"{name}_tokens" for name in ("prompt", "completion")},
    **dict.fromkeys(("gen_ai.usage.total_tokens", "llm.token_count.total"), "tokens"),
    **{_METRICS + name: name for name in ("prompt_tokens", "completion_tokens", "tokens")},
}
_ATTRIBUTES = {
    **{field: f"braintrust.{field}_json" for field in ("input", "output", "expected", "context")},
    **{field: f"braintrust.{field}" for field in ("metadata", "metrics", "scores", "span_attributes", "origin")},
}


class OpenSpan(weakref.ref[trace.Span]):
    """It is forgotten with the span, which several processors may see end, or none."""

    span_id = 0
    has_tokens_below = False
    route: Route | None = None
    #: Set if it began as a model call.
    task: str | None = None
    #: Has the tokens that inner layers counted for its request.
    run: ModelRun | None = None
    _outer_run: ModelRun | None = None
    _has_handed_over = False
    #: What `current_span()` was, for a span of a `NestingTracerProvider`.
    started_in: object = None
    _logged: dict[str, Any] | None = None

    def log(self, row: Mapping[str, Any], sink: Sink) -> None:
        """Keep a copy of these fields of a row, and upload the attachments that masking leaves in them."""
        # Bytes get a new key with each copy, so both encodings start from one.
        copy = Snapshot(keep_attachments=True).row(dict(row))
        data, uploads = encode_row(copy, None)
        if uploads:
            sink.destination.attach(encode_row(copy, sink.state.masking_function)[1])
        kept = self._logged = self._logged or {}
        fields = json.loads(data)
        fields["tags"] = list(dict.fromkeys([*kept.get("tags", ()), *fields.get("tags", ())]))
        merge_into(kept, fields, set())

    def find_outer_run(self, attributes: Mapping[str, Any], parent: SpanContext | None) -> None:
        """At the start, since a stream's span ends after the layers around it have made their request."""
        self.task = _task(attributes)
        self._outer_run = model_runs.run_in_context()
        if self._outer_run is None and self.task and (above := parent and find(parent)) and above.task == self.task:
            self._outer_run = above.open_run(self.task)

    def open_run(self, task: str) -> ModelRun | None:
        run = self.run = self.run or ModelRun(task, in_context=False)
        return run if run.is_open else None

    def count_tokens_once(self, attributes: dict[str, Any], parent: SpanContext | None) -> None:
        """The outermost span of a model call has its count. An agent loses the one that repeats its calls'."""
        if self.run is not None and not _usage(attributes):
            attributes.update({f"{_METRICS}{name}": count for name, count in self.run.inner_usage.items()})
        if self.has_tokens_below and attributes.get("gen_ai.operation.name") == "invoke_agent":
            set_tokens_aside(attributes)
        above, outer = parent and find(parent), self._outer_run
        if above and (self.has_tokens_below or self.run or _usage(attributes)):
            above.has_tokens_below = True
        if outer is not None:
            task, usage = _task(attributes), _usage(attributes)
            if task == outer.task or (usage and task is None):
                if not self._has_handed_over:  # Each processor sees it end.
                    self._has_handed_over = True
                    model_runs.count_once(usage, None, outer)
                set_tokens_aside(attributes)
                attributes.setdefault("braintrust.span_attributes.type", "function")

    def add_logged_fields(self, attributes: dict[str, Any]) -> None:
        for field, value in self._logged.items() if self._logged else ():
            if field == "tags" and value:
                attributes["braintrust.tags"] = [*attributes.get("braintrust.tags", ()), *value]
            elif name := _ATTRIBUTES.get(field):
                attributes[name] = json.dumps(_over(attributes.get(name), value))


_spans: dict[int, OpenSpan] = {}


def add(span: trace.Span) -> OpenSpan:
    span_id = span.get_span_context().span_id
    started = _spans.get(span_id)
    if started is None or started() is not span:
        started = _spans[span_id] = OpenSpan(span, _forget)
        started.span_id = span_id
    return started


def find(span: SpanContext) -> OpenSpan | None:
    return _spans.get(span.span_id)


def set_tokens_aside(attributes: dict[str, Any]) -> None:
    """Under these names they stay in the metadata, and are not added up."""
    for name in list(attributes):
        if name.startswith("gen_ai.usage."):
            attributes[name.replace("usage", "aggregated_usage", 1)] = attributes.pop(name)
        elif name.startswith("llm.token_count.") or (name.startswith(_METRICS) and name.endswith("tokens")):
            attributes[f"gen_ai.aggregated_usage.{name.split('.', 2)[2]}"] = attributes.pop(name)


def _task(attributes: Mapping[str, Any]) -> str | None:
    return _MODEL_TASKS.get(str(attributes.get("gen_ai.operation.name")))


def _usage(attributes: Mapping[str, Any]) -> dict[str, float]:
    counts = {_COUNTS[name]: attributes[name] for name in _COUNTS.keys() & attributes.keys()}
    usage = {name: count for name, count in counts.items() if count and isinstance(count, int | float)}
    return {"tokens": sum(usage.values()), **usage} if usage else {}


def _forget(started: Any) -> None:
    span_id = started.span_id
    if _spans.get(span_id) is started:
        del _spans[span_id]


def _over(text: Any, value: Any) -> Any:
    """`value`, merged into what an attribute holds if both are objects."""
    try:
        row = {"field": json.loads(text)}
    except (ValueError, TypeError):
        return value
    merge_into(row, {"field": value}, set())
    return row["field"]


def _current_run() -> ModelRun | None:
    """The run of the current span, if that stands for a model call whose request is still to be made."""
    span = trace.get_current_span()
    started = find(span.get_span_context()) if span.is_recording() else None
    task = started and _task(attributes_of(span))
    return started.open_run(task) if started and task else None


model_runs.find_elsewhere = _current_run
