"""`braintrust local`, and the backend behind `braintrust eval --local`."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from . import CommandError

if TYPE_CHECKING:
    from braintrust._local.backend import LocalBraintrust

_DEFAULT_PORT = 8321


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It listens on 127.0.0.1 only, prints the settings that point a program at it, and runs until Ctrl-C."
    )
    parser.add_argument(
        "--port", type=_port, default=_DEFAULT_PORT, metavar="N", help="0 picks a free one (default: %(default)s)"
    )
    add_db_argument(parser)
    parser.add_argument("--api-key", metavar="KEY", help="the key to accept (default: a random one)")


def add_db_argument(parser: "argparse._ActionsContainer", condition: str = "") -> None:
    text = f"{condition}an SQLite file that keeps the data between runs (default: keep it in memory)"
    parser.add_argument("--db", metavar="FILE", help=text)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 65535, got {text!r}")
    return int(text)


def run(args: argparse.Namespace) -> int:
    from braintrust._runtime.process import handling_signals

    with (
        suppress(KeyboardInterrupt),
        handling_signals([signal.SIGTERM], signal.default_int_handler),
        _serving(args.port, args.db, args.api_key) as backend,
    ):
        print("".join(f"{name}={value}\n" for name, value in backend.env.items()), end="", flush=True)
        print("Serving. Set these variables in your program's environment.", file=sys.stderr)
        print(f"Open {backend.url} to see what it logs. Ctrl-C stops the server.", file=sys.stderr)
        while True:
            time.sleep(3600)
    return 0


@contextmanager
def _serving(port: int, db: str | None, api_key: str | None) -> Iterator["LocalBraintrust"]:
    import sqlite3

    from braintrust._local.backend import LocalBraintrust

    try:
        backend = LocalBraintrust(port=port, db=db, api_key=api_key, record_requests=False)
    except (sqlite3.Error, OSError) as error:
        raise CommandError(f"Cannot use {db} as the database: {error}.") from error
    try:
        backend.start()
    except OSError as error:
        raise CommandError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
    with backend:
        yield backend


@contextmanager
def _serving_as_before(db: str, outbox: Path, api_key: str | None) -> Iterator["LocalBraintrust"]:
    """Rows in an outbox are only sent to the address and with the key that they were logged for."""
    from braintrust._runtime.files import write_private

    settings, port, key = outbox / "backend", 0, None
    with suppress(OSError, ValueError):
        number, key = settings.read_text().split()
        port = int(number)
    key = key or os.urandom(16).hex()
    with ExitStack() as stack:
        try:
            backend = stack.enter_context(_serving(port, db, api_key or key))
        except CommandError:
            backend = stack.enter_context(_serving(0, db, api_key or key))
        write_private(str(settings), f"{backend.url.rpartition(':')[2]} {key}".encode())
        yield backend


@contextmanager
def local_login(db: str | None) -> Iterator[None]:
    """Point this process, and those that it starts, at a backend of its own.

    A database has an outbox beside it, from which the next command takes the rows that a killed one left.
    """
    from braintrust._local.proxies import bypass_variables
    from braintrust._session.state import flush, isolated, login
    from braintrust.api._keys import find_api_key

    # A key that is set stays as it is, because scorers may use it for the AI proxy.
    key, outbox = find_api_key(None), Path(f"{db}-outbox").absolute() if db else None
    with _serving_as_before(db, outbox, key) if db and outbox else _serving(0, None, key) as backend, isolated():
        saved = dict(os.environ)
        for name in ("API_URL", "PROXY_URL", "APP_PUBLIC_URL", "ORG_NAME"):
            os.environ.pop(f"BRAINTRUST_{name}", None)
        os.environ.update(backend.env, BRAINTRUST_OUTBOX_DIR=str(outbox or "off"), **bypass_variables())
        try:
            # Now, before an eval file can load settings that name the real service.
            login()
            yield
            flush()  # What an interrupted eval logged, while the backend still runs.
        finally:
            os.environ.clear()
            os.environ.update(saved)
