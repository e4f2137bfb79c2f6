"""Reads the Markdown pages of the manual.

A `python` block runs in tests/docs. A `py` block needs a real library such as `openai`, and runs in tests/matrix. A
block that starts with a comment such as `# app.py` is that file. A page's other `python` blocks are one script.
"""

import re
import textwrap

from reference import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]
_FILE_NAME = re.compile(r"# ([\w-]+\.py)\n")
_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    found = _FENCED.findall(page.read_text(encoding="utf-8"))
    return [textwrap.dedent(code) for name, code in found if name == language]


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def relative(page):
    return page.relative_to(REPO).as_posix()


def examples(page, language):
    """The blocks that are files, by name, and the others."""
    files, others = {}, []
    for code in blocks(page, language):
        if named := _FILE_NAME.match(code):
            assert named[1] not in files, f"two blocks are called {named[1]}"
            files[named[1]] = code
        else:
            others.append(code)
    return files, others
