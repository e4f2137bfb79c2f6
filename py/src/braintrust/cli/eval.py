"""`braintrust eval`: its flags and its settings. The work is in `evaluation/`."""

import argparse
import os
import re
from contextlib import ExitStack

from . import CommandError
from .common import add_login_arguments, use_login_arguments
from .local import add_db_argument, local_login

_EPILOG = """\
The exit status is 0 only if every file imported, every eval had cases, no task or scorer crashed, every row arrived,
every summary was read, and all gates and reporters passed. Otherwise it is 1, or 2 for bad usage and 130 for Ctrl-C."""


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
        "--fail-on-regression",
        action="store_true",
        help="fail if a score is worse than in the eval's last passing run, or if there is no such run",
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
    group.add_argument("--list", action="store_true", help="name the evals and run none")
    group.add_argument("--terminate-on-failure", action="store_true", help="run nothing if a file fails to import")
    group.add_argument("--env-file", metavar="FILE", help="load the environment variables that are not set yet")
    group.add_argument(
        "--num-workers",
        type=_positive,
        metavar="N",
        help="threads for the sync code of each eval that has no max_concurrency (default: 16, or one per CPU)",
    )
    group = parser.add_argument_group("output")
    group.add_argument(
        "--jsonl", action="store_true", help="print one JSON line per eval; what evals print goes to stderr"
    )
    group.add_argument("--no-progress-bars", action="store_true", help="show none, even on a terminal")
    add_login_arguments(parser)


def _threshold(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        if name and 0 <= float(value) <= 1:
            return name, float(value)
    except ValueError:
        pass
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


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def run(args: argparse.Namespace) -> int:
    has_login = any(value is not None for value in (args.api_key, args.app_url, args.org_name))
    conflicts = {
        "--local makes its own login, so it takes no --api-key, --app-url or --org-name": args.local and has_login,
        "--db needs --local": args.db and not args.local,
        "--list runs nothing, so no gate can pass": args.list and (args.fail_under or args.fail_on_regression),
        "--no-send-logs has no baseline for --fail-on-regression": args.no_send_logs and args.fail_on_regression,
    }
    for message, applies in conflicts.items():
        if applies:
            args.usage_error(message)
    if args.env_file is not None:
        _load_env_file(args.env_file)

    from .evaluation.session import Session

    with ExitStack() as stack:
        if args.local:
            stack.enter_context(local_login(args.db))
        elif has_login:
            use_login_arguments(args)
        return Session(args).run()


def _load_env_file(path: str) -> None:
    if not os.path.exists(path) or os.path.isdir(path):
        raise CommandError(f"--env-file {path} is not a file.")
    from dotenv import load_dotenv

    try:
        load_dotenv(path, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CommandError(f"--env-file {path} is not UTF-8 text. Save it again as UTF-8.") from None
