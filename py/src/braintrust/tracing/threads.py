"""Carries the current span, logger and experiment into threads and pools."""

import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from braintrust._runtime import env

T = TypeVar("T")
_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


class TracedThreadPoolExecutor(ThreadPoolExecutor):
    """Runs each task in a copy of the submitter's context, so its spans nest under the submitter's."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return super().submit(_in_this_context(fn), *args, **kwargs)


def _in_this_context(function: Callable[..., T]) -> Callable[..., T]:
    """Each call gets a copy of its own, because only one thread at a time can be in a context."""
    context = contextvars.copy_context()
    return lambda *args, **kwargs: context.copy().run(function, *args, **kwargs)


@functools.cache
def instrument() -> None:
    """Make every thread and thread pool do the same, while `BRAINTRUST_INSTRUMENT_THREADS` is on.

    A pool's own threads start in an empty context. They outlive the span that happened to be current then.
    """
    from multiprocessing.pool import ThreadPool

    _patch(threading.Thread, "start", _start)
    _patch(ThreadPoolExecutor, "submit", _submit)
    _patch(ThreadPool, "__init__", lambda method, *args, **kwargs: contextvars.Context().run(method, *args, **kwargs))
    for name in _POOL_METHODS:
        _patch(ThreadPool, name, _pool_call)


def _patch(owner: type, name: str, call: Callable[..., Any]) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return call(method, *args, **kwargs) if env.flag("INSTRUMENT_THREADS") else method(*args, **kwargs)

    setattr(owner, name, patched)


def _start(start: Callable[..., None], thread: Any, /) -> None:
    # The SDK's own threads serve every caller, and must not keep one caller's deadline.
    if thread.ident is None and not thread.name.startswith("braintrust-"):
        run = _in_this_context(thread.run)

        def run_once() -> None:
            del thread.run  # Or the thread would refer to itself, and keep the context.
            run()

        thread.run = run_once
    start(thread)


def _submit(submit: Callable[..., T], pool: object, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> T:
    if type(pool).__name__ == "InterpreterPoolExecutor":
        return submit(pool, fn, *args, **kwargs)  # No context can go to another interpreter.
    return contextvars.Context().run(submit, pool, _in_this_context(fn), *args, **kwargs)


def _pool_call(method: Callable[..., T], pool: object, /, func: Callable[..., Any], *args: Any, **kwargs: Any) -> T:
    return method(pool, _in_this_context(func), *args, **kwargs)
