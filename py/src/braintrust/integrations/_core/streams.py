"""Hands a call the chunks of its stream, and ends it however the stream does."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from braintrust.tracing import streams

from .call import Call

_CALL = "_braintrust_call"
_followed_classes: set[type] = set()


def follow(call: Call, source: Any) -> Any:
    """A generator of the same chunks, sync or async as the source is."""
    call.start_stream()
    generator = streams.follow(source, call.add, call.end_stream)
    if hasattr(source, "__anext__"):
        # The event loop closes a dropped generator only on a later turn, and the program may flush before that.
        streams.Ending(generator, call.end_stream)
    return generator


def follow_in_place(call: Call, stream: Any) -> Any:
    """For a stream that is its own iterator, so that it keeps its type. Its class is patched, once."""
    if not hasattr(stream, "__dict__"):
        return follow(call, stream)
    kind = type(stream)
    if kind not in _followed_classes:
        _followed_classes.add(kind)
        for name, wrap in (("__next__", _next), ("__anext__", _anext), ("close", _closing), ("aclose", _closing)):
            if hasattr(kind, name):
                setattr(kind, name, functools.wraps(getattr(kind, name))(wrap(getattr(kind, name))))
    call.start_stream()
    vars(stream)[_CALL] = call
    streams.Ending(stream, call.end_stream)
    return stream


@contextmanager
def _reading(stream: Any) -> Iterator[Call | None]:
    """The call is taken off meanwhile, as a stream's methods call each other and those of its base class."""
    call = vars(stream).pop(_CALL, None)
    try:
        yield call
    except BaseException as error:
        if call is not None:
            call.end(error=None if isinstance(error, StopIteration | StopAsyncIteration) else error)
        raise
    if call is not None:
        vars(stream)[_CALL] = call


def _next(method: Any) -> Any:
    def wrapper(stream: Any) -> Any:
        with _reading(stream) as call:
            chunk = method(stream)
        if call is not None:
            call.add(chunk)
        return chunk

    return wrapper


def _anext(method: Any) -> Any:
    async def wrapper(stream: Any) -> Any:
        with _reading(stream) as call:
            chunk = await method(stream)
        if call is not None:
            call.add(chunk)
        return chunk

    return wrapper


def _closing(method: Any) -> Any:
    def wrapper(stream: Any) -> Any:
        if (call := vars(stream).pop(_CALL, None)) is not None:
            call.end()
        return method(stream)

    return wrapper
