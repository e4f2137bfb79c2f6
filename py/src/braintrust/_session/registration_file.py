"""Remembers whether a registration that must not be repeated was sent, for every process that may need to know."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import IO

from braintrust._delivery.outbox import registration_path
from braintrust._runtime import file_locks, process
from braintrust._runtime.files import remove_quietly, write_private
from braintrust._runtime.process import ForkSafeLock

UNSENT = "unsent"
#: Sent, with no answer recorded. Any other state is the id that the answer gave.
SENT = "sent"
# The state is overwritten in place at a fixed size, which works on a full disk too.
_SIZE = 128
_LONGEST_REGISTRATION = 120.0


class RegistrationFile:
    """The state is in a file, which a forked child inherits and a later process finds in the outbox."""

    def __init__(self, token: str, recovered: bool) -> None:
        self._token = token
        self._recovered = self._is_shared = recovered
        # Without the file, nothing shows that an earlier process did not send it.
        self._state = SENT if recovered else UNSENT
        # There may be thousands of these, so a file is kept open only if it has no name.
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
        with (
            self._open() as file,
            file_locks.holding(file, _LONGEST_REGISTRATION) if file else contextlib.nullcontext(),
        ):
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
            if path := registration_path(self._token):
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


def overrule(token: str, experiment_id: str | None) -> None:
    """Record a person's answer to a registration in doubt: it made this experiment, or it is to be sent again."""
    if path := registration_path(token):
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            if experiment_id is None and read_state(file) != SENT:
                return  # There is no doubt. A later try may have made the experiment.
        write_private(path, (experiment_id or UNSENT).encode().ljust(_SIZE))


_unsettled: "weakref.WeakSet[RegistrationFile]" = weakref.WeakSet()


def _share_all() -> None:
    # Otherwise the parent and each child would create an experiment of their own.
    for registration in list(_unsettled):
        registration.share()


process.before_fork(_share_all)
