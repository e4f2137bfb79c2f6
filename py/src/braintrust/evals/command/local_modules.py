"""Eval files in different folders may each have a `helpers.py`, and Python keeps one module for each name."""

import ast
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from braintrust._runtime.user_files import module_location


class LocalModules:
    """Sees to it that no eval runs another folder's code in place of its own."""

    def __init__(self) -> None:
        #: For each eval file, the folders that its imports come from, in order.
        self._folders: dict[str, list[str]] = {}

    def make_way_for(self, file: str) -> None:
        """Forget the modules of earlier files' folders whose names mean something else to this file."""
        path = Path(file)
        earlier = {folder for folders in self._folders.values() for folder in folders}
        own = self._folders[file] = [str(module_location(path)[0]), str(Path.cwd()), str(path.parent)]
        if earlier <= set(own[:1]):
            return
        for name, module in list(sys.modules.items()):
            wanted = "." not in name and _source(name, own)
            if not wanted or wanted in self._folders:  # Eval files are imported under a free name.
                continue
            loaded = getattr(getattr(module, "__spec__", None), "origin", None)
            if loaded and loaded != wanted and any(_source(name, [folder]) == loaded for folder in earlier):
                for each in [each for each in sys.modules if each.partition(".")[0] == name]:
                    del sys.modules[each]

    def wrong_imports(self, file: str) -> Iterator[str]:
        """Imports inside functions run after all files have been imported, and get whichever module came last."""
        if len(self._folders) == 1:
            return
        for name in sorted(_imported_late(file)):
            wanted = _source(name, self._folders[file])
            if wanted and (spec := find_spec(name)) and spec.origin != wanted and spec.has_location:
                yield (
                    f"`import {name}` inside a function would get {spec.origin} in place of {wanted}. "
                    "Move the import to the top of the file, or run the two folders with separate commands"
                )


def _source(name: str, folders: list[str]) -> str | None:
    spec = PathFinder.find_spec(name, folders)
    return spec.origin if spec else None


def _imported_late(file: str) -> set[str]:
    names: set[str] = set()
    for function in ast.walk(ast.parse(Path(file).read_bytes())):
        for node in ast.walk(function) if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) else ():
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names}
