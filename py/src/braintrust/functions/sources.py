"""Finds the user's own modules that an entry file needs."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec, resolve_name
from pathlib import Path

SDK_FOLDER = Path(__file__).resolve().parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()


@dataclass
class Sources:
    entry_module: str
    #: Each file, by its path in the bundle.
    files: dict[str, Path] = field(default_factory=dict)
    #: The top-level names of all other modules that the files import, the standard library aside.
    imported: set[str] = field(default_factory=set)
    #: Those that a loaded file imports unconditionally, so that the bundle cannot start without them.
    required: set[str] = field(default_factory=set)

    @property
    def entry_path(self) -> str:
        return next(iter(self.files))


def find_sources(entry_module: str, entry_file: Path, also_loaded: Iterable[str]) -> Sources:
    """Follow every import statement, those inside functions too. `also_loaded` covers imports by computed name."""
    sources = Sources(entry_module)
    pending = [*also_loaded, entry_module]
    seen = set()
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        pending += [parent] if (parent := name.rpartition(".")[0]) else []
        path = entry_file if name == entry_module else _own_file(name)
        if path is None:
            continue
        is_package = path.name == "__init__.py" and not name.endswith("__init__")
        sources.files[name.replace(".", "/") + ("/__init__.py" if is_package else ".py")] = path
        for imported, is_unconditional in _imports(path, name if is_package else parent):
            pending.append(imported)
            top = imported.partition(".")[0]
            if top not in sys.stdlib_module_names:
                sources.imported.add(top)
                sources.required.update([top] if is_unconditional and name in sys.modules else [])
    return sources


def _imports(path: Path, package: str) -> Iterator[tuple[str, bool]]:
    try:
        tree = ast.parse(path.read_bytes(), str(path))
    except SyntaxError as error:
        raise ValueError(f"{path} cannot be bundled: {error}") from error
    top_level = set(tree.body)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node in top_level) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".") if package else ()):
            base = resolve_name("." * node.level + (node.module or ""), package)
            # `from a import b` may name the module `a.b`.
            yield from ((f"{base}.{alias.name}", node in top_level) for alias in node.names)


def _own_file(name: str) -> Path | None:
    """The source of the module, unless it belongs to Python or an installed package. Nothing is imported."""
    top, *below = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    if below:
        stems = [Path(folder, *below) for folder in spec.submodule_search_locations or ()]
        candidates = [path for stem in stems for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))]
    else:
        candidates = [Path(spec.origin)] if spec.origin and spec.origin.endswith(".py") else []
    path = next((path.resolve() for path in candidates if path.is_file()), None)
    if path is None or not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return None
    return None if path.is_relative_to(_STANDARD_LIBRARY) or path.is_relative_to(SDK_FOLDER) else path
