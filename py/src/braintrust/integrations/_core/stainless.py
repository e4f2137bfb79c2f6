"""Traces the clients that Stainless generates, which OpenAI's and Anthropic's are."""

import contextvars
import copy
import functools
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeVar

from braintrust.tracing.faults import report

from .call import Call, requesting
from .endpoint import Endpoint
from .http_body import end_when_closed, end_with_body, follow_body
from .models import is_library_model
from .patching import (
    Function,
    around,
    call_inherited,
    end_call,
    has_span,
    inherits,
    is_mock,
    patch,
    prepare,
    start_call,
    traced_call,
    when_imported,
)
from .streams import follow

C = TypeVar("C")
#: For each resource, as a path such as `chat.completions`, the endpoint of each of its methods.
Resources = Mapping[str, Mapping[str, Endpoint]]
_WRAPPED = "_braintrust_wrapped"
_VIEWS = ("with_raw_response", "with_streaming_response")


def is_wrapped(client: object) -> bool:
    return _WRAPPED in getattr(client, "__dict__", ())


def wrap_client(client: C, resources: Resources) -> C:
    """Trace one client, and the copies that are made of it from now on."""
    own = getattr(client, "__dict__", {})
    if _WRAPPED not in own:
        own[_WRAPPED] = True
        _wrap_below(client, "", resources)
        # A program may make a copy for each call, so these are put in place without the cost of `patch`.
        if method := _method(client, "_process_response"):
            own["_process_response"] = functools.partial(_note_response, method)
        for name in ("copy", "with_options", "with_middleware"):
            if method := _method(client, name):
                own[name] = functools.partial(_wrapped_copy, method, resources)
    return client


def _method(client: Any, name: str) -> Function | None:
    if inherits(client, name):
        return functools.partial(call_inherited, client, name)
    method = getattr(client, name, None)
    return None if is_mock(method) else method


def patch_classes(library: str, classes: Mapping[str, Mapping[str, Endpoint]]) -> None:
    """Trace every client of the library. `classes` has keys such as `resources.embeddings.Embeddings`."""

    def patch_pair(name: str, methods: Mapping[str, Endpoint], module: ModuleType) -> None:
        for each in (name, f"Async{name}"):
            _patch_methods(getattr(module, each, None), methods)

    def patch_base(module: ModuleType) -> None:
        for name in ("SyncAPIClient", "AsyncAPIClient"):
            patch(getattr(module, name), "_process_response", _noting_response)

    when_imported(f"{library}._base_client", patch_base)
    for path, methods in classes.items():
        module, _, name = path.rpartition(".")
        when_imported(f"{library}.{module}", functools.partial(patch_pair, name, methods))


@functools.cache
def _names_below(prefix: str, paths: tuple[str, ...]) -> set[str]:
    return {path[len(prefix) :].partition(".")[0] for path in paths if path.startswith(prefix)}


def _wrap_below(owner: Any, prefix: str, resources: Resources) -> None:
    for name in _names_below(prefix, tuple(resources)):
        lazy, path = getattr(type(owner), name, None), prefix + name
        if isinstance(lazy, functools.cached_property) and name not in vars(owner):
            vars(owner)[name] = _Unloaded(owner, name, lazy.func, path, resources)
        elif isinstance(owner, ModuleType) and name in vars(owner):
            # The module's resources create its default client when they are first used, which needs the key.
            vars(owner)[name] = _Unloaded(owner, name, functools.partial(_same, vars(owner)[name]), path, resources)
        elif (resource := getattr(owner, name, None)) is not None:
            _wrap_resource(resource, path, resources)
    for view in _VIEWS:
        # A view that exists holds the methods as they were. It is made again on its next use.
        if isinstance(getattr(type(owner), view, None), functools.cached_property):
            vars(owner).pop(view, None)


def _same(value: Any, owner: object) -> Any:
    return value


def _wrap_resource(resource: Any, path: str, resources: Resources) -> None:
    try:
        _patch_methods(resource, resources.get(path, {}))
        _wrap_below(resource, f"{path}.", resources)
    except Exception as error:
        report(f"trace {path}", error)


