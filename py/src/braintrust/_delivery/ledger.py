"""Remembers whether a registration that must not be repeated was sent, for every process that may need to know."""

import contextlib
import os
import weakref
from collections.abc import Callable, Iterator
from typing import IO

from braintrust._runtime.files import remove_quietly, write_private
from braintrust._runtime.process import ForkSafeLock

from . import locks

UNSENT = "unsent"
#: Sent, with no answer recorded. Any other state is the id that the answer gave.
SENT = "sent"
# The state is overwritten in place at a fixed size, which works on a full disk too.
_SIZE = 128
_LONGEST_REGISTRATION = 120.0


class Ledger:
    """The state is in a file, which a forked child inherits and a later process finds in the outbox."""

    def __init__(self, path: Callable[[], str | None], recovered: bool) -> None:
        self._path = path
        self._recovered = self._is_shared = recovered
        # Without the file, nothing shows that an earlier process did not send it.
        self._state = SENT if recovered else UNSENT
        # There may be thousands of ledgers, so a file is kept open only if it has no name.
        self._stored_at: str | None = None
        self._anonymous: IO[bytes] | None = None
        self._in_turn: IO[bytes] | None = None
        self._lock = ForkSafeLock()
        self._is_settled = False
        _unsettled.add(self)

    def share(self) -> None:
        """Put the state where other processes will find it."""
        with self._lock:
            if not self._is_settled:
                self._is_shared = True
                self._store()

    @contextlib.contextmanager
    def turn(self) -> Iterator[str]:
        """Exclude other processes, and give the state."""
        with self._lock:
            self._store()
        with self._open() as file, locks.holding(file, _LONGEST_REGISTRATION) if file else contextlib.nullcontext():
            self._in_turn = file
            try:
                yield read_state(file) if file else self._state
            finally:
                self._in_turn = None
        with self._lock:
            self._is_settled = self._state not in (SENT, UNSENT)
            if self._is_settled and not self._is_shared:
                if self._anonymous is not None:
                    self._anonymous.close()
                if self._stored_at is not None:
                    remove_quietly(self._stored_at)
                self._anonymous = self._stored_at = None

    def record(self, state: str) -> None:
        self._state = state
        if self._in_turn is not None:
            self._write(self._in_turn)

    def _store(self) -> None:
        if self._stored_at is not None or self._anonymous is not None:
            return
        with contextlib.suppress(OSError):
            if path := self._path():
                if not self._recovered:
                    write_private(path, self._state.encode().ljust(_SIZE))
                self._stored_at = path
                return
        with contextlib.suppress(OSError):
            import tempfile

            file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, file.close).atexit = False
            self._write(file)
            self._anonymous = file

    def _open(self) -> contextlib.AbstractContextManager[IO[bytes] | None]:
        if self._stored_at is not None:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                return open(self._stored_at, "r+b", buffering=0)
        return contextlib.nullcontext(self._anonymous)

    def _write(self, file: IO[bytes]) -> None:
        file.seek(0)
        file.write(self._state.encode().ljust(_SIZE))


def read_state(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_SIZE).decode(errors="replace").strip("\0 ") or SENT


_unsettled: "weakref.WeakSet[Ledger]" = weakref.WeakSet()


def _share_all() -> None:
    # Otherwise the parent and each child would create an experiment of their own.
    for ledger in list(_unsettled):
        ledger.share()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_share_all)
