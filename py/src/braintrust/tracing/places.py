"""Where in a trace a new span goes."""

from collections.abc import Mapping
from typing import Any

from braintrust._session.state import BraintrustState

from . import w3c
from .parents import from_export
from .sink import Sink

_NO_UPSTREAM = w3c.Upstream()


class Place:
    """A container, and in it the span to start under, if any."""

    __slots__ = ("propagated", "root_span_id", "sink", "span_id", "upstream")

    def __init__(
        self,
        sink: Sink,
        span_id: str | None = None,
        root_span_id: str | None = None,
        propagated: dict[str, Any] | None = None,
        upstream: w3c.Upstream = _NO_UPSTREAM,
    ) -> None:
        self.sink = sink
        self.span_id = span_id
        self.root_span_id = root_span_id
        self.propagated = propagated
        self.upstream = upstream


def place_under(parent: str | Mapping[str, str], state: BraintrustState, usual: Sink | None) -> Place | None:
    """Where the children of a remote parent go. Headers that name no container put them in `usual`."""
    if isinstance(parent, str):
        known = from_export(parent)
        return Place(Sink.of(known, state, usual), known.span_id, known.root_span_id, known.propagated_event)
    if not isinstance(parent, Mapping):
        raise ValueError(f"parent must come from export() or extract_trace_context(), got {type(parent).__name__}")
    incoming = w3c.read(parent)
    if incoming is None:
        return None
    container = incoming.container
    sink = Sink.of(container._replace(root_span_id=incoming.root_span_id), state, usual) if container else usual
    return Place(sink, incoming.span_id, incoming.root_span_id, None, incoming.upstream) if sink else None
