"""What `@traced` logs of a call: its arguments by name, and the items of its stream."""

import inspect
import logging
import math
import sys
from collections.abc import Callable
from typing import Any

from braintrust._rows.capture import Captured, capture
from braintrust._rows.credentials import REDACTED
from braintrust._runtime import env

from .web_parameters import credential_parameters


class Parameters:
    """Like `Signature.bind`, but faster, and a wrong call is left for the function to refuse."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._keywords = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        self._more_args = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._more_kwargs = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), "kwargs")
        self._credentials = credential_parameters(function, parameters) if "fastapi" in sys.modules else []
        self._bound_to = function.__self__ if inspect.ismethod(function) else None
        self._first = self._positional[0] if self._positional else None
        #: The class that the function was defined in, if it seems to be a method.
        owner, _, self._name = str(getattr(function, "__qualname__", "")).rpartition(".")
        self._owner = None if inspect.ismethod(function) or owner.endswith("<locals>") else owner

    def input_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Captured:
        """The arguments by name, without the receiver."""
        named = dict(zip(self._positional, args, strict=False))
        if len(args) > len(named):
            named[self._more_args] = list(args[len(named) :])
        for name, value in kwargs.items():
            if name in self._keywords:
                named[name] = value
            else:
                named.setdefault(self._more_kwargs, {})[name] = value
        for name in self._credentials:
            if named.get(name) is not None:
                named[name] = REDACTED
        if self._first == "self":
            named.pop("self", None)
        elif args and self._is_receiver(args[0]):
            if self._first:
                del named[self._first]
            else:
                del named[self._more_args][0]
        return Captured(named)

    def output_of(self, result: Any, args: tuple[Any, ...]) -> Captured | None:
        """Nothing for a method that returns its receiver, as those of a builder do."""
        if result is None or result is self._bound_to:
            return None
        if args and result is args[0] and (self._first == "self" or self._is_receiver(result)):
            return None
        return Captured(result)

    def _is_receiver(self, value: Any) -> bool:
        """For `cls`, and for a receiver that has another name or is among `*args`."""
        kind = type(value)
        if self._first == "cls":
            return issubclass(kind, type)
        if not self._owner:
            return False
        owner = next((base for base in kind.__mro__ if base.__qualname__ == self._owner), None)
        return owner is not None and not isinstance(vars(owner).get(self._name), staticmethod)


class Items:
    """Copies of a stream's items, which are its span's output. Above the limit there is none, and a warning says so."""

    def __init__(self, span_name: str) -> None:
        self._span_name = span_name
        limit = env.number("MAX_GENERATOR_ITEMS", 1000, minimum=-1)
        self._limit = math.inf if limit < 0 else limit
        self.output: list[Any] | None = [] if limit else None

    def add(self, item: Any) -> None:
        if self.output is None:
            return
        if len(self.output) < self._limit:
            self.output.append(item if type(item) is str else capture(item))
            return
        self.output = None
        logging.getLogger("braintrust").warning(
            "The output of %r is not logged, because it has more than %d items. "
            "Raise BRAINTRUST_MAX_GENERATOR_ITEMS, or set it to -1 for no limit.",
            self._span_name,
            self._limit,
        )
