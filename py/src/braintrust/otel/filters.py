"""Which spans are sent."""

from collections.abc import Callable

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from braintrust.tracing.faults import report

from .routes import PARENT

FILTER_PREFIXES = ("gen_ai.", "braintrust.", "llm.", "ai.", "traceloop.")
#: True keeps a span, False drops it, and None leaves the decision to the prefixes.
CustomFilter = Callable[[ReadableSpan], bool | None]
# They say where a span goes and where it came from, and not what it is about.
_BOOKKEEPING = (PARENT, "braintrust.context_json")


def is_root_span(span: ReadableSpan) -> bool:
    return span.parent is None


def is_kept(span: ReadableSpan, custom_filter: CustomFilter | None, ai_only: bool) -> bool:
    if custom_filter is not None:
        try:
            if (verdict := custom_filter(span)) is not None:
                return bool(verdict)
        except Exception as error:
            report("ask custom_filter about a span", error)
    if not ai_only or span.name.startswith(FILTER_PREFIXES):
        return True
    return any(key.startswith(FILTER_PREFIXES) and key not in _BOOKKEEPING for key in span.attributes or ())


class AISpanProcessor(SpanProcessor):
    """Passes on to `processor` only the spans about models and agents, and those that `custom_filter` keeps."""

    def __init__(self, processor: SpanProcessor, custom_filter: CustomFilter | None = None) -> None:
        self._processor = processor
        self._custom_filter = custom_filter

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._processor.on_start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        if is_kept(span, self._custom_filter, ai_only=True):
            self._processor.on_end(span)

    def shutdown(self) -> None:
        self._processor.shutdown()

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return self._processor.force_flush(timeout_millis)
