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
from manual import PAGES, relative
from reference import REPO

GUIDES = sorted((REPO / "docs" / "guides").glob("*.md"))


def steps(page):
    """The files to write, and the arguments of each Python process to run then."""
    files, script = manual.examples(page, "python")
    commands = [["page_examples.py"]] if script else []
    if any(name.startswith("test_") for name in files):
        commands.append(["-m", "pytest", "-q"])
    lines = "".join(manual.blocks(page, "sh")).replace("\\\n", " ").splitlines()
    lines += re.findall(r"run: (braintrust .*)", "".join(manual.blocks(page, "yaml")))
    for line in lines:
        if line.startswith(("braintrust ", "pytest ")) and not line.startswith("braintrust local"):
            commands.append(["-m", *shlex.split(line.replace("$GITHUB_STEP_SUMMARY", "summary.md"), comments=True)])
    return {**files, "page_examples.py": "\n".join(script)}, commands


def run(command, folder, env=(), status=0):
    options = {"cwd": folder, "env": {**os.environ, **dict(env), "PYTHONUTF8": "1"}, "encoding": "utf-8"}
    done = subprocess.run([sys.executable, *command], capture_output=True, timeout=150, **options)
    assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if steps(page)[1]], ids=relative)
def test_the_examples_run(page, tmp_path):
    files, commands = steps(page)
    for name, code in files.items():
        (tmp_path / name).write_text(code, encoding="utf-8")
    with LocalBraintrust() as backend:
        for command in commands:
            run(command, tmp_path, backend.env)


def test_the_gate_names_the_case_that_the_guide_breaks(tmp_path):
    page = REPO / "docs/guides/gate-a-release.md"
    files, commands = steps(page)
    accept, gate = [command for command in commands if "--db" in command]
    file = tmp_path / "eval_routing.py"
    file.write_text(files[file.name], encoding="utf-8")
    run(accept, tmp_path)
    run(gate, tmp_path)
    file.write_text(files[file.name].replace(' or "charge" in message', ""), encoding="utf-8")
    (report,) = manual.blocks(page, "text")
    assert report in run(gate, tmp_path, status=1)


def test_the_guides_can_be_read_in_a_sitting():
    assert len(GUIDES) == 7
    assert sum(len(guide.read_text(encoding="utf-8").split()) for guide in GUIDES) < 6000


@pytest.mark.parametrize("guide", GUIDES, ids=relative)
def test_a_guide_has_a_runnable_example_before_its_first_section(guide):
    assert "```python\n" in guide.read_text(encoding="utf-8").partition("\n## ")[0]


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
