"""Which span is current. Nothing else reads or sets that."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol

from braintrust._runtime import env

from .blocks import Block, BlockVar
from .faults import report
from .places import Place
from .sink import Sink
from .span import NOOP_SPAN, Span


class SharedContext(Protocol):
    """Another tracing library's current span, kept in step with ours. No method may raise."""

    def current(self, ours: Span) -> Span:
        """`ours`, or a stand-in for the library's span if that became current later."""

    def place(self, sink: Sink) -> Place | None:
        """In `sink`, the place under the library's current span, if that is one of its own."""

    def set(self, span: Span) -> None:
        """Make `span` the library's current span."""

    def save(self) -> object:
        """The library's context, for `restore`."""

    def restore(self, saved: object) -> None:
        """Go back to a saved context, which may be that of another task or thread."""


_spans: BlockVar[Span] = BlockVar("braintrust_span", NOOP_SPAN)
_shared: SharedContext | None = None


def follow_setting() -> None:
    """Share the current span with OpenTelemetry or not, as `BRAINTRUST_OTEL_COMPAT` now says."""
    global _shared
    try:
        # By name, because that package is built on this one.
        _shared = import_module("braintrust.otel.compat").OtelContext() if env.flag("OTEL_COMPAT") else None
    except ImportError as error:
        report("share the current span with OpenTelemetry, which BRAINTRUST_OTEL_COMPAT asks for", error)


def shared_place(sink: Sink) -> Place | None:
    return None if _shared is None else _shared.place(sink)


def get() -> Span:
    span = _spans.innermost().value
    return span if _shared is None else _shared.current(span)


def enter(span: Span) -> Block[Span]:
    """Make `span` current in this task or thread, until `leave`."""
    block = _spans.enter(span)
    if _shared is not None:
        block.saved = _shared.save()
        _shared.set(span)
    return block


def is_innermost(block: Block[Span]) -> bool:
    return _spans.innermost() is block


def own_block(blocks: list[Block[Span]]) -> Block[Span]:
    """Of the blocks of a span that was entered several times, the one that this context entered last."""
    return next((block for block in _spans.open_blocks() if block in blocks), blocks[-1])


def leave(block: Block[Span], with_inner: bool = False) -> None:
    """End a block, from any context. Blocks that are still open inside it stay current, unless `with_inner`."""
    if _spans.leave(block, with_inner) and _shared is not None:
        _shared.restore(block.saved)


class Resumable:
    """What is current for code that runs in steps, like a generator. Enter it for each step, in any context.

    The code between its steps does not see its spans, nor does it see theirs.
    """

    __slots__ = ("_inner", "_shared_inner", "_shared_outer", "_token")

    def __init__(self, span: Span | None) -> None:
        """It starts in `span`, else in what is current now."""
        block = None if span is None else enter(span)
        self._inner = _spans.innermost()
        self._shared_inner = self._shared_outer = None if _shared is None else _shared.save()
        if block is not None:
            leave(block)

    def call(self, step: Callable[[Any], Any], argument: Any) -> Any:
        """A step that cannot be suspended, at half the cost of a `with` block."""
        if _shared is not None:
            with self:
                return step(argument)
        variable = _spans.variable
        token = variable.set(self._inner)
        try:
            return step(argument)
        finally:
            self._inner = variable.get()
            variable.reset(token)

    def __enter__(self) -> None:
        self._token = _spans.variable.set(self._inner)
        if _shared is not None:
            self._shared_outer = _shared.save()
            _shared.restore(self._shared_inner)

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        inner = _spans.variable.get()
        try:
            _spans.variable.reset(self._token)
        except ValueError:
            return  # A coroutine that is collected as garbage is closed in whichever context is running.
        self._inner = inner
        if _shared is not None:
            self._shared_inner = _shared.save()
            _shared.restore(self._shared_outer)
