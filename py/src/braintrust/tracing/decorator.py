"""`@traced`: a span for each call of a function, coroutine or generator."""

import functools
import inspect
import sys
import time
from collections.abc import Callable, Coroutine
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, TypeVar, overload

from braintrust._rows.plain import Plain

from . import current
from .capturing import Items, Parameters
from .context import open_span
from .generator_function import GeneratorFunction
from .live_span import LiveSpan
from .span import Span
from .streams import Ending, follow

F = TypeVar("F", bound=Callable[..., Any])
_SPAN_ARGUMENTS = ("name", "type", "span_attributes", "start_time", "set_current", "parent", "propagated_event")


@overload
def traced(function: F, /) -> F: ...
@overload
def traced(*span_args: Any, notrace_io: bool = False, **span_kwargs: Any) -> Callable[[F], F]: ...
def traced(*span_args: Any, notrace_io: bool = False, **span_kwargs: Any) -> Any:
    """Trace each call. It takes the arguments of `start_span`, and logs `input` and `output` unless `notrace_io`."""
    if span_args and (callable(span_args[0]) or isinstance(span_args[0], classmethod | property)):
        return _wrap(span_args[0], span_kwargs, not notrace_io)
    options = {**dict(zip(_SPAN_ARGUMENTS[: len(span_args)], span_args, strict=True)), **span_kwargs}
    return lambda function: _wrap(function, options, not notrace_io)


def _wrap(function: Any, options: dict[str, Any], logs_io: bool) -> Any:
    if isinstance(function, classmethod | staticmethod):
        return type(function)(_wrap(function.__func__, options, logs_io))
    if isinstance(function, property):
        return function.getter(_wrap(function.fget, options, logs_io))
    tracer = _Tracer(function, options, logs_io)
    definition = _definition(function)
    if inspect.isgeneratorfunction(definition) or inspect.isasyncgenfunction(definition):
        return GeneratorFunction(_plain(function, tracer), function, definition)
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(definition)
    return functools.wraps(function)((_coroutine if is_async else _plain)(function, tracer))


def _definition(function: Any) -> Any:
    """The function that runs when a partial or an object with `__call__` is called."""
    while isinstance(function, functools.partial):
        function = function.func
    return function if hasattr(function, "__code__") else type(function).__call__


class _Tracer:
    def __init__(self, function: Any, options: dict[str, Any], logs_io: bool) -> None:
        self.logs_io = logs_io
        name = options.get("name") or getattr(function, "__name__", type(function).__name__)
        self._event = {**options, "name": name, "type": options.get("type") or "function"}
        self._arguments = [self._event.pop(argument, None) for argument in (*_SPAN_ARGUMENTS, "state")]
        self._parameters = Parameters(function)
        # Without options, a span's row holds nothing of the user's but what is captured, and needs no other check.
        self._is_plain = options.keys() <= {"name", "type"} and all(type(each) is str for each in self._arguments[:2])

    def start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span:
        event = Plain() if self._is_plain else self._event.copy()
        if self.logs_io:
            event["input"] = self._parameters.input_of(args, kwargs)
        return open_span(event, *self._arguments)

    def finish(self, span: LiveSpan, result: Any, args: tuple[Any, ...]) -> Any:
        """What the caller gets. The span of a generator or a streaming response lasts until that ends."""
        if type(result) is AsyncGeneratorType or (type(result) is GeneratorType and not inspect.isawaitable(result)):
            return _GeneratorRun(span, self.logs_io).follow(result)
        output = self._parameters.output_of(result, args) if self.logs_io else None
        if "starlette.responses" in sys.modules and _is_streaming_response(result):
            # Its body runs after the endpoint has returned. It may be a large file, so it is not logged.
            span.log(output=output)
            result.body_iterator = _GeneratorRun(span, False).follow(result.body_iterator)
        else:
            span.end_with(Plain() if output is None else Plain(output=output))
        return result


def _is_streaming_response(value: Any) -> bool:
    kind = getattr(sys.modules["starlette.responses"], "StreamingResponse", ())
    return issubclass(type(value), kind) and type(getattr(value, "body_iterator", None)) is AsyncGeneratorType


def _plain(function: Any, tracer: _Tracer) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        span = tracer.start(args, kwargs)
        if not isinstance(span, LiveSpan):
            return function(*args, **kwargs)
        block = current.enter(span) if span.may_be_current else None
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            span.end_with({}, None, error)
            raise
        finally:
            if block is not None:
                current.leave(block, True)
        if type(result) is CoroutineType:
            return _awaited_in(span, result, tracer, args)
        return tracer.finish(span, result, args)

    return wrapper


def _awaited_in(span: LiveSpan, coroutine: Any, tracer: _Tracer, args: tuple[Any, ...]) -> Coroutine[Any, Any, Any]:
    """For an `async def` under a plain decorator. Its work, and its failure, come after the call has returned."""
    returned = time.time()

    async def run() -> Any:
        if_never_awaited.cancel()
        return await _coroutine(lambda *_: coroutine, tracer, span)(*args)

    def end(error: BaseException | None, was_dropped: bool) -> None:
        coroutine.close()
        span.end_with({}, returned, error)

    ours = run()
    ours.__name__, ours.__qualname__ = coroutine.__name__, coroutine.__qualname__  # type: ignore[attr-defined]
    if_never_awaited = Ending(ours, end)
    return ours


def _coroutine(function: Any, tracer: _Tracer, started: Span | None = None) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        span = tracer.start(args, kwargs) if started is None else started
        if not isinstance(span, LiveSpan):
            return await function(*args, **kwargs)
        block = current.enter(span) if span.may_be_current else None
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            span.end_with({}, None, error)
            raise
        finally:
            if block is not None:
                current.leave(block, True)
        return tracer.finish(span, result, args)

    return wrapper


class _GeneratorRun:
    """Ends a generator's span, with its items as the output."""

    def __init__(self, span: LiveSpan, logs_io: bool) -> None:
        self._span = span
        self._items = Items(span.name) if logs_io else None
        self._last_heard = time.time()

    def follow(self, generator: Any) -> Any:
        scope = current.Resumable(self._span if self._span.may_be_current else None)
        return follow(generator, self._add, self._end, scope)

    def _add(self, item: Any) -> None:
        self._last_heard = time.time()
        if self._items is not None:
            self._items.add(item)

    def _end(self, error: BaseException | None, was_dropped: bool) -> None:
        output = self._items and self._items.output
        self._span.end_with(
            {} if output is None else {"output": output}, self._last_heard if was_dropped else None, error
        )
