"""`braintrust eval`: its flags and its settings. The work is in `evals/command/`."""

import argparse
import gc
import os
import re
import sys
from contextlib import ExitStack, suppress
from functools import partial

from braintrust._runtime.garbage import collector_paused

from . import INTERRUPTED, CommandError
from .common import add_login_arguments, use_login_arguments
from .local import add_db_argument, local_login

_EPILOG = """\
The exit status is 0 only if every file imported, every eval had cases, no task or scorer crashed, every row arrived,
every summary was read, and all gates and reporters passed. Otherwise it is 1, or 2 for bad usage and 130 for Ctrl-C
or SIGTERM."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.set_defaults(usage_error=parser.error)
    parser.add_argument(
        "files", nargs="*", metavar="PATH", help="files to run, or folders to search for eval_*.py (default: .)"
    )
    group = parser.add_argument_group("gates")
    group.add_argument(
        "--fail-under",
        action="append",
        default=[],
        type=_threshold,
        metavar="SCORE=VALUE",
        help="fail if the score's mean is below VALUE (0 to 1) in any eval, or if no eval has it; may be repeated",
    )
    group.add_argument(
        "--min-scored",
        type=_share,
        default=0.5,
        metavar="SHARE",
        help="--fail-under also fails if fewer than this share of the cases have the score (default: %(default)s)",
    )
    group.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="fail if a score is below the baseline by more than noise, a steady case broke, or many cases are gone",
    )
    group.add_argument(
        "--tolerance", type=_share, default=0, metavar="DROP", help="allow each mean to drop this far: 0.02 is 2 points"
    )
    group.add_argument("--baseline", metavar="NAME", help="compare with this experiment of the eval's project")
    group.add_argument("--accept", action="store_true", help="make this run the baseline, even if it is worse")
    group.add_argument(
        "--max-reruns",
        type=_count,
        metavar="N",
        help="how often in all the gate may run a case again to see if it is flaky (default: 120 for each eval)",
    )
    group.add_argument(
        "--max-crashed", type=_count, default=0, metavar="N", help="let so many crashed cases of each eval through"
    )
    group = parser.add_argument_group("where results go")
    where = group.add_mutually_exclusive_group()
    where.add_argument("--local", action="store_true", help="to a backend inside this process; needs no account")
    where.add_argument("--no-send-logs", action="store_true", help="nowhere; only print the mean of each score")
    add_db_argument(group, "with --local, ")
    group = parser.add_argument_group("what runs")
    group.add_argument(
        "--filter",
        action="extend",
        nargs="+",
        default=[],
        type=_filter,
        metavar="PATH=REGEX",
        help="run only the cases that match all of these from the start, as in metadata.priority='P0$'",
    )
    group.add_argument(
        "--resume", action="store_true", help="if the last run is unfinished, run only its missing and crashed cases"
    )
    group.add_argument(
        "--retries", type=_count, default=0, metavar="N", help="call a task or scorer that crashed up to N more times"
    )
    group.add_argument("--list", action="store_true", help="name the evals and run none")
    group.add_argument("--terminate-on-failure", action="store_true", help="run nothing if a file fails to import")
    group.add_argument("--env-file", metavar="FILE", help="load the environment variables that are not set yet")
    group.add_argument(
        "--num-workers",
        type=partial(_count, least=1),
        metavar="N",
        help="threads for the sync code of each eval that has no max_concurrency (default: 16, or one per CPU)",
    )
    group = parser.add_argument_group("output")
    group.add_argument(
        "--jsonl", action="store_true", help="print one JSON line per eval; what evals print goes to stderr"
    )
    group.add_argument("--junit", metavar="FILE", help="write a JUnit XML report")
    group.add_argument("--markdown", metavar="FILE", help="write a Markdown report, as for $GITHUB_STEP_SUMMARY")
    group.add_argument("--no-progress-bars", action="store_true", help="show none, even on a terminal")
    add_login_arguments(parser)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, got {text!r}")


def _threshold(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    with suppress(argparse.ArgumentTypeError):
        if name:
            return name, _share(value)
    raise argparse.ArgumentTypeError(f"expected a score's name and a number from 0 to 1, as in accuracy=0.8: {text!r}")


def _filter(text: str) -> tuple[str, re.Pattern[str]]:
    path, equals, pattern = text.partition("=")
    if not path or not equals:
        raise argparse.ArgumentTypeError(f"expected PATH=REGEX, got {text!r}. Files go before --filter")
    if len(pattern) > 1 and pattern[0] == pattern[-1] == '"':
        pattern = pattern[1:-1]
    try:
        return path, re.compile(pattern)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{pattern!r} is not a regular expression: {error}") from None


def _count(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, got {text!r}")
    return int(text)


def run(args: argparse.Namespace) -> int:
    has_login = any(value is not None for value in (args.api_key, args.app_url, args.org_name))
    conflicts = {
        "--local makes its own login, so it takes no --api-key, --app-url or --org-name": args.local and has_login,
        "--db needs --local": args.db and not args.local,
        "--list runs nothing, so no gate can pass": args.list and (args.fail_under or args.fail_on_regression),
        "--no-send-logs has no baseline for --fail-on-regression": args.no_send_logs and args.fail_on_regression,
        "--resume, --accept and --baseline need runs that are kept: drop --no-send-logs, or give --local a --db": (
            (args.no_send_logs or (args.local and not args.db)) and (args.resume or args.accept or args.baseline)
        ),
    }
    for message, applies in conflicts.items():
        if applies:
            args.usage_error(message)
    if args.env_file is not None:
        _load_env_file(args.env_file)

    is_first = "braintrust.evals.run" not in sys.modules
    with collector_paused():
        from braintrust.evals.command.session import Session
        from braintrust.evals.interrupts import sigterm_as_ctrl_c

        if is_first:
            gc.freeze()  # Modules are never garbage, so the collections at exit need not search them.

    with ExitStack() as stack:
        stack.enter_context(sigterm_as_ctrl_c())
        if args.local:
            stack.enter_context(local_login(args.db))
        elif has_login:
            use_login_arguments(args)
        session = Session(args)
        has_passed = session.run()
    return INTERRUPTED if session.was_interrupted else int(not has_passed)


def _load_env_file(path: str) -> None:
    if not os.path.exists(path) or os.path.isdir(path):
        raise CommandError(f"--env-file {path} is not a file.")
    from dotenv import load_dotenv

    try:
        load_dotenv(path, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CommandError(f"--env-file {path} is not UTF-8 text. Save it again as UTF-8.") from None
    except UnicodeEncodeError:
        raise CommandError(f"--env-file {path} has text that this locale cannot hold. Set PYTHONUTF8=1.") from None
