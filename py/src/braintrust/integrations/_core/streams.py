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
    generator = streams.follow(source, call.start_stream(), call.end_stream)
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
    vars(stream)[_CALL] = call, call.start_stream()
    streams.Ending(stream, call.end_stream)
    return stream


@contextmanager
def _reading(stream: Any) -> Iterator[streams.OnItem | None]:
    """The call is taken off meanwhile, as a stream's methods call each other and those of its base class."""
    call, hear = vars(stream).pop(_CALL, (None, None))
    try:
        yield hear
    except BaseException as error:
        if call is not None:
            call.end(error=None if isinstance(error, StopIteration | StopAsyncIteration) else error)
        raise
    if call is not None:
        vars(stream)[_CALL] = call, hear


def _next(method: Any) -> Any:
    def wrapper(stream: Any) -> Any:
        with _reading(stream) as hear:
            chunk = method(stream)
        if hear is not None:
            hear(chunk)
        return chunk

    return wrapper


def _anext(method: Any) -> Any:
    async def wrapper(stream: Any) -> Any:
        with _reading(stream) as hear:
            chunk = await method(stream)
        if hear is not None:
            hear(chunk)
        return chunk

    return wrapper


def _closing(method: Any) -> Any:
    def wrapper(stream: Any) -> Any:
        call, _ = vars(stream).pop(_CALL, (None, None))
        if call is not None:
            call.end()
        return method(stream)

    return wrapper
