"""A wrapper that runs code when it is called, and still passes for the generator function that it wraps."""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any


class GeneratorFunction:
    """A real generator function runs nothing until its first item is read, which may be in another request's context.

    But FastAPI, pytest and others ask `inspect.isgeneratorfunction`, and pydantic asks whether a method is a function.
    """

    __slots__ = ("__dict__", "__weakref__", "_call", "_definition")

    def __init__(self, call: Callable[..., Any], wrapped: Any, definition: Any) -> None:
        self._call = call
        self._definition = definition
        self.__name__, self.__qualname__ = definition.__name__, definition.__qualname__
        functools.update_wrapper(self, wrapped)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._definition, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType

    def __reduce__(self) -> str:
        """Pickled by name and copied as itself, like a function."""
        return str(self.__qualname__)

    def __repr__(self) -> str:
        return f"<function {self.__qualname__} at {id(self):#x}>"
