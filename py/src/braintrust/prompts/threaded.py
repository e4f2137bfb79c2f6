"""Coroutine forms of blocking functions."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def on_worker_thread(
    function: Callable[P, T], then: Callable[[T], object] | None = None
) -> Callable[P, Coroutine[Any, Any, T]]:
    """`function` as `<name>_async`. `then` is given its result, on the same thread."""

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        result = function(*args, **kwargs)
        if then is not None:
            then(result)
        return result

    @functools.wraps(function)
    async def coroutine(*args: P.args, **kwargs: P.kwargs) -> T:
        import asyncio

        return await asyncio.to_thread(call, *args, **kwargs)

    coroutine.__name__ = coroutine.__qualname__ = f"{function.__name__}_async"
    coroutine.__doc__ = (
        f"Run `{function.__name__}` on a worker thread. Cancelling the await does not stop a request under way."
    )
    return coroutine
