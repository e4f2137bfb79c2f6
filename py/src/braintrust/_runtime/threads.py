"""Runs blocking work beside the caller."""

import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from .process import threading_model

if TYPE_CHECKING:
    from concurrent.futures import Future

P = ParamSpec("P")
T = TypeVar("T")


def start_thread(work: Callable[[], object], role: str) -> threading.Thread | None:
    """A daemon thread, so that it cannot hold up the program's exit.

    None if no thread can start: some versions of Python refuse while they exit, and others would hang.
    """
    if sys.is_finalizing():
        return None
    home, never = (os.getpid(), threading_model()), threading.Lock()

    def run() -> None:
        work()
        if (os.getpid(), threading_model()) != home:
            # `threading` would print an error at the end of a thread from before gevent's patch, or its fork.
            never.acquire()
            never.acquire()

    thread = threading.Thread(target=run, name=f"braintrust-{role}", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


def in_context(work: Callable[[], T]) -> Callable[[], T]:
    """`work`, bound to a copy of the caller's context."""
    return functools.partial(contextvars.copy_context().run, work)


def in_background(work: Callable[[], T]) -> "Future[T]":
    """Start `work` on a thread, in the caller's context."""
    from concurrent.futures import Future

    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    if start_thread(in_context(run), "call") is None:
        run()
    return future


async def in_thread(work: Callable[[], T]) -> T:
    """Await `work` on a thread of its own.

    The loop's executor has a few more threads than there are CPUs. Calls that wait for minutes would queue up
    behind each other there, starve the program's own work, and hold up its exit.
    """
    import asyncio

    return await asyncio.wrap_future(in_background(work))


def on_worker_thread(
    function: Callable[P, T], then: Callable[[T], object] | None = None
) -> Callable[P, Coroutine[Any, Any, T]]:
    """`function` as `<name>_async`. `then` is given its result, on the same thread."""

    @functools.wraps(function)
    async def coroutine(*args: P.args, **kwargs: P.kwargs) -> T:
        def work() -> T:
            result = function(*args, **kwargs)
            if then is not None:
                then(result)
            return result

        return await in_thread(work)

    coroutine.__name__ = coroutine.__qualname__ = f"{function.__name__}_async"
    coroutine.__doc__ = (
        f"Run `{function.__name__}` on a worker thread. Cancelling the await does not stop a request under way."
    )
    return coroutine
