"""`@traced`: a span for each call of a function, coroutine or generator."""

import functools
import inspect
import math
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, overload

from braintrust._rows.values import Snapshot
from braintrust._runtime import env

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
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._keywords = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        self._more_args = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._more_kwargs = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), "kwargs")

    def start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span:
        if self.logs_io:
            return start_span(**{**self._options, "input": self._by_name(args, kwargs)})
        return start_span(**self._options)

    def end(self, span: Span, output: Any) -> None:
        if isinstance(span, LiveSpan):
            span.end_with({"output": output} if self.logs_io and output is not None else {})

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Like `Signature.bind`, but faster, and a wrong call is left for the function to refuse."""
        named = dict(zip(self._positional, args, strict=False))
        if len(args) > len(named):
            named[self._more_args] = args[len(named) :]
        for name, value in kwargs.items():
            if name in self._keywords:
                named[name] = value
            else:
                named.setdefault(self._more_kwargs, {})[name] = value
        return named


def _plain(function: Any, tracer: _Tracer) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with tracer.start(args, kwargs) as span:
            result = function(*args, **kwargs)
            tracer.end(span, result)
            return result

    return wrapper


def _coroutine(function: Any, tracer: _Tracer) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with tracer.start(args, kwargs) as span:
            result = await function(*args, **kwargs)
            tracer.end(span, result)
            return result

    return wrapper


class _GeneratorRun:
    """Its span is current only while the generator runs, so the consumer's spans do not land under it."""

    def __init__(self, tracer: _Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._span = tracer.start(args, kwargs)
        self._is_live = isinstance(self._span, LiveSpan)
        #: The span, or one that the generator has open across a `yield`.
        self._inner = self._span if self._is_live and tracer.may_be_current else current.get()
        limit = env.number("MAX_GENERATOR_ITEMS", 1000, minimum=-1)
        self._limit = math.inf if limit < 0 else limit
        self._items: list[Any] | None = [] if self._is_live and tracer.logs_io and limit else None

    def __enter__(self) -> None:
        self._outer = current.get()
        current.set(self._inner)

    def __exit__(self, *exc_info: object) -> None:
        self._inner = current.get()
        current.set(self._outer)

    def note(self, item: Any) -> Any:
        if self._items is not None and len(self._items) < self._limit:
            self._items.append(Snapshot(keep_attachments=True).copy(item))
        else:
            self._items = None
        return item

    def end(self, error: BaseException | None) -> None:
        self._span.log(output=self._items)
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
