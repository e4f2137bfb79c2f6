"""Puts a span around a library's function, and patches libraries when they are imported."""

import functools
import inspect
import sys
from collections.abc import Callable
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import CoroutineType, ModuleType
from typing import Any

from braintrust.tracing.context import current_place
from braintrust.tracing.faults import report

from .call import Call, requesting
from .endpoint import Endpoint, Fields
from .models import reusable

Function = Callable[..., Any]
#: Ends the call with a result, or follows the stream that it is, and returns what the caller gets.
Finish = Callable[[Call, Any], Any]
#: Takes the arguments and `span_info`, and starts the span if there is to be one.
Begin = Callable[[tuple[Any, ...], Fields, Any], Call | None]
_MARK = "_braintrust_traced"


def end_call(call: Call, result: Any) -> Any:
    call.end(result)
    return result


def traced_call(function: Function, endpoint: Endpoint, finish: Finish = end_call) -> Function:
    """The function with a span for each call, sync or async as it is."""

    def begin(args: tuple[Any, ...], kwargs: Fields, span_info: Any) -> Call | None:
        arguments = {**dict(zip(endpoint.positional, args, strict=False)), **kwargs} if endpoint.positional else kwargs
        return start_call(endpoint, arguments, span_info)

    return around(function, begin, finish, endpoint)


def prepare(endpoint: Endpoint, kwargs: Fields) -> Any:
    """Make the arguments safe to read twice, and take out `span_info`, which is ours."""
    for name in endpoint.iterables:
        if name in kwargs:
            kwargs[name] = reusable(kwargs[name])
    return kwargs.pop("span_info", None)


def has_span(endpoint: Endpoint) -> bool:
    """Whether the request that is being made is traced already, as when a helper makes it."""
    outer = requesting.get()
    if outer is None or not outer.is_requesting:
        return False
    return (outer.endpoint.library, outer.endpoint.task) == (endpoint.library, endpoint.task)


def start_call(endpoint: Endpoint, arguments: Fields, span_info: Any = None) -> Call | None:
    """None if nothing is being traced, or if this request has a span already."""
    if has_span(endpoint):
        return None
    try:
        under = current_place()
    except Exception as error:  # A `parent_context` that is no export string.
        report("find the parent of a model call", error)
        return None
    return None if under is None else Call(endpoint, under, arguments, span_info)


def around(function: Function, begin: Begin, finish: Finish, endpoint: Endpoint) -> Function:
    def finished(call: Call, result: Any) -> Any:
        try:
            return finish(call, result)
        except Exception as error:
            report("follow a model's reply", error)
            call.end()
            return result

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs, prepare(endpoint, kwargs))
        if call is None:
            return function(*args, **kwargs)
        with call:
            result = function(*args, **kwargs)
        if type(result) is CoroutineType:  # As when a test had mocked an async method while it was being wrapped.
            request = _Request()
            request.awaitable = result
            return send(request, lambda: call)
        return finished(call, result)

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs, prepare(endpoint, kwargs))
        if call is None:
            return await function(*args, **kwargs)
        with call:
            result = await function(*args, **kwargs)
        return finished(call, result)

    def eager_wrapper(*args: Any, **kwargs: Any) -> Any:
        """Wrong arguments raise now, as the library's do. The span starts with the request, at the `await`."""
        span_info, request = prepare(endpoint, kwargs), _Request()
        try:
            request.awaitable = function(*args, **kwargs)
        except Exception as error:
            if call := begin(args, kwargs, span_info):
                call.end(error=error)
            raise
        coroutine: Any = send(request, begin, args, kwargs, span_info)
        coroutine.__qualname__ = name  # For the warning that it was never awaited.
        return coroutine

    async def send(request: _Request, start: Callable[..., Call | None], *arguments: Any) -> Any:
        call = start(*arguments)
        if call is None:
            return await request.awaitable
        with call:
            result = await request.awaitable
        return finished(call, result)

    name, like_it = getattr(function, "__qualname__", "request"), functools.wraps(function)
    if not is_async(function):
        return like_it(wrapper)
    if not inspect.iscoroutinefunction(inspect.unwrap(function, stop=lambda each: type(each) is not functools.partial)):
        return like_it(eager_wrapper)
    # Retry decorators and mocks ask `inspect` whether to await it, and only an `async def` could once say so.
    mark = getattr(inspect, "markcoroutinefunction", None)
    return like_it(mark(eager_wrapper) if mark else async_wrapper)


class _Request:
    """Holds the library's coroutine, which must not warn of being unused if ours is cancelled before it starts."""

    awaitable: Any = None

    def __del__(self) -> None:
        if type(self.awaitable) is CoroutineType:
            self.awaitable.close()


def is_async(function: Function) -> bool:
    """Libraries hide their coroutine functions behind plain decorators."""
    return inspect.iscoroutinefunction(inspect.unwrap(function, stop=inspect.iscoroutinefunction))


def patch(owner: Any, name: str, wrap: Callable[[Function], Function]) -> None:
    """Replace a function, once. A version of the library that lacks it is left alone."""
    function = getattr(owner, name, None)
    if callable(function) and getattr(function, _MARK, None) is not True:
        if not isinstance(owner, type) and inherits(owner, name):
            function = functools.wraps(function)(functools.partial(call_inherited, owner, name))
        elif is_mock(function):
            return
        wrapper = wrap(function)
        setattr(wrapper, _MARK, True)
        setattr(owner, name, wrapper)


def is_mock(function: object) -> bool:
    """A test goes on to set its result and to ask how it was called, so it is not replaced."""
    return hasattr(function, "assert_called")


def inherits(owner: Any, name: str) -> bool:
    return hasattr(type(owner), name) and name not in getattr(owner, "__dict__", ())


def call_inherited(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """A wrapper on an instance must not hide what a test or another tracer later puts on its class."""
    for kind in type(owner).__mro__:
        if (found := kind.__dict__.get(name)) is not None:
            method = found.__get__(owner, type(owner)) if hasattr(type(found), "__get__") else found
            return method(*args, **kwargs)
    raise AttributeError(name)


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False
    except ValueError:
        return True  # It is imported, and has no spec.


def when_imported(module: str, action: Callable[[ModuleType], object]) -> None:
    """Run `action` now if the module is imported, else when it is. Importing some libraries takes seconds."""
    if sys.modules.get(module) is not None:
        _run(action, sys.modules[module])
        return
    _watcher.actions.setdefault(module, []).append(action)
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def _run(action: Callable[[ModuleType], object], module: ModuleType) -> None:
    try:
        action(module)
    except Exception as error:
        report(f"trace {module.__name__}", error)


class _ImportWatcher:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[ModuleType], object]]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self.actions:
            # Only the later finders: an earlier one that asked us would be asked again.
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    spec.loader = spec.loader and _WatchedLoader(spec.loader)
                    return spec
        return None


class _WatchedLoader(Loader):
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for action in _watcher.actions.pop(module.__name__, ()):
            _run(action, module)


_watcher = _ImportWatcher()
