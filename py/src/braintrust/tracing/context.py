"""Tracing without a handle: spans start under whatever is current."""

from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from braintrust._session.state import BraintrustState, get_state

from . import current, links
from .blocks import BlockVar
from .container import SpanContainer
from .live_span import LiveSpan
from .parents import Parent, from_export
from .places import Place, place_under
from .sink import Sink
from .span import NOOP_SPAN, ParentArgument, Span

if TYPE_CHECKING:
    from .logger import Logger

_parent: BlockVar[ParentArgument] = BlockVar("braintrust_parent", None)


def current_span(state: BraintrustState | None = None) -> Span:
    """The span whose `with` block is running, or `NOOP_SPAN`. It is the same for every `state`."""
    return current.get()


def current_logger() -> "Logger | None":
    logger: Logger | None = get_state().current_logger
    return logger


@contextmanager
def parent_context(parent: ParentArgument, state: BraintrustState | None = None) -> Iterator[None]:
    """Make `parent` the parent of spans that start in the block outside any other span."""
    block = _parent.enter(parent)
    try:
        yield
    finally:
        _parent.leave(block, with_inner=True)


@contextmanager
def outside_any_trace() -> Iterator[None]:
    """Run a block with no current span or parent. No span stays current after it."""
    block = current.enter(NOOP_SPAN)
    try:
        with parent_context(None):
            yield
    finally:
        current.leave(block, with_inner=True)


def start_span(
    name: str | None = None,
    type: str | None = None,
    span_attributes: Mapping[str, Any] | None = None,
    start_time: float | None = None,
    set_current: bool | None = None,
    parent: ParentArgument = None,
    propagated_event: dict[str, Any] | None = None,
    state: BraintrustState | None = None,
    **event: Any,
) -> Span:
    """Start a span under `parent`, else the current span, `parent_context`, experiment or logger, else `NOOP_SPAN`."""
    return open_span(event, name, type, span_attributes, start_time, set_current, parent, propagated_event, state)


def open_span(
    event: dict[str, Any],
    name: str | None,
    type: str | None,
    span_attributes: Mapping[str, Any] | None,
    start_time: float | None,
    set_current: bool | None,
    parent: ParentArgument,
    propagated_event: dict[str, Any] | None,
    state: BraintrustState | None,
) -> Span:
    """`start_span` without the cost of passing keywords on."""
    if parent:
        current.follow_setting()  # A worker that only continues traces has no logger to have done so.
    under = _find_parent(parent, get_state(state))
    if isinstance(under, LiveSpan):
        under = under._place
    if isinstance(under, Place):
        return LiveSpan(under, name, type, span_attributes, start_time, set_current, propagated_event, event)
    return under.start_span(name, type, span_attributes, start_time, set_current, None, propagated_event, **event)


def current_parent_export() -> str:
    """The export string of what `start_span` would start under, or "" if nothing is being traced."""
    under = _find_parent(None, get_state())
    if not isinstance(under, Place):
        return under.export()
    # Headers carry no row id, and nothing reads the one in a parent.
    parent = under.sink.parent(under.root_span_id)._replace(
        row_id=under.span_id, span_id=under.span_id, root_span_id=under.root_span_id, propagated_event=under.propagated
    )
    return under.sink.export(parent)


def current_place() -> Place | None:
    """Where `start_span` would start a span, or None if nothing is being traced."""
    under = _find_parent(None, get_state())
    if isinstance(under, LiveSpan):
        return under._place
    return under._root if isinstance(under, SpanContainer) else under if isinstance(under, Place) else None


def _find_parent(parent: ParentArgument, state: BraintrustState) -> Span | SpanContainer | Place:
    span = current.get()
    is_in_span = span is not NOOP_SPAN
    if not parent and is_in_span:
        return span
    container: SpanContainer | None = state.current_container()
    parent = parent or _parent.innermost().value
    usual = span if is_in_span else container or NOOP_SPAN
    return (parent and place_under(parent, state, _sink_in(usual))) or usual


def _sink_in(holder: object) -> Sink | None:
    return holder._sink if isinstance(holder, LiveSpan | SpanContainer) else None


def _sink_of(parent: Parent) -> Sink:
    state = get_state()
    return Sink.of(parent, state, _sink_in(current.get()) or _sink_in(state.current_container()))


def update_span(exported: str, **event: Any) -> None:
    """Merge fields into the span that `exported` names. If another process made it, that one must have flushed."""
    if event.get("id") is not None:
        raise ValueError("id cannot be given: the export string names the row")
    parent = from_export(exported)
    if parent.row_id is None:
        raise ValueError("The export string names an experiment or a logger, not a span")
    span_ids = {"span_id": parent.span_id, "root_span_id": parent.root_span_id}
    for name, value in span_ids.items():
        if event.get(name) not in (None, value):
            raise ValueError(f"{name} is {event[name]!r}, but that of the exported span is {value!r}")
    _sink_of(parent).update(parent.row_id, {**event, **span_ids})


def inject_trace_context(
    carrier: MutableMapping[str, str] | None = None, span: Span | None = None
) -> MutableMapping[str, str]:
    """Add the W3C trace headers of `span`, or of the current span, to `carrier`, and return it."""
    return (span or current.get()).inject(carrier)


def permalink(slug: str, org_name: str | None = None, app_url: str | None = None) -> str:
    """The link to the span that an export string names. It may log in, and gives a placeholder if that fails."""
    if not slug:
        return links.NOOP_LINK
    try:
        parent = from_export(slug)
        destination = _sink_of(parent).destination
    except ValueError as error:
        return links.error_link(str(error))
    return links.span_link(destination, parent.row_id, may_request=True, org_name=org_name, app_url=app_url)
