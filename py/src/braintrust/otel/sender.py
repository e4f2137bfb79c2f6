"""Masks a finished span, encodes it and hands it to delivery, which has it in the outbox before this returns."""

import json
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from braintrust._rows.masking import Mask
from braintrust._runtime import env
from braintrust._session import otlp_headers
from braintrust._session.account import Account
from braintrust._session.destinations import Destination
from braintrust._session.state import account_for, get_state
from braintrust.api._http.routing import checked_base_url
from braintrust.tracing import w3c
from braintrust.tracing.origin import Origins
from braintrust.tracing.parents import from_export, to_export

from . import encoding
from .masking import masked_attributes, rebuilt
from .routes import PARENT, Route, attributes_of, route_to

_DEFAULT_PARENT = "project_name:default-otel-project"
_CONTEXT = "braintrust.context_json"
# Routes come from request headers too, so there may be any number of them.
_MAX_REMEMBERED = 1024
_SHUTDOWN_MILLIS = 30_000


class Sender(SpanProcessor):
    def __init__(
        self,
        api_key: str | None = None,
        parent: str | None = None,
        api_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}
        self.api_key = self.headers.pop("authorization", "").partition(" ")[2] or api_key
        self.api_url = api_url and checked_base_url("api_url", api_url)
        self.parent = _checked(self.headers.pop("x-bt-parent", "") or parent or env.text("PARENT") or _DEFAULT_PARENT)
        otlp_headers.remember(self.api_url or env.text("API_URL"), self.headers)
        self._origin = {**Origins(environment).origin, "instrumentation": {"name": "braintrust-python-otel"}}
        self._context = json.dumps({"span_origin": self._origin})
        self._destinations: dict[Route | None, Destination] = {}
        #: By the ids of a resource, a scope and a masking function. The value holds them, so no id is used again.
        self._sources: dict[tuple[int, int, int], tuple[bytes, bytes, object]] = {}

    def on_end(self, span: ReadableSpan) -> None:
        attributes = attributes_of(span)
        self.send(span, attributes, route_to(attributes.get(PARENT)))

    def send(self, span: ReadableSpan, attributes: dict[str, Any], route: Route | None) -> None:
        """`attributes` stand for the span's own, and are changed."""
        self.add_origin(attributes)
        mask = (route.sink.state if route and route.sink else get_state()).masking_function
        known = self._sources.get((id(span.resource), id(span.instrumentation_scope), id(mask)))
        source, scope, _ = known or self._encode_source(span, mask)
        if mask is not None:
            span = rebuilt(span, attributes, mask)
            attributes = attributes_of(span)
        destination = self._destinations.get(route) or self._open(route)
        destination.write_encoded(
            f"{span.context.span_id:016x}", encoding.encode_request(source, scope, span, attributes)
        )

    def add_origin(self, attributes: dict[str, Any]) -> None:
        """What the span's own context says about its origin stands."""
        if _CONTEXT not in attributes:
            attributes[_CONTEXT] = self._context
            return
        try:
            own = json.loads(attributes[_CONTEXT])
            attributes[_CONTEXT] = json.dumps({**own, "span_origin": {**self._origin, **own.get("span_origin", {})}})
        except (ValueError, TypeError, AttributeError):
            pass  # It is no JSON object, and goes as it is.

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Whether all spans so far have arrived."""
        deadline = time.monotonic() + timeout_millis / 1000
        destinations = list(self._destinations.values())
        results = [each.flush(max(0, deadline - time.monotonic())) for each in destinations]
        return all(result.ok for result in results)

    def shutdown(self) -> None:
        # A tracer provider calls this at exit too. There, delivery's own hook decides how long sending may take.
        if threading.main_thread().is_alive():
            self.force_flush(_SHUTDOWN_MILLIS)

    def _encode_source(self, span: ReadableSpan, mask: Mask | None) -> tuple[bytes, bytes, object]:
        resource, scope = span.resource, span.instrumentation_scope
        # Scopes have attributes since OpenTelemetry 1.26.
        both = resource.attributes, getattr(scope, "attributes", {})
        of_resource, of_scope = both if mask is None else (masked_attributes(each, mask) for each in both)
        kept_alive = resource, scope, mask
        encoded = encoding.encode_source(resource, of_resource), encoding.encode_scope(scope, of_scope), kept_alive
        if len(self._sources) >= _MAX_REMEMBERED:
            self._sources.clear()
        self._sources[id(resource), id(scope), id(mask)] = encoded
        return encoded

    def _open(self, route: Route | None) -> Destination:
        """Each route has requests of its own, so that one which the service refuses does not hold up the others."""
        sink = route and route.sink
        account = self._account(sink.destination.account if sink else None)
        destination = Destination.otlp(account, as_header(route.label if route else self.parent), self.headers)
        if len(self._destinations) >= _MAX_REMEMBERED:
            self._destinations.pop(next(iter(self._destinations)), None)
        return self._destinations.setdefault(route, destination)

    def _account(self, of_parent: Account | None) -> Account:
        account = of_parent if of_parent and self.api_key is None else get_state().account(api_key=self.api_key)
        return account_for(replace(account.credential, api_url=self.api_url)) if self.api_url else account


def as_header(parent: str) -> str:
    """A header cannot hold every project's name, but it can hold an export string with that name."""
    container = w3c.container_named(parent)
    fits = parent.isascii() and parent.isprintable() and parent == parent.strip()
    return parent if fits or container is None else to_export(container, legacy=False)


def _checked(parent: str) -> str:
    if w3c.container_named(parent) is None:
        try:
            from_export(parent)
        except ValueError:
            forms = "project_name:NAME, project_id:ID, experiment_id:ID or a string from export()"
            raise ValueError(f"parent must be {forms}, not {parent[:60]!r}") from None
    return parent
