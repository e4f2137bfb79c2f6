"""Builds the zip that the server runs code functions from: dependencies, this SDK and the user's modules."""

import io
import logging
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from braintrust._runtime import env
from braintrust._runtime.about import DISTRIBUTION

from .sandboxes import RUNNING_PYTHON
from .sources import SDK_FOLDER, Sources

_LOADER = "register.py"
# Bundled at the installed version without being listed. Any other name could be a private package, and must not be
# looked up in a public index.
_WELL_KNOWN = ("autoevals", "jsonschema", "openai", "pydantic")


def python_version() -> str:
    return env.text("INTERNAL_PY_BUNDLE_VERSION_OVERRIDE") or RUNNING_PYTHON


def build_bundle(sources: Sources, requirements: Path | None) -> bytes:
    if _LOADER in sources.files or "register/__init__.py" in sources.files:
        raise ValueError("A bundle is started through its own module `register`. Give your module another name.")
    with tempfile.TemporaryDirectory(prefix="braintrust-bundle-") as temporary:
        target = Path(temporary)
        own = [each for each in metadata.requires(DISTRIBUTION) or () if "extra ==" not in each]
        _install(target, [*own, *(["--requirement", str(requirements)] if requirements else [])])
        if pins := _well_known_pins(sources, _top_level_names(_files_in(target))):
            _install(target, pins)
        installed = _files_in(target)
        # If the requirements name a `braintrust` package, that one is wanted.
        sdk = {} if (target / "braintrust").is_dir() else _files_in(SDK_FOLDER, "braintrust/")
        files = {**installed, **sdk, **sources.files}
        _check_imports(sources, _top_level_names(files))
        return _zip(files, f"import importlib\n\nimportlib.import_module({sources.entry_module!r})\n")


def _check_imports(sources: Sources, bundled: set[str]) -> None:
    advice = "which the bundle would lack. List the packages in a file and pass it with --requirements."
    if missing := sources.required - bundled:
        raise ValueError(f"The code imports {', '.join(sorted(missing))}, {advice}")
    if doubtful := sources.imported - bundled:
        logging.getLogger("braintrust").warning("The code may import %s, %s", ", ".join(sorted(doubtful)), advice)


def _well_known_pins(sources: Sources, present: set[str]) -> list[str]:
    # autoevals calls models through openai without depending on it.
    wanted = sources.imported | ({"openai"} if "autoevals" in sources.imported else set())
    absent = wanted - present - _top_level_names(sources.files)
    return [f"{name}=={metadata.version(name)}" for name in _WELL_KNOWN if name in absent and find_spec(name)]


def _install(target: Path, arguments: list[str]) -> None:
    uv = [sys.executable, "-m", "uv"] if find_spec("uv") else [shutil.which("uv") or ""]
    if not uv[0]:
        raise ValueError("Bundling code needs uv. Install it with `pip install uv`.")
    platform = env.text("INTERNAL_PY_BUNDLE_PLATFORM_OVERRIDE") or "linux"
    command = [
        *(*uv, "pip", "install", "--quiet", "--python", sys.executable, "--target", str(target)),
        *(f"--python-platform={platform}", f"--python-version={python_version()}", *arguments),
    ]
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
