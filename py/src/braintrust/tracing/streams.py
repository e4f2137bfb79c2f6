"""Follows a sync or async stream for a span: each item as it passes, then one ending, however the stream ends."""

import os
import sys
import weakref
from collections.abc import AsyncGenerator, Callable, Generator
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from braintrust._runtime import process

from .current import Resumable
from .faults import report

OnItem = Callable[[Any], object]
#: Gets the exception that ended the stream, if any, and whether its reader just dropped it. If so, the time since
#: the last item is no part of the work.
OnEnd = Callable[[BaseException | None, bool], object]


class Ending:
    """Calls `on_end` once: when it is told to, else when `stream` is collected or the process ends.

    It is for a stream that has to keep its type, and so cannot be replaced by `follow`. `on_end` must not refer
    to the stream, which would then never be collected.
    """

    __slots__ = ("_on_end", "_pid", "_stream")

    def __init__(self, stream: object, on_end: OnEnd) -> None:
        self._on_end = [on_end]
        self._pid = os.getpid()
        self._stream: object = weakref.ref(stream, lambda _: self._dropped(None))
        process.unfinished[self] = self._dropped

    def __call__(self, error: BaseException | None = None, was_dropped: bool = False) -> None:
        """The exceptions that say that a stream is exhausted or closed are no errors."""
        try:
            on_end = self._on_end.pop()  # Atomic, so two threads cannot both get it.
        except IndexError:
            return
        self.cancel()
        try:
            on_end(
                None if isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit) else error, was_dropped
            )
        except Exception as fault:
            report("end the span of a stream", fault)

    def cancel(self) -> None:
        """Never call `on_end`."""
        self._on_end.clear()
        self._stream = None
        process.unfinished.pop(self, None)

    def _dropped(self, reason: BaseException | None) -> None:
        # The parent of a forked child may still be reading.
        if os.getpid() == self._pid:
            self(reason, True)


def follow(source: Any, on_item: OnItem, on_end: OnEnd, scope: Resumable | None = None) -> Any:
    """A generator of the items of the iterator `source`, async if that is. What is sent or thrown reaches `source`.

    `on_item` sees each item first, and must not raise. `on_end` is called once: at exhaustion, an error, `close`,
    cancellation, garbage collection or exit, even if nothing was read. `scope` is entered while `source` runs.
    """
    run = _Run(source, on_end)
    is_async = hasattr(source, "__anext__")
    generator: Any = (_async_items if is_async else _items)(run, on_item, scope)
    run.generator = weakref.ref(generator)
    if not is_async:
        next(generator)  # Into its `try`, so that it hears a `close()` that comes before the first item.
    if isinstance(source, GeneratorType | AsyncGeneratorType):
        generator.__name__, generator.__qualname__ = source.__name__, source.__qualname__
    return generator


class _Run:
    """Only the following generator holds it, so it is collected when that can run no more, started or not."""

    __slots__ = ("__weakref__", "end", "generator", "source")
    generator: Callable[[], object]

    def __init__(self, source: Any, on_end: OnEnd) -> None:
        self.source = source
        self.end = Ending(self, on_end)

    def was_dropped(self) -> bool:
        """Python clears the weak references to a generator before it closes it as garbage."""
        return self.generator() is None


def _items(run: _Run, on_item: OnItem, scope: Resumable | None) -> Generator[Any, Any, Any]:
    step: Any
    item = None
    try:
        while True:
            try:
                argument = yield item
            except BaseException as thrown:
                step, argument = _pass_on, (run, thrown)
            else:
                step, argument = (next, run.source) if argument is None else (run.source.send, argument)
            item = step(argument) if scope is None else scope.call(step, argument)
            on_item(item)
    except StopIteration as stop:
        run.end()
        return stop.value
    except BaseException as error:
        run.end(error, run.was_dropped())
        raise
    finally:
        argument = None  # It may hold the exception, whose traceback holds this frame.


def _pass_on(run_and_thrown: tuple[_Run, BaseException]) -> Any:
    run, thrown = run_and_thrown
    if run.was_dropped():
        run.source = None  # This closes a generator, unless the program holds it too and may read on.
    elif hasattr(run.source, "throw"):
        return run.source.throw(thrown)
    elif hasattr(run.source, "close"):
        run.source.close()
    raise thrown


async def _async_items(run: _Run, on_item: OnItem, scope: Resumable | None) -> AsyncGenerator[Any, Any]:
    source = run.source
    try:
        step, is_ours = _first_step(source)
        while True:
            if scope is None:
                item = await step
            else:
                with scope:
                    item = await step
            on_item(item)
            try:
                sent = yield item
            except BaseException as thrown:
                if run.was_dropped() and not is_ours:
                    raise
                step = source.athrow(thrown) if hasattr(source, "athrow") else _close_and_raise(source, thrown)
            else:
                step = source.__anext__() if sent is None else source.asend(sent)
    except StopAsyncIteration:
        run.end()
    except BaseException as error:
        run.end(error, run.was_dropped())
        raise
    finally:
        step = None  # It may hold the exception, whose traceback holds this frame.


def _first_step(source: Any) -> tuple[Any, bool]:
    """The awaitable of the first item, and whether `source` is a generator that only we will close.

    An event loop closes each abandoned generator that it has seen start, all at once. It must see only ours, or it
    would close `source` while we do, and report that.
    """
    hooks = sys.get_asyncgen_hooks()
    started: list[object] = []
    if isinstance(source, AsyncGeneratorType):
        sys.set_asyncgen_hooks(firstiter=started.append, finalizer=lambda _: None)
    try:
        return source.__anext__(), bool(started)
    finally:
        sys.set_asyncgen_hooks(*hooks)


async def _close_and_raise(source: Any, thrown: BaseException) -> None:
    if hasattr(source, "aclose"):
        await source.aclose()
    raise thrown
