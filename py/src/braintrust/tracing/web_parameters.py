"""Finds the parameters that FastAPI fills with a visitor's credentials, whatever they are called."""

import contextlib
import inspect
import typing
from collections.abc import Callable
from typing import Any

from braintrust._rows.credentials import is_credential_name
from braintrust._rows.readers.base import names_of


def credential_parameters(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> list[str]:
    return [p.name for p in parameters if any(map(_gives_credential, (p.default, *_annotations(function, p))))]


def _annotations(function: Callable[..., Any], parameter: inspect.Parameter) -> tuple[Any, ...]:
    """What `Annotated` adds to the parameter's type."""
    annotation = parameter.annotation
    if type(annotation) is str:
        # A name may be imported only for type checkers. FastAPI cannot read that annotation either.
        with contextlib.suppress(Exception):
            annotation = eval(annotation, inspect.unwrap(function).__globals__)
    return typing.get_args(annotation)[1:] if typing.get_origin(annotation) is typing.Annotated else ()


def _gives_credential(marker: Any) -> bool:
    names = names_of(type(marker))
    if "fastapi.Header" in names:
        return is_credential_name(marker.alias or "")
    if "fastapi.Depends" in names:
        return "fastapi.SecurityBase" in names_of(type(marker.dependency))
    return "fastapi.Cookie" in names
