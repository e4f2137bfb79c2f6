"""`@traced`: a span for each call of a function, coroutine or generator."""

import functools
import inspect
import sys
import time
from collections.abc import Callable
from types import AsyncGeneratorType, GeneratorType
from typing import Any, TypeVar, overload

from . import current
from .capturing import Items, Parameters
from .context import start_span
from .generator_function import GeneratorFunction
from .live_span import LiveSpan
from .span import Span
from .streams import follow

F = TypeVar("F", bound=Callable[..., Any])
_SPAN_ARGUMENTS = ("name", "type", "span_attributes", "start_time", "set_current", "parent", "propagated_event")


@overload
def traced(function: F, /) -> F: ...
@overload
def traced(*span_args: Any, notrace_io: bool = False, **span_kwargs: Any) -> Callable[[F], F]: ...
def traced(*span_args: Any, notrace_io: bool = False, **span_kwargs: Any) -> Any:
    """Trace each call. It takes the arguments of `start_span`, and logs `input` and `output` unless `notrace_io`."""
    if span_args and (callable(span_args[0]) or isinstance(span_args[0], classmethod)):
        return _wrap(span_args[0], span_kwargs, not notrace_io)
    options = {**dict(zip(_SPAN_ARGUMENTS[: len(span_args)], span_args, strict=True)), **span_kwargs}
    return lambda function: _wrap(function, options, not notrace_io)


def _wrap(function: Any, options: dict[str, Any], logs_io: bool) -> Any:
    if isinstance(function, classmethod | staticmethod):
        return type(function)(_wrap(function.__func__, options, logs_io))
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
        self._options = {**options, "name": name, "type": options.get("type") or "function"}
        self._parameters = Parameters(function)

    def start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span:
        if self.logs_io:
            return start_span(**{**self._options, "input": self._parameters.input_of(args, kwargs)})
        return start_span(**self._options)

    def finish(self, span: LiveSpan, result: Any, args: tuple[Any, ...]) -> Any:
        """What the caller gets. The span of a generator or a streaming response lasts until that ends."""
        if type(result) is GeneratorType or type(result) is AsyncGeneratorType:
            return _GeneratorRun(span, self.logs_io).follow(result)
        output = self._parameters.output_of(result, args) if self.logs_io else None
        if _is_streaming_response(result):
            # Its body runs after the endpoint has returned. It may be a large file, so it is not logged.
            span.log(output=output)
            result.body_iterator = _GeneratorRun(span, False).follow(result.body_iterator)
        else:
            span.end_with({} if output is None else {"output": output})
        return result


def _is_streaming_response(value: Any) -> bool:
    kind = getattr(sys.modules.get("starlette.responses"), "StreamingResponse", None)
    return (
        kind is not None
        and issubclass(type(value), kind)
        and type(getattr(value, "body_iterator", None)) is AsyncGeneratorType
    )


def _plain(function: Any, tracer: _Tracer) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        span = tracer.start(args, kwargs)
        if not isinstance(span, LiveSpan):
            return function(*args, **kwargs)
        with _Call(span):
            result = function(*args, **kwargs)
        return tracer.finish(span, result, args)

    return wrapper


def _coroutine(function: Any, tracer: _Tracer) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        span = tracer.start(args, kwargs)
        if not isinstance(span, LiveSpan):
            return await function(*args, **kwargs)
        with _Call(span):
            result = await function(*args, **kwargs)
        return tracer.finish(span, result, args)

    return wrapper


class _Call:
    """Like the span's own block, but only an exception ends the span."""

    __slots__ = ("_block", "_span")

    def __init__(self, span: LiveSpan) -> None:
        self._span = span

    def __enter__(self) -> None:
        self._block = current.enter(self._span) if self._span.may_be_current else None

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._block is not None:
            current.leave(self._block, True)
        if error is not None:
            self._span.end_with({}, error=error)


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
