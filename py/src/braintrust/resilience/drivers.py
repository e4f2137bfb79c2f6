"""Runs logic that is written once, without I/O, for blocking and for async callers.

A flow is a generator. It yields each step that would do I/O, as a function without arguments, and gets back the step's
result or exception. The steps of an async client return awaitables.
"""

from collections.abc import Callable, Coroutine, Generator
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Flow = Generator[Callable[[], Any], Any, T]


def run(flow: Flow[T]) -> T:
    try:
        step = next(flow)
        while True:
            try:
                result = step()
            except BaseException as error:
                step = flow.throw(error)
            else:
                step = flow.send(result)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


async def run_async(flow: Flow[T]) -> T:
    try:
        step = next(flow)
        while True:
            try:
                result = await step()
            except BaseException as error:
                step = flow.throw(error)
            else:
                step = flow.send(result)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


def blocking(flow: Callable[P, Flow[T]]) -> Callable[P, T]:
    """The function that runs a flow. It has the flow's name, without a leading underscore."""

    @wraps(flow)
    def function(*args: P.args, **kwargs: P.kwargs) -> T:
        return run(flow(*args, **kwargs))

    function.__name__ = flow.__name__.lstrip("_")
    return function


def awaited(flow: Callable[P, Flow[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """`blocking` for an async client."""

    @wraps(flow)
    async def function(*args: P.args, **kwargs: P.kwargs) -> T:
        return await run_async(flow(*args, **kwargs))

    function.__name__ = flow.__name__.lstrip("_")
    return function
