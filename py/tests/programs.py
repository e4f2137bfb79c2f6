"""Runs users' programs in processes of their own."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path


def start(code, *arguments, env=None):
    script = Path.home() / f"program_{os.urandom(4).hex()}.py"
    script.write_text("import os, sys, time\nimport braintrust\n" + textwrap.dedent(code), encoding="utf-8")
    command = [sys.executable, "-u", "-W", "ignore::DeprecationWarning", str(script), *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env={**os.environ, **(env or {})}, cwd=Path.home(), text=True, **pipes)


def run(code, *arguments, env=None, status=0):
    process = start(code, *arguments, env=env)
    try:
        stdout, stderr = process.communicate(timeout=150)
    finally:
        process.kill()
    assert process.returncode == status, stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def command(*arguments, status=0, env=None):
    return run("from braintrust.cli import main\nsys.exit(main())", *arguments, status=status, env=env)


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def has_stored_rows():
    """A file is empty for a moment after it is made."""
    return any(path.stat().st_size for path in outbox_files())


def outbox_files(pattern="*.rows"):
    return sorted(path for path in (Path.home() / ".braintrust" / "outbox").rglob(pattern) if path.is_file())
