"""What a span offers."""

import enum
import time
from collections.abc import Mapping, MutableMapping
from types import TracebackType
from typing import Any, TypeVar

from braintrust._delivery.results import FlushResult

from . import links

S = TypeVar("S", bound="Span")
#: An export string, or the result of `extract_trace_context`.
ParentArgument = str | Mapping[str, str] | None


class SpanTypeAttribute(str, enum.Enum):
    LLM = "llm"
    SCORE = "score"
    FUNCTION = "function"
    EVAL = "eval"
    TASK = "task"
    TOOL = "tool"
    AUTOMATION = "automation"
    FACET = "facet"
    PREPROCESSOR = "preprocessor"
    CLASSIFIER = "classifier"
    REVIEW = "review"
    DECISION = "decision"
    QUESTION = "question"
    LOG = "log"

    def __str__(self) -> str:
        return self.value


class Span:
    """A unit of work in a trace. This base class logs nothing, and is what you get when nothing is being traced."""

    id = ""
    span_id = ""
    root_span_id = ""
    span_parents: list[str] | None = None
    name = ""

    def log(self, **event: Any) -> None:
        """Merge fields into the span's row. Values are copied now, and those that are None are left out."""

    def log_feedback(self, **event: Any) -> None:
        """Add `scores`, `expected`, `tags` or a `comment`, with audit `metadata` and `source`."""

    def set_attributes(
        self, name: str | None = None, type: str | None = None, span_attributes: Mapping[str, Any] | None = None
    ) -> None:
        pass

    def start_span(
        self,
        name: str | None = None,
        type: str | None = None,
        span_attributes: Mapping[str, Any] | None = None,
        start_time: float | None = None,
        set_current: bool | None = None,
        parent: ParentArgument = None,
        propagated_event: dict[str, Any] | None = None,
        **event: Any,
    ) -> "Span":
        """Start a child. Use it in a `with` block, or call `end()`."""
        return self

    def end(self, end_time: float | None = None) -> float:
        """Record the end, and return it. The first end stands."""
        return time.time() if end_time is None else end_time

    def close(self, end_time: float | None = None) -> float:
        return self.end(end_time)

    def export(self) -> str:
        """A string that makes this span the `parent=` of a span anywhere, also in an official SDK."""
        return ""

    def inject(self, carrier: MutableMapping[str, str] | None = None) -> MutableMapping[str, str]:
        """Add this span's W3C trace headers to `carrier`, and return it."""
        return {} if carrier is None else carrier

    def link(self) -> str:
        """A link to the span. For project logs it makes no request."""
        return links.NOOP_LINK

    def permalink(self) -> str:
        return links.NOOP_LINK

    def flush(self, timeout: float | None = None) -> FlushResult:
        return FlushResult()

    def set_current(self) -> None:
        pass

    def unset_current(self) -> None:
        pass

    def __enter__(self: S) -> S:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        pass

    def _logged_value(self) -> str:
        return "<span>"


NOOP_SPAN = Span()
