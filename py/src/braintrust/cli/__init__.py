"""The `braintrust` command. Each subcommand is a module with `add_arguments(parser)` and `run(args) -> int`."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from braintrust._runtime.about import DISTRIBUTION_VERSION

_COMMANDS = {
    "eval": "run evals, and fail when they do",
    "local": "serve a local stand-in for Braintrust",
    "outbox": "show, send or clear rows that wait on disk",
    "push": "publish prompts, tools, scorers and parameters",
}
#: The exit status of a program that Ctrl-C ended.
INTERRUPTED = 130


class CommandError(Exception):
    """A failure that its message explains, so it is printed without a traceback."""


def _add_verbose(parser: argparse.ArgumentParser, default: object) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", default=default, help="show full tracebacks")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="braintrust", description="Run evals and manage what is sent to Braintrust.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {DISTRIBUTION_VERSION}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    chosen = next((argument for argument in arguments if not argument.startswith("-")), None)
    _add_verbose(parser, default=False)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            # Only the chosen command is imported, which keeps start-up short.
            module = import_module(f".{name}", __name__)
            module.add_arguments(command)
            _add_verbose(command, default=argparse.SUPPRESS)
            command.set_defaults(run_command=module.run)
    args = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the console's encoding lacks must not fail a command whose work is done.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(args.run_command(args))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        from braintrust.api.errors import BraintrustAPIError

        if args.verbose or not isinstance(error, CommandError | BraintrustAPIError | ValueError | OSError):
            raise
        print(f"braintrust {args.command}: error: {error}", file=sys.stderr)
        return 1
