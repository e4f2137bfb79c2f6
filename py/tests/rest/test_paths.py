"""Endpoint paths are spelt only in the REST client and in the local backend."""

import ast
import importlib
import pkgutil
import re
from pathlib import Path

import braintrust
from braintrust.api import _services
from braintrust.api._http.service import Operation
from rest_surface import OPERATIONS

PACKAGE = Path(braintrust.__file__).parent


def handwritten_operations():
    modules = ["auth", *(each.name for each in pkgutil.iter_modules(_services.__path__, "_services."))]
    values = (value for name in modules for value in vars(importlib.import_module(f"braintrust.api.{name}")).values())
    return [value for value in values if isinstance(value, Operation)]


def strings_in_code(file):
    """Without docstrings, which may name a route."""
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return [value for value in constants if isinstance(value, str)]


def test_only_the_client_and_the_local_backend_spell_paths():
    first_segments = {each.path.split("/")[1] for each in (*OPERATIONS.values(), *handwritten_operations())}
    assert {"v1", "api", "logs3", "btql"} <= first_segments
    path = re.compile(rf"/({'|'.join(map(re.escape, first_segments))})(?![\w.-])")

    files = [file for file in PACKAGE.rglob("*.py") if "_generated" not in file.parts]
    spelling = [file.relative_to(PACKAGE) for file in files if any(map(path.search, strings_in_code(file)))]
    assert {file.parts[0] for file in spelling} == {"api", "_local"}
