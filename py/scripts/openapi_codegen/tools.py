import subprocess
import sys
from pathlib import Path

from .config import CodegenError


def run_tool(module: str, *arguments: str, cwd: Path) -> None:
    """Run a pinned tool from this interpreter's environment, whatever PATH holds."""
    command = [sys.executable, "-m", module, *arguments]
    result = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if result.returncode:
        raise CodegenError(f"{module} failed:\n{result.stdout}{result.stderr}")