class _Unloaded:
    """Stands in for a resource until its first use, because loading one imports hundreds of modules."""

    def __init__(self, owner: Any, name: str, load: Callable[[Any], Any], path: str, resources: Resources) -> None:
        found: list[Any] = []

        def loaded() -> Any:
            if not found:
                resource = load(owner)
                _wrap_resource(resource, path, resources)
                found.append(resource)
                if vars(owner).get(name) is self:
                    vars(owner)[name] = found[0]
            return found[0]

        object.__setattr__(self, "loaded", loaded)

    def __getattribute__(self, name: str) -> Any:
        return getattr(_load(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_load(self), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_load(self), name)

    def __repr__(self) -> str:
        return repr(_load(self))


def _load(unloaded: _Unloaded) -> Any:
    return object.__getattribute__(unloaded, "loaded")()


def _patch_methods(resource: Any, methods: Mapping[str, Endpoint]) -> None:
    for name, endpoint in methods.items():
        trace = _traced_helper if name == "stream" else traced_call
        patch(resource, name, functools.partial(trace, endpoint=endpoint, finish=finish))


def _wrapped_copy(method: Function, resources: Resources, /, *args: Any, **kwargs: Any) -> Any:
    return wrap_client(method(*args, **kwargs), resources)


def _noting_response(method: Function) -> Function:
    return functools.wraps(method)(lambda *args, **kwargs: _note_response(method, *args, **kwargs))


def _note_response(method: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Asking for the raw response, the public way to its headers, would add a header to the request."""
    call = requesting.get()
    if call is not None and call.is_requesting and not call.endpoint.is_framework:
        call.response = kwargs.get("response")
    return method(*args, **kwargs)


def _traced_helper(method: Function, endpoint: Endpoint, finish: Callable[[Call, Any], Any]) -> Function:
    """For `.stream()`, whose manager holds the request and makes it when its `with` block starts."""

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        span_info = prepare(endpoint, kwargs)
        manager = method(*args, **kwargs)
        # The span's parent is the one that is current now.
        context = contextvars.copy_context()

        def begin(*_: object) -> Call | None:
            arguments = {**kwargs, "stream": True}
            return None if has_span(endpoint) else context.run(start_call, endpoint, arguments, span_info)

        own = getattr(manager, "__dict__", {})
        for name, request in own.items():
            if name.endswith("__api_request"):
                traced = functools.partial(around, begin=begin, finish=finish, endpoint=endpoint)
                own[name] = traced(request) if callable(request) else _Awaitable(request, traced)
                return manager
        if type(manager).__module__.startswith(f"{endpoint.library}."):  # Else it is a test's stand-in.
            report("follow a stream helper", LookupError(f"this version of {endpoint.library} has an unknown one"))
        return manager

    return wrapper


class _Awaitable:
    """Not a coroutine, which would add a warning of its own if it were never awaited."""

    def __init__(self, request: Any, traced: Callable[[Function], Function]) -> None:
        async def make_request() -> Any:
            return await request

        self._traced = traced(make_request)

    def __await__(self) -> Any:
        return self._traced().__await__()


def finish(call: Call, result: Any) -> Any:
    kind: type = type(result)
    if is_library_model(kind):
        return end_call(call, result)
    if hasattr(kind, "__stream__"):
        # The library's stream refers to itself, so only a copy is freed, and its span ended, as soon as it is dropped.
        # A finalizer of the original, though, might close the response under the copy.
        stream = result if hasattr(kind, "__del__") else copy.copy(result)
        stream._iterator = follow(call, result._iterator)
        end_when_closed(call, result.response, stream._iterator)
        return stream
    response = _http_response(result)
    if response is None:
        call.end(result)
    elif response.is_closed:
        end_with_body(call, response)
    else:
        follow_body(call, response)
    return result


def _http_response(result: Any) -> Any:
    """That of a raw response, or of the bytes of speech."""
    own = getattr(result, "__dict__", {})
    response = own.get("http_response", own.get("response"))
    return response if hasattr(response, "iter_bytes") else None
