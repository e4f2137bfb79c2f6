"""From the spec to the finished text of every generated file, without touching the repository."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from .catalog import Catalog
from .config import Config, Json
from .models import assign_owners, render_models
from .operations import Resource, select_resources
from .output import API_TYPES, GENERATED_DIR, PAYLOAD_TYPES, REFERENCE_PAGE, stamp
from .reference import render_reference
from .render import render_exports, render_resource, render_resource_index
from .shapes import Shapes, reference
from .tools import run_tool

# Spelled out, so that the output does not depend on a configuration file that ruff happens to find.
_RUFF = ("--isolated", "--no-cache", "--quiet", "--line-length=120", "--target-version=py310")
_RUFF_FIXES = ("--select=F401,I,RUF022", "--config=lint.isort.known-first-party=['braintrust']")


@dataclass(frozen=True)
class Generated:
    files: dict[str, str]
    resources: list[Resource]
    type_count: int

    @property
    def summary(self) -> str:
        operations = sum(len(resource.methods) for resource in self.resources)
        return f"{operations} operations in {len(self.resources)} resources, {self.type_count} types"


def generate(spec: Json, config: Config) -> Generated:
    shapes = Shapes(spec)
    catalog = Catalog(shapes)
    resources = select_resources(spec, config, shapes, catalog)
    for name in config.payload_types:
        catalog.add(shapes.of(reference(name), "payload_types"), name, "payload_types")
    owners = assign_owners(catalog, resources)

    public = [name for name, owner in owners.items() if owner != "payloads"]
    sources = {
        f"{GENERATED_DIR}/__init__.py": "",
        f"{GENERATED_DIR}/models/__init__.py": "",
        f"{GENERATED_DIR}/resources.py": render_resource_index(resources),
        API_TYPES: render_exports("The types that the REST client's methods take and return.", public, owners),
        PAYLOAD_TYPES: render_exports("The payload types that the high-level API takes.", config.payload_types, owners),
    }
    for resource in resources:
        sources[f"{GENERATED_DIR}/{resource.name}.py"] = render_resource(resource, owners)
    for module, source in render_models(catalog, owners).items():
        sources[f"{GENERATED_DIR}/models/{module}.py"] = source

    files = {**_formatted(sources), REFERENCE_PAGE: render_reference(resources)}
    return Generated({path: stamp(path, files[path], config) for path in sorted(files)}, resources, len(owners))


def _formatted(sources: dict[str, str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # Flat names, because ruff leaves the unused imports of an __init__.py alone.
        staged = {path: folder / f"module_{at}.py" for at, path in enumerate(sources)}
        for path, file in staged.items():
            file.write_bytes(sources[path].encode())
        names = [file.name for file in staged.values()]
        run_tool("ruff", "check", *_RUFF, "--fix", *_RUFF_FIXES, *names, cwd=folder)
        run_tool("ruff", "format", *_RUFF, "--config=format.line-ending='lf'", *names, cwd=folder)
        return {path: file.read_bytes().decode() for path, file in staged.items()}
