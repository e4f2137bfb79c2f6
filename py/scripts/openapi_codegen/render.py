"""Writes the Python source of the resources and of the two public type modules. Ruff lays it out afterwards."""

from collections.abc import Iterable
from typing import NamedTuple

from .catalog import mentions
from .config import Json
from .models import MODELS_PACKAGE, import_lines
from .operations import Argument, Method, Resource
from .shapes import NULL, SCALARS, referenced_name, union


class _Flavour(NamedTuple):
    """What sets the async source apart from the blocking one."""

    prefix: str = ""
    define: str = "def"
    wait: str = ""


_FLAVOURS = (_Flavour(), _Flavour("Async", "async def", "await "))

# Annotations are never evaluated, so calling a method loads no model.
_RESOURCE_MODULE = """\
from __future__ import annotations
from typing import TYPE_CHECKING, cast
from braintrust.api._http.service import AsyncService, Operation, Service
from braintrust.api.policies import RetryMode

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any, ClassVar, Literal
{model_imports}

{operations}

{classes}
"""

_METHOD = '''\
    {define} {name}({parameters}) -> {returns}:
        """`{verb} {path}`. Retry mode: `{retry_mode}`."""
        return cast({returns!r}, {wait}self._call({arguments}))
'''

_RESOURCES_MODULE = """\
from __future__ import annotations
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from braintrust.api._http.service import Channel
{imports}

{classes}
"""

_RESOURCES_CLASS = '''\
class {prefix}Resources:
    """One attribute per resource, imported when it is first used."""

    _channel: Channel

{properties}
'''

_PROPERTY = """\
    @cached_property
    def {name}(self) -> {class_name}:
        from braintrust.api._generated.{name} import {class_name}

        return {class_name}(self._channel)
"""

_EXPORTS_MODULE = '''\
"""{docstring}"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = {names!r}

if TYPE_CHECKING:
{imports}
else:
    _MODULES = {modules!r}

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {{__name__!r}} has no attribute {{name!r}}")
        return getattr(import_module(f"{package}.{{_MODULES[name]}}"), name)

    def __dir__():
        return __all__
'''


def annotation(shape: Json) -> str:
    if "$ref" in shape:
        return referenced_name(shape)
    if "anyOf" in shape:
        return " | ".join(map(annotation, shape["anyOf"]))
    if "enum" in shape:
        return f"Literal[{', '.join(map(ascii, shape['enum']))}]"
    if "items" in shape:
        return f"Sequence[{annotation(shape['items'])}]"
    if "additionalProperties" in shape:
        return f"Mapping[str, {annotation(shape['additionalProperties'])}]"
    return {**SCALARS, "null": "None"}[shape["type"]] if shape else "Any"


def render_resource(resource: Resource, owners: dict[str, str]) -> str:
    used = (name for method in resource.methods for shape in method.shapes for name in mentions(shape))
    return _RESOURCE_MODULE.format(
        model_imports=_indented(import_lines(used, owners)),
        operations="\n".join(map(_operation, resource.methods)),
        classes="\n".join(_resource_class(resource, flavour) for flavour in _FLAVOURS),
    )


def _resource_class(resource: Resource, flavour: _Flavour) -> str:
    members = [_method(method, flavour) for method in resource.methods]
    if paging := {method.name: method.paging for method in resource.methods if method.paging}:
        members.insert(0, f"    _paging: ClassVar[Mapping[str, str]] = {paging!r}\n")
    return "\n".join([f"class {flavour.prefix}{resource.class_name}({flavour.prefix}Service):", *members])


def render_resource_index(resources: list[Resource]) -> str:
    imports, classes = [], []
    for prefix, *_ in _FLAVOURS:
        names = {one.name: prefix + one.class_name for one in resources}
        imports += [f"from braintrust.api._generated.{name} import {class_name}" for name, class_name in names.items()]
        properties = (_PROPERTY.format(name=name, class_name=class_name) for name, class_name in names.items())
        classes.append(_RESOURCES_CLASS.format(prefix=prefix, properties="\n".join(properties)))
    return _RESOURCES_MODULE.format(imports=_indented(imports), classes="\n".join(classes))


def render_exports(docstring: str, names: Iterable[str], owners: dict[str, str]) -> str:
    modules = {name: owners[name] for name in sorted(names)}
    return _EXPORTS_MODULE.format(
        docstring=docstring,
        names=list(modules),
        imports=_indented(import_lines(modules, owners) or ["pass"]),
        modules=modules,
        package=MODELS_PACKAGE,
    )


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _operation(method: Method) -> str:
    fields = f"{method.operation_id!a}, {method.verb!a}, {method.path!a}, RetryMode.{method.retry_mode}"
    return f"{method.name.upper()} = Operation({fields}{', slow=True' if method.slow else ''})"


def _parameter(argument: Argument) -> str:
    if argument.required:
        return f"{argument.name}: {annotation(argument.shape)}"
    return f"{argument.name}: {annotation(union([argument.shape, NULL]))} = None"


def _method(method: Method, flavour: _Flavour) -> str:
    parameters = ["self", *map(_parameter, method.path_arguments)]
    if method.keyword_arguments:
        parameters += ["*", *map(_parameter, method.keyword_arguments)]
    arguments = [method.name.upper()]
    if method.path_arguments:
        names = [one.name for one in method.path_arguments]
        arguments.append(f"path=({', '.join(names)}{',' if len(names) == 1 else ''})")
    if method.query_arguments:
        arguments.append(f"query={{{', '.join(f'{one.wire_name!a}: {one.name}' for one in method.query_arguments)}}}")
    if method.body:
        arguments.append("body=body")
    return _METHOD.format(
        define=flavour.define,
        wait=flavour.wait,
        name=method.name,
        parameters=", ".join(parameters),
        returns=annotation(method.response),
        verb=method.verb,
        path=method.path,
        retry_mode=method.retry_mode,
        arguments=", ".join(arguments),
    )
