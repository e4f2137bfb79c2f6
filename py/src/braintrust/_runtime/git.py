"""Runs git without letting it ask for anything."""

import os

from .programs import find_program

_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    # Editors set these to programs that open a password dialog.
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    # A partial clone would download the objects that it lacks.
    "GIT_NO_LAZY_FETCH": "1",
}


def run_git(*arguments: str, folder: str | None = None, timeout: float = 10) -> str | None:
    """What it printed. None if that is nothing, if it failed, or without git."""
    import subprocess

    git = find_program("git")
    if git is None:
        return None
    try:
        done = subprocess.run(
            [git, "--no-optional-locks", "-c", "log.showSignature=false", *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=timeout,
            check=True,
            env=os.environ | _UNATTENDED,
            # Or ssh would ask for a password on the session's terminal.
            start_new_session=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip() or None
