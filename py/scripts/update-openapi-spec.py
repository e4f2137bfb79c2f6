"""Move the spec pin to upstream's latest commit, regenerate, and describe the change. Commits nothing."""

import argparse
from pathlib import Path

from openapi_codegen.config import REPO, run_command
from openapi_codegen.update import update_spec


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", help="a full commit id to pin instead of the latest")
    parser.add_argument("--report", type=Path, help="a file for the description, written only if the spec changed")
    arguments = parser.parse_args()

    report = update_spec(REPO, arguments.commit)
    if report and arguments.report:
        arguments.report.write_text(report, encoding="utf-8")
    print(report or "The pinned spec is current.")


if __name__ == "__main__":
    run_command(main)
