"""Importing a file that a user names on the command line."""

import sys
import traceback
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType


class FileImportError(ValueError):
    """Its message says which file failed, where and why."""


def import_file(file: str | Path, shown_as: str | None = None) -> ModuleType:
    """Import a user's file. It can import from its own folder, its package and the working directory.

    Any failure, a call of `sys.exit` included, is a `FileImportError` that names the line and has the cause chained.
    """
    path, file = Path(file).resolve(), shown_as or file
    if not path.is_file():
        raise FileImportError(f"{file} is not a file.")
    root, name = module_location(path)
    for folder in (Path.cwd(), root):
        if str(folder) in sys.path:
            sys.path.remove(str(folder))
        sys.path.insert(0, str(folder))
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        return import_module(name) if _leads_to(name, path) else _import_under_free_name(path)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = f" at line {frames[-1].lineno}" if frames else ""
        raise FileImportError(f"{file} failed to import{line}: {type(error).__name__}: {error}") from error


def module_location(path: Path) -> tuple[Path, str]:
    """The folder from which `path` is imported, and its dotted name from there."""
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root, ".".join(path.relative_to(root).with_suffix("").parts)


def _leads_to(name: str, path: Path) -> bool:
    try:
        spec = find_spec(name)
    except (ModuleNotFoundError, ValueError):
        return False
    return spec is not None and spec.origin is not None and Path(spec.origin).resolve() == path


def _import_under_free_name(path: Path) -> ModuleType:
    """For a file whose name another module has, such as a second `eval_main.py`, or that `import` cannot spell."""
    name = path.stem.replace(".", "_")
    while name in sys.modules or find_spec(name):
        name += "_"
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module
