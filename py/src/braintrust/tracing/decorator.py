"""`@traced`: a span for each call of a function, coroutine or generator."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, overload

from .capturing import Items, Parameters
from .context import start_span
from .live_span import LiveSpan
from .span import Span, current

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
    kinds = (
        (inspect.isasyncgenfunction, _async_generator),
        (inspect.iscoroutinefunction, _coroutine),
        (inspect.isgeneratorfunction, _generator),
    )
    # The second check is for an object whose `__call__` is of that kind.
    make = next((make for test, make in kinds if test(function) or test(type(function).__call__)), _plain)
    return functools.wraps(function)(make(function, tracer))


class _Tracer:
    def __init__(self, function: Any, options: dict[str, Any], logs_io: bool) -> None:
        self.logs_io = logs_io
        self.may_be_current = options.get("set_current") is not False
        name = options.get("name") or getattr(function, "__name__", type(function).__name__)
        self._options = {**options, "name": name, "type": options.get("type") or "function"}
        self._parameters = Parameters(function)

    def start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span:
        if self.logs_io:
            return start_span(**{**self._options, "input": self._parameters.input_of(args, kwargs)})
        return start_span(**self._options)

    def end(self, span: Span, result: Any, args: tuple[Any, ...]) -> None:
        if isinstance(span, LiveSpan):
            output = self._parameters.output_of(result, args) if self.logs_io else None
            span.end_with({} if output is None else {"output": output})


def _plain(function: Any, tracer: _Tracer) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with tracer.start(args, kwargs) as span:
            result = function(*args, **kwargs)
            tracer.end(span, result, args)
            return result

    return wrapper


def _coroutine(function: Any, tracer: _Tracer) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with tracer.start(args, kwargs) as span:
            result = await function(*args, **kwargs)
            tracer.end(span, result, args)
            return result

    return wrapper


class _GeneratorRun:
    """Its span is current only while the generator runs, so the consumer's spans do not land under it."""

    def __init__(self, tracer: _Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._span = tracer.start(args, kwargs)
        self._is_live = isinstance(self._span, LiveSpan)
        #: The span, or one that the generator has open across a `yield`.
        self._inner = self._span if self._is_live and tracer.may_be_current else current.get()
        self._items = Items(self._span.name) if self._is_live and tracer.logs_io else None

    def __enter__(self) -> None:
        self._outer = current.get()
        current.set(self._inner)

    def __exit__(self, *exc_info: object) -> None:
        self._inner = current.get()
        current.set(self._outer)

    def note(self, item: Any) -> Any:
        if self._items is not None:
            self._items.add(item)
        return item

    def end(self, error: BaseException | None) -> None:
        self._span.log(output=self._items and self._items.output)
        self._span.__exit__(None if error is None else type(error), error, None)


def _generator(function: Any, tracer: _Tracer) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        run = _GeneratorRun(tracer, args, kwargs)
        try:
            generator = function(*args, **kwargs)
            resume, value = generator.send, None
            while True:
                with run:
                    item = resume(value)
                try:
                    resume, value = generator.send, (yield run.note(item))
                except BaseException as thrown:
                    resume, value = generator.throw, thrown
        except StopIteration as stop:
            run.end(None)
            return stop.value
        except BaseException as error:
            run.end(error)
            raise

    return wrapper


def _async_generator(function: Any, tracer: _Tracer) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        run = _GeneratorRun(tracer, args, kwargs)
        try:
            generator = function(*args, **kwargs)
            resume, value = generator.asend, None
            while True:
                with run:
                    item = await resume(value)
                try:
                    resume, value = generator.asend, (yield run.note(item))
                except BaseException as thrown:
                    resume, value = generator.athrow, thrown
        except StopAsyncIteration:
            run.end(None)
        except BaseException as error:
            run.end(error)
            raise

    return wrapper
