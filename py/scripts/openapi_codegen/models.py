"""Has datamodel-code-generator write the types, and splits them into modules."""

import ast
import json
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from .catalog import Catalog, mentions
from .config import CodegenError, Json
from .operations import Resource
from .tools import run_tool

MODELS_PACKAGE = "braintrust.api._generated.models"
_FLAGS = (
    "--input-file-type=openapi",
    "--output-model-type=typing.TypedDict",
    "--target-python-version=3.10",
    "--use-union-operator",
    "--enum-field-as-literal=all",
    "--use-generic-container-types",
    "--strict-nullable",
    "--naming-strategy=primary-first",
    "--no-use-closed-typed-dict",
    "--disable-future-imports",
    "--formatters=builtin",
    "--ignore-pyproject",
    # Without this, the key `_xact_id` is declared as `field_xact_id`.
    "--special-field-name-prefix=",
)
# On Python 3.10, only the TypedDict of typing_extensions knows NotRequired. Ruff removes what a module does not use.
_IMPORTS = """\
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Optional, TypeAlias, Union
from typing_extensions import NotRequired, TypedDict
"""
# A class body mangles a key such as `__schema`. Marked with this, the key gets the functional syntax instead.
_UNMANGLED = "unmangled-"


def assign_owners(catalog: Catalog, resources: list[Resource]) -> dict[str, str]:
    """The module of each type: its one resource, `common` if several use it, `payloads` if none does."""
    owners: dict[str, str] = {}
    for resource in resources:
        for name in catalog.reachable(shape for method in resource.methods for shape in method.shapes):
            owners[name] = "common" if name in owners else resource.name
    return {name: owners.get(name, "payloads") for name in sorted(catalog.types)}


def import_lines(names: Iterable[str], owners: dict[str, str]) -> list[str]:
    return [f"from {MODELS_PACKAGE}.{owners[name]} import {name}" for name in sorted(set(names))]


def render_models(catalog: Catalog, owners: dict[str, str]) -> dict[str, str]:
    """The source of each module under models/, by its name."""
    definitions = _definitions(catalog.types)
    modules = {}
    for module in sorted(set(owners.values())):
        own = [name for name in definitions if owners[name] == module]
        borrowed = (other for name in own for other in mentions(catalog.types[name]) if owners[other] != module)
        modules[module] = "\n".join([_IMPORTS, *import_lines(borrowed, owners), *(definitions[name] for name in own)])
    return modules


def _definitions(types: dict[str, Json]) -> dict[str, str]:
    """Each type's source, in an order in which they can be evaluated."""
    if not types:
        return {}
    schemas = {name: _mark_private_keys(types[name]) for name in sorted(types)}
    document = {"openapi": "3.0.3", "info": {"title": "", "version": ""}, "components": {"schemas": schemas}}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "in.json").write_text(json.dumps(document), encoding="utf-8")
        run_tool("datamodel_code_generator", "--input=in.json", "--output=out.py", *_FLAGS, cwd=folder)
        source = re.sub(f"(?<=['\"]){_UNMANGLED}(?=__)", "", (folder / "out.py").read_text(encoding="utf-8"))
    lines = source.split("\n")
    definitions = {}
    for node in ast.parse(source).body:
        if not isinstance(node, ast.ImportFrom):
            text = "\n".join(lines[node.lineno - 1 : node.end_lineno])
            definitions[re.split(r"\W", text.removeprefix("class "), maxsplit=1)[0]] = text
    if renamed := sorted(definitions.keys() ^ types.keys()):
        raise CodegenError(f"datamodel-code-generator added, dropped or renamed {renamed}; simplify those schemas")
    return definitions


def _mark_private_keys(shape: Json) -> Json:
    if "properties" not in shape:
        return shape
    marked = {key: _UNMANGLED + key if key.startswith("__") else key for key in shape["properties"]}
    properties = {marked[key]: value for key, value in shape["properties"].items()}
    return {**shape, "properties": properties, "required": [marked[key] for key in shape["required"]]}
