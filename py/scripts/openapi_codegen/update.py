"""Moves the spec pin to another commit, regenerates, and writes up the change for a pull request."""

import hashlib
import re
import subprocess
from pathlib import Path

from .changes import describe_changes
from .config import CONFIG_PATH, CodegenError, check_tools, load_config, read_json
from .files import replace_file
from .generate import generate
from .output import write_files
from .spec import RAW_HOST, SPEC_PATH, download, spec_url, verify

GIT_HOST = "https://github.com"
# GitHub refuses a pull request body of more than 65,536 characters.
_LONGEST_REPORT = 60_000
_REVIEW = """\
## Before merging

A new write has the retry mode `NONE`, and a new tag is left out, until someone has reviewed it; the coverage test fails
meanwhile. `openapi/README.md` says how to record the decision.
"""


def latest_commit(remote: str) -> str:
    result = subprocess.run(["git", "ls-remote", "--", remote, "HEAD"], capture_output=True, text=True, check=False)
    if result.returncode or not result.stdout:
        raise CodegenError(f"cannot read the latest commit of {remote}: {result.stderr.strip()}")
    return result.stdout.split()[0]


def update_spec(repo: Path, commit: str | None, *, git_host: str = GIT_HOST, raw_host: str = RAW_HOST) -> str | None:
    """The pull request's text, or None if the document is the same and nothing was touched."""
    old = load_config(repo)
    check_tools(repo, old)
    commit = commit or latest_commit(f"{git_host}/{old.repository}")
    if not re.fullmatch("[0-9a-f]{40}", commit):
        raise CodegenError(f"the commit must be a full 40-digit id, not {commit!r}")
    new_url, old_url = (spec_url(raw_host, old.repository, at) for at in (commit, old.commit))
    content = download(new_url)
    sha256 = hashlib.sha256(content).hexdigest()
    if sha256 == old.sha256:
        return None
    spec = read_json(content, new_url)
    changes = describe_changes(read_json(verify(download(old_url), old, old_url), old_url), spec)

    pins = (repo / CONFIG_PATH).read_bytes()
    pins = pins.replace(old.commit.encode(), commit.encode()).replace(old.sha256.encode(), sha256.encode())
    replace_file(repo / CONFIG_PATH, pins)
    replace_file(repo / SPEC_PATH, content)
    try:
        generated = generate(spec, load_config(repo))
        write_files(repo, generated.files)
        outcome = f"Generated {generated.summary}."
    except CodegenError as error:
        # The pin stays moved: the pull request is where someone will fix this, and its drift check fails until then.
        outcome = "**Generation failed**, so the client is unchanged:\n\n    " + str(error).replace("\n", "\n    ")

    link = f"{GIT_HOST}/{old.repository}/compare/{old.commit}...{commit}"
    report = f"Moves the spec from `{old.commit}` to [`{commit}`]({link}).\n\n{outcome}\n\n{_REVIEW}\n{changes}"
    if len(report) > _LONGEST_REPORT:
        report = (
            report[:_LONGEST_REPORT].rpartition("\n")[0] + "\n\nThe list is cut short; the link above has it all.\n"
        )
    return report
