"""Every example in the manual runs, and every link within it leads somewhere."""

import os
import re
import shlex
import subprocess
import sys
from urllib.parse import unquote

import pytest

import manual
from braintrust.testing import LocalBraintrust
from reference import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]
_FILE_NAME = re.compile(r"# ([\w-]+\.py)\n")


def relative(page):
    return page.relative_to(REPO).as_posix()


def steps(page):
    """The files to write, and the arguments of each Python process to run then."""
    files, script = {}, []
    for code in manual.blocks(page, "python"):
        if named := _FILE_NAME.match(code):
            assert named[1] not in files, f"two blocks are called {named[1]}"
            files[named[1]] = code
        else:
            script.append(code)
    commands = [["page_examples.py"]] if script else []
    commands += [["-m", "pytest", "-q", name] for name in files if name.startswith("test_")]
    for line in "".join(manual.blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith("braintrust ") and not line.startswith("braintrust local"):
            commands.append(["-m", *shlex.split(line, comments=True)])
    return {**files, "page_examples.py": "\n".join(script)}, commands


@pytest.mark.parametrize("page", [page for page in PAGES if steps(page)[1]], ids=relative)
def test_the_examples_run(page, tmp_path):
    files, commands = steps(page)
    for name, code in files.items():
        (tmp_path / name).write_text(code, encoding="utf-8")
    with LocalBraintrust() as backend:
        for command in commands:
            options = {"cwd": tmp_path, "env": {**os.environ, **backend.env, "PYTHONUTF8": "1"}, "encoding": "utf-8"}
            done = subprocess.run([sys.executable, *command], capture_output=True, timeout=150, **options)
            assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", manual.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, REPO / "CHANGELOG.md", REPO / "openapi" / "README.md"], ids=relative)
def test_the_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", manual.prose(page))):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_to_every_page():
    text = manual.prose(PAGES[0])
    assert [relative(page) for page in PAGES[1:] if f"]({relative(page)}" not in text] == []
