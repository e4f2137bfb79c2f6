"""mypy and pyright accept right calls and reject wrong ones."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reference import REPO

CALLS = Path(__file__).parent / "typed_calls.py"
MARKED = {at for at, line in enumerate(CALLS.read_text().splitlines(), 1) if line.endswith("# rejected")}


def run(*arguments):
    return subprocess.run([sys.executable, "-m", *arguments, CALLS], cwd=REPO / "py", capture_output=True, text=True)


def test_mypy():
    result = run("mypy", "--strict", "--follow-imports=silent", "--cache-dir=.mypy_cache/calls")
    assert {int(at) for at in re.findall(r"calls\.py:(\d+): error", result.stdout)} == MARKED, result


@pytest.mark.skipif(not shutil.which("node"), reason="pyright needs Node.js, and would download it")
def test_pyright():
    result = run("pyright", "--outputjson", "--pythonpath", sys.executable)
    found = json.loads(result.stdout)["generalDiagnostics"]
    assert {one["range"]["start"]["line"] + 1 for one in found if one["severity"] == "error"} == MARKED, found
