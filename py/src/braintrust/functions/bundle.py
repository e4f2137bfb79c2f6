"""Builds the zip that the server runs code functions from: an SDK, dependencies and the user's modules.

The server's runner is written for the official SDK, and we know only how it loads a bundle. So that SDK goes in
wherever it can, and this one otherwise.
"""

import io
import logging
import platform
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from braintrust._runtime import env
from braintrust._runtime.about import DISTRIBUTION, DISTRIBUTION_VERSION
from braintrust._runtime.programs import find_program

from .sandboxes import RUNNING_PYTHON
from .sources import SDK_FOLDER, Sources

_LOADER = "register.py"
# With `==`, this SDK's own version would match too.
_OFFICIAL_SDK = f"{DISTRIBUTION}==={DISTRIBUTION_VERSION.partition('+')[0]}"
# Bundled at the installed version without being listed. Any other name could be a private package, and must not be
# looked up in a public index.
_WELL_KNOWN = ("autoevals", "jsonschema", "openai", "pydantic")
_LIST_THEM = "which the bundle would lack. List the packages in a file and pass it with --requirements."
_log = logging.getLogger("braintrust")


class _Bundle(NamedTuple):
    archive: bytes
    modules: set[str]
    has_this_sdk: bool


def python_version() -> str:
    return env.text("INTERNAL_PY_BUNDLE_VERSION_OVERRIDE") or RUNNING_PYTHON


def build_bundle(sources: Sources, requirements: Path | None, check: Callable[[bytes], None]) -> bytes:
    """`check` is given a bundle that can be loaded on this machine, and raises ValueError to refuse it."""
    if _LOADER in sources.files or "register/__init__.py" in sources.files:
        raise ValueError("A bundle is started through its own module `register`. Give your module another name.")
    listed = ["--requirement", str(requirements.absolute())] if requirements else []

    def build(sdk: list[str]) -> _Bundle:
        bundle = _assemble(sources, [*sdk, *listed], _target())
        # Compiled packages for the server cannot be loaded on another kind of machine.
        check((bundle if _target() == _this_machine() else _assemble(sources, [*sdk, *listed], [])).archive)
        return bundle

    try:
        bundle = build([_OFFICIAL_SDK])
    except ValueError as error:
        bundle = build([each for each in metadata.requires(DISTRIBUTION) or () if "extra ==" not in each])
        if bundle.has_this_sdk:
            _log.warning("The bundle holds this SDK, which is untried on Braintrust. With the official one: %s", error)
    if doubtful := sources.imported - bundle.modules:
        _log.warning("The code may import %s, %s", ", ".join(sorted(doubtful)), _LIST_THEM)
    return bundle.archive


def _assemble(sources: Sources, packages: list[str], target: list[str]) -> _Bundle:
    with tempfile.TemporaryDirectory(prefix="braintrust-bundle-") as temporary:
        folder = Path(temporary)
        _install(folder, [*target, *packages])
        if pins := _well_known_pins(sources, _top_level_names(_files_in(folder))):
            _install(folder, [*target, *pins])
        sdk = {} if (folder / "braintrust").is_dir() else _files_in(SDK_FOLDER, "braintrust/")
        files = {**_files_in(folder), **sdk, **sources.files}
        bundled = _top_level_names(files)
        if missing := sources.required - bundled:
            raise ValueError(f"The code imports {', '.join(sorted(missing))}, {_LIST_THEM}")
        loader = f"import importlib\n\nimportlib.import_module({sources.entry_module!r})\n"
        return _Bundle(_zip(files, loader), bundled, bool(sdk))


def _target() -> list[str]:
    return _uv_target(env.text("INTERNAL_PY_BUNDLE_PLATFORM_OVERRIDE") or "linux", python_version())


def _this_machine() -> list[str] | None:
    """To uv, `linux` means x86-64 with glibc."""
    is_linux = (sys.platform, platform.machine(), platform.libc_ver()[0]) == ("linux", "x86_64", "glibc")
    return _uv_target("linux", RUNNING_PYTHON) if is_linux else None


def _uv_target(system: str, python: str) -> list[str]:
    return [f"--python-platform={system}", f"--python-version={python}"]


def _well_known_pins(sources: Sources, present: set[str]) -> list[str]:
    # autoevals calls models through openai without depending on it.
    wanted = sources.imported | ({"openai"} if "autoevals" in sources.imported else set())
    absent = wanted - present - _top_level_names(sources.files)
    return [f"{name}=={metadata.version(name)}" for name in _WELL_KNOWN if name in absent and find_spec(name)]


def _uv() -> list[str]:
    if find_spec("uv"):
        return [sys.executable, "-m", "uv"]
    if program := find_program("uv"):
        return [program]
    raise ValueError("Bundling code needs uv. Install it with `pip install uv`.")


def _install(folder: Path, arguments: list[str]) -> None:
    command = [*_uv(), "pip", "install", "--quiet", "--python", sys.executable, "--target", str(folder), *arguments]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if result.returncode != 0:
        raise ValueError(f"uv could not install the bundle's dependencies:\n{result.stderr.strip()}")


def _files_in(folder: Path, prefix: str = "") -> dict[str, Path]:
    paths = {prefix + path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path for name, path in paths.items() if "__pycache__" not in name.split("/") and name != ".lock"}


def _top_level_names(files: dict[str, Path]) -> set[str]:
    return {name.partition("/")[0].partition(".")[0] for name in files}


def _holds_secrets(file_name: str) -> bool:
    """`.env`, `.env.local`, `.envrc`, `prod.env` and the like, and the URL that a package came from, token and all."""
    lowered = file_name.lower()
    return lowered.startswith(".env") or lowered.endswith(".env") or lowered == "direct_url.json"


def _zip(files: dict[str, Path], loader: str) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, path in sorted({**files, _LOADER: None}.items()):
            if path is not None and any(map(_holds_secrets, (*name.split("/"), path.resolve().name))):
                continue
            # The server's user is not the owner, so a file that is private here must be readable there.
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o100755 if path and path.stat().st_mode & 0o100 else 0o100644) << 16
            archive.writestr(info, path.read_bytes() if path else loader, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
