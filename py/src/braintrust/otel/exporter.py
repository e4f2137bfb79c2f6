"""`OtelExporter`, for programs that bring their own span processor."""

from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from braintrust._runtime import env
from braintrust._session.state import get_state
from braintrust.api._keys import find_api_key
from braintrust.api._services.ingestion import OTLP

from .masking import rebuilt
from .routes import attributes_of
from .sender import Sender, as_header

_PATH = OTLP.path
_DEFAULT_API_URL = "https://api.braintrust.dev"


class OtelExporter(OTLPSpanExporter):
    """Masks spans, puts them in the outbox and waits for them. After a failure they are still sent, later.

    The outbox cannot hold a `session` or a certificate, nor send to another path. Given any such option, it masks
    spans and sends them as its base class does.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        parent: str | None = None,
        headers: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        self._sender = sender = Sender(api_key, parent, url and url.removesuffix(_PATH), headers)
        self._wait_millis = round(1000 * (kwargs.get("timeout") or 10))
        self._is_direct = bool(kwargs.keys() - {"timeout", "compression"}) or not (url or _PATH).endswith(_PATH)
        own = {**sender.headers, "x-bt-parent": as_header(sender.parent)}
        if self._is_direct:
            if not (key := find_api_key(sender.api_key)):
                raise ValueError("OtelExporter needs an API key. Pass api_key or set BRAINTRUST_API_KEY.")
            own["authorization"] = f"Bearer {key}"
        super().__init__(url or (env.text("API_URL") or _DEFAULT_API_URL).rstrip("/") + _PATH, headers=own, **kwargs)

    @classmethod
    def through(cls, sender: Sender) -> "OtelExporter":
        exporter = cls(sender.api_url and sender.api_url + _PATH, parent=sender.parent)
        exporter._sender = sender
        return exporter

    @property
    def parent(self) -> str:
        return self._sender.parent

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if self._is_direct:
            return super().export([self._prepared(span) for span in spans])
        for span in spans:
            self._sender.on_end(span)
        return SpanExportResult.SUCCESS if self.force_flush(self._wait_millis) else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._sender.force_flush(timeout_millis)

    def _prepared(self, span: ReadableSpan) -> ReadableSpan:
        attributes = attributes_of(span)
        self._sender.add_origin(attributes)
        return rebuilt(span, attributes, get_state().masking_function)
