"""Which experiment or log a span goes to. The attribute `braintrust.parent` tells the service."""

from typing import Any, NamedTuple

from opentelemetry import baggage, context, trace
from opentelemetry.context import Context

from braintrust._session.state import get_state
from braintrust.tracing import w3c
from braintrust.tracing.places import Place
from braintrust.tracing.sink import Sink

PARENT = w3c.PARENT_MEMBER
#: In a context, the `Place` of the nearest Braintrust span.
PLACE = context.create_key("braintrust-place")


class Route(NamedTuple):
    #: Such as `project_name:shop`.
    label: str
    #: Of the same experiment or log, if this process writes to it too. It has the key and the masking function.
    sink: Sink | None = None


def route_to(label: object) -> Route | None:
    """Labels come from other services too, so one that names nothing is ignored."""
    container = w3c.container_named(label) if isinstance(label, str) else None
    if container is None:
        return None
    # A project's name does not say which organization's it is.
    return Route(str(label), get_state().sinks.get(container[:3]) if container.object_id else None)


def inherited_route(parent_context: Context | None) -> Route | None:
    """The route of a span that starts in this context."""
    current = context.get_current() if parent_context is None else parent_context
    if not current:
        return None
    place = current.get(PLACE)
    if isinstance(place, Place):
        container = place.sink.parent()
        return Route(w3c.label_of(container) or place.sink.export(container), place.sink)
    named = route_to(current.get(PARENT)) or route_to(baggage.get_baggage(PARENT, current))
    return named or route_to(label_on(trace.get_current_span(current)))


def label_on(span: trace.Span) -> object:
    return attributes_of(span).get(PARENT)


def attributes_of(span: object) -> dict[str, Any]:
    """A copy, which is also the fastest way to read them. Only the SDK's spans show theirs."""
    copy: dict[str, Any] = getattr(span, "attributes", {}).copy()
    return copy
