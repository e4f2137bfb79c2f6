"""Finds other programs."""

import os
import shutil
import sys


def find_program(name: str) -> str | None:
    """Its absolute path. Never one in the working folder, where Windows and `shutil.which` would look first."""
    file = f"{name}.exe" if sys.platform == "win32" else name
    paths = (os.path.join(folder, file) for folder in os.get_exec_path() if os.path.isabs(folder))
    return next(filter(shutil.which, paths), None)
