import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the benchmarks run on Linux and macOS")


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=BENCHMARKS, capture_output=True, text=True)


def test_each_program_does_its_whole_work():
    code = "from cases import CASES; print(*{c.program: c.name for c in CASES[::-1] if not c.needs_providers}.values())"
    names = python("-c", code).stdout.split()

    run = python("run.py", "--only=ours", "--repeats=1", "--scale=0.002", "--markdown", *names)

    assert run.returncode == 0, run.stderr
    assert {line.split()[1] for line in run.stdout.splitlines() if line.startswith("| ")} == {"Case", *names}


def test_missing_rows_fail_the_run():
    code = (
        "import cases, run;"
        "cases.CASES[:] = [cases.Case('short', 'log', 5, lambda n: {'rows': 7}, [], '100 B')];"
        "run.main()"
    )

    run = python("-c", code, "--only=ours")

    assert run.returncode == 1
    assert "rows: 6 instead of 7" in run.stderr
