"""Calling users' functions with the arguments that they ask for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_DATA = frozenset([str, bool, int, float, dict, list, type(None)])


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def is_awaitable(value: Any) -> bool:
    return type(value) not in _DATA and inspect.isawaitable(value)


def _parameters(function: Callable[..., Any]) -> list[Parameter] | None:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-ins have no signature.
        return None


def task_caller(task: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """The task as a function of input and hooks. It gets the hooks only if it has exactly two parameters."""
    parameters = _parameters(task) or []
    if len(parameters) == 2:
        second = parameters[1]
        if second.kind in _POSITIONAL:
            return task
        if second.kind is Parameter.KEYWORD_ONLY and (second.name == "hooks" or second.default is Parameter.empty):
            return lambda input, hooks: task(input, **{second.name: hooks})
    return lambda input, hooks: task(input)


class NamedCall:
    """Calls a function with those of the `offered` values that it names, or all if it takes `**kwargs`.

    A required parameter with another name takes the next value that is left, in the order offered.
    """

    def __init__(self, function: Callable[..., Any], offered: Sequence[str]) -> None:
        self._function = function
        parameters = _parameters(function)
        if parameters is None:
            parameters = [Parameter("kwargs", Parameter.VAR_KEYWORD)]
        single = [each for each in parameters if each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
        left = [name for name in offered if all(each.name != name for each in single)]
        self._positional: list[str] = []
        self._keywords: dict[str, str] = {}
        #: The parameters that got a value by their place, with that value's name.
        self.by_place: dict[str, str] = {}
        for parameter in single:
            if parameter.name in offered:
                source = parameter.name
            elif parameter.default is Parameter.empty and left:
                source = self.by_place[parameter.name] = left.pop(0)
            else:
                continue
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                self._positional.append(source)
            else:
                self._keywords[parameter.name] = source
        if any(each.kind is Parameter.VAR_KEYWORD for each in parameters):
            self._keywords.update({name: name for name in left})

    def takes(self, name: str) -> bool:
        return name in self._positional or name in self._keywords.values()

    def __call__(self, values: Mapping[str, Any]) -> Any:
        keywords = {name: values[source] for name, source in self._keywords.items()}
        return self._function(*map(values.__getitem__, self._positional), **keywords)


async def call_named(function: Callable[..., Any], /, **values: Any) -> Any:
    """One `NamedCall`, awaited if need be."""
    return await resolved(NamedCall(function, list(values))(values))


async def resolved(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
