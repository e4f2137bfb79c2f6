"""The `trace` argument of a scorer."""

import asyncio
import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from braintrust._rows.serializable import Serializable
from braintrust._session.state import get_state
from braintrust.api._services.btql import equals
from braintrust.tracing.recorder import Row, Writes, merged

if TYPE_CHECKING:
    from braintrust.experiments import Experiment

    from .definition import Evaluator

_FILTERS = ("span_type", "name", "has_error", "metadata", "duration")


@dataclass
class SpanData(Serializable):
    input: Any = None
    output: Any = None
    metadata: dict[str, Any] | None = None
    expected: Any = None
    error: Any = None
    scores: dict[str, float | None] | None = None
    metrics: dict[str, float] | None = None
    span_id: str | None = None
    span_parents: list[str] | None = None
    span_attributes: dict[str, Any] | None = None
    tags: list[str] | None = None


class Trace(dict[str, Any]):
    """The spans of the case being scored. As a dict it is a reference to them, which a hosted scorer can be sent.

    `writes` is all that the task logged, or None if only the service can know that.
    """

    def __init__(
        self, experiment: "Experiment", root_span_id: str, evaluator: "Evaluator", writes: Writes | None
    ) -> None:
        self["trace_ref"] = {"object_type": "experiment", "object_id": experiment.id, "root_span_id": root_span_id}
        self._experiment = experiment
        self._evaluator = evaluator
        self._writes = writes
        self._rows: list[Row] | None = None
        self._reading = threading.Lock()

    def get_configuration(self) -> dict[str, str]:
        return dict(self["trace_ref"])

    async def get_spans(
        self,
        span_type: Sequence[str] | None = None,
        *,
        filters: Mapping[str, Any] | None = None,
        include_scorers: bool = False,
    ) -> list[SpanData]:
        """The spans in the order in which they started. A span must match every filter.

        Filters: `span_type` and `name` (lists), `has_error`, `metadata` (values that it must contain) and
        `duration` (`min` and `max`, in seconds).
        """
        wanted = dict(filters or {})
        if unknown := [name for name in wanted if name not in _FILTERS]:
            raise ValueError(f"Unknown span filters {unknown}. There are: {', '.join(_FILTERS)}")
        await self._flush_otel()
        is_fresh = include_scorers or not self._evaluator.enable_cache
        rows = await asyncio.to_thread(self._query if is_fresh else self._read_once)
        spans = map(SpanData.from_dict, sorted(rows, key=lambda row: (row.get("metrics") or {}).get("start") or 0))
        return [
            span
            for span in spans
            if (include_scorers or (span.span_attributes or {}).get("purpose") != "scorer")
            and _matches(span, wanted)
            and _matches(span, {"span_type": span_type})
        ]

    async def get_thread(self, options: Mapping[str, Any] | None = None) -> list[Any]:
        """The trace as a conversation, made by the project's preprocessor or by `options["preprocessor"]`."""
        from braintrust.functions.invocation import invoke

        await self._flush_otel()
        login = get_state(self._evaluator.state).account().credential
        thread = await asyncio.to_thread(
            invoke,
            global_function=(options or {}).get("preprocessor") or "project_default",
            function_type="preprocessor",
            mode="json",
            input=self,
            api_key=login.api_key,
            app_url=login.app_url,
            org_name=login.org_name,
        )
        if not isinstance(thread, list | None):
            raise ValueError(f"The preprocessor must return a list of messages, got {thread!r:.200}")
        return thread or []

    async def _flush_otel(self) -> None:
        if (flush := get_state().otel_flush) is not None:
            self._writes = None  # They lack whatever the callback sends.
            await flush()

    def _send_spans(self) -> None:
        self._experiment.flush()

    def _read_once(self) -> list[Row]:
        with self._reading:
            if self._rows is None:
                self._rows = self._query() if self._writes is None else merged(self._writes, self._experiment._account)
            return self._rows

    def _query(self) -> list[Row]:
        return self._experiment.query_spans(equals("root_span_id", self["trace_ref"]["root_span_id"]))


def _matches(span: SpanData, filters: Mapping[str, Any]) -> bool:
    attributes, metrics = span.span_attributes or {}, span.metrics or {}
    for name, attribute in (("span_type", "type"), ("name", "name")):
        allowed = filters.get(name)
        if allowed and attributes.get(attribute) not in ([allowed] if isinstance(allowed, str) else allowed):
            return False
    if filters.get("has_error") not in (None, span.error is not None):
        return False
    if limits := filters.get("duration"):
        # An open span has no duration, and NaN is within no limits.
        duration = metrics.get("end", math.nan) - metrics.get("start", math.nan)
        if not limits.get("min", 0) <= duration <= limits.get("max", math.inf):
            return False
    return _contains(span.metadata or {}, filters.get("metadata") or {})


def _contains(value: Any, wanted: Any) -> bool:
    if not isinstance(wanted, Mapping):
        return bool(value == wanted)
    return isinstance(value, Mapping) and all(_contains(value.get(key), item) for key, item in wanted.items())
