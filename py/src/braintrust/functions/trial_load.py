"""Loads a bundle in a subprocess as Braintrust's runner does, to see that it would run."""

import io
import itertools
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from braintrust._session.account import Credential

from .definitions import CodeFunction

_SECONDS = 120
_RUNNER = """
import json, os, sys

folder, report = sys.argv[1:]
del sys.argv[1:]
sys.path.insert(0, folder)
from braintrust.framework import _set_lazy_load
from braintrust.framework2 import global_

with _set_lazy_load(True):
    import register
found = [[f.project.name, f.slug, getattr(f.handler, "__qualname__", None)] for f in global_.functions]
with open(report, "w") as file:
    json.dump(found, file)
os._exit(0)  # The code may have started threads.
"""


def check_loads(archive: bytes, functions: Sequence[CodeFunction], credential: Credential) -> None:
    """Raises ValueError unless each of `functions` is found at its index."""
    wanted = [[each.project.name, each.slug, getattr(each.handler, "__qualname__", None)] for each in functions]
    for index, (declared, loaded) in enumerate(itertools.zip_longest(wanted, _load(archive, credential))):
        if declared != loaded:
            raise ValueError(
                f"Braintrust would run the wrong code: function {index} is {_name(declared)} here, but "
                f"{_name(loaded)} when the bundle is loaded. Declare the same functions in the same order each time."
            )


def _name(function: list[str | None] | None) -> str:
    if function is None:
        return "missing"
    project, slug, handler = function
    return f"{slug!r} (project {project!r}, handler {handler})"


def _load(archive: bytes, credential: Credential) -> list[list[str | None]]:
    # The runner has a key too, with which the code may load prompts as it is imported.
    login = {"API_KEY": credential.api_key, "APP_URL": credential.app_url, "ORG_NAME": credential.org_name}
    environment = os.environ | {f"BRAINTRUST_{name}": value for name, value in login.items() if value}
    with tempfile.TemporaryDirectory(prefix="braintrust-load-", ignore_cleanup_errors=True) as temporary:
        folder, report = Path(temporary, "bundle"), Path(temporary, "functions.json")
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
        # -I and -S hide everything that is installed here.
        command = [sys.executable, "-I", "-S", "-B", "-X", "utf8", "-c", _RUNNER, str(folder), str(report)]
        try:
            done = subprocess.run(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise ValueError(f"The bundle did not finish loading in {_SECONDS} s") from None
        if not report.exists():
            lines = done.stderr.decode(errors="replace").replace(f"{folder}{os.sep}", "").strip().splitlines()
            cause = "\n".join(lines[-8:]) or f"It exited with status {done.returncode}."
            raise ValueError(f"The bundle fails to load the way that Braintrust loads it:\n{cause}")
        functions: list[list[str | None]] = json.loads(report.read_bytes())
        return functions
