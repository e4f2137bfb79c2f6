"""Carries a trace between OpenTelemetry and Braintrust, across processes."""

import logging
from collections.abc import Mapping
from contextvars import Token
from typing import Any

from opentelemetry import baggage, context, propagate, trace
from opentelemetry.context import Context
from opentelemetry.propagators.textmap import TextMapPropagator

from braintrust.tracing import w3c
from braintrust.tracing.parents import from_export, to_export

from .bridge import hex_ids, stand_in
from .routes import PARENT, PLACE, label_on

_log = logging.getLogger("braintrust")


def context_from_span_export(export_str: str) -> Context:
    """A context whose spans are children of the exported span, and go to its experiment or log."""
    parent = from_export(export_str)
    above = stand_in(parent.root_span_id, parent.span_id, w3c.Upstream(), is_remote=True)
    if parent.span_id and above is trace.INVALID_SPAN:
        raise ValueError("The span has legacy ids, which OpenTelemetry cannot hold. Unset BRAINTRUST_LEGACY_IDS.")
    made = context.set_value(PLACE, None, context.set_value(PARENT, None, trace.set_span_in_context(above)))
    label = w3c.label_of(parent)
    return baggage.set_baggage(PARENT, label, made) if label else made


def parent_from_headers(headers: Mapping[str, Any], propagator: TextMapPropagator | None = None) -> str | None:
    """A `parent=` for `start_span`, or None unless the headers name both a span and its experiment or log."""
    carrier = {name.lower(): value for name, value in headers.items()}
    found = (propagator or propagate.get_global_textmap()).extract({**headers, **carrier}, Context())
    above = trace.get_current_span(found).get_span_context()
    container = w3c.container_named(str(baggage.get_baggage(PARENT, found)))
    if not above.is_valid or container is None:
        return None
    span_id, root_span_id = hex_ids(above)
    return to_export(container._replace(row_id=span_id, span_id=span_id, root_span_id=root_span_id), legacy=False)


def add_parent_to_baggage(parent: str, ctx: Context | None = None) -> Token[Context]:
    """Attach baggage that sends later spans, here and in services that are called, to `parent`. Detach the token."""
    return context.attach(baggage.set_baggage(PARENT, parent, ctx))


def add_span_parent_to_baggage(span: trace.Span, ctx: Context | None = None) -> Token[Context] | None:
    """The same, with the `braintrust.parent` attribute of a span. None if it has none."""
    parent = label_on(span)
    if not parent:
        _log.warning("The span has no %s attribute, so no baggage was added", PARENT)
        return None
    return add_parent_to_baggage(str(parent), ctx)
