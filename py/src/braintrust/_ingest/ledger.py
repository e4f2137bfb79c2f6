"""Remembers whether a registration that must not be repeated was sent, for every process that may need to know."""

import contextlib
import os
import weakref
from collections.abc import Callable, Iterator
from typing import IO

from braintrust._files import make_private_folder, private_opener, remove_quietly
from braintrust._fork import ForkSafeLock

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
        self._file: IO[bytes] | None = None
        self._lock = ForkSafeLock()
        self._is_settled = False
        _unsettled.add(self)

    def share(self) -> None:
        """Put the state where other processes will find it."""
        with self._lock:
            if not self._is_settled:
                self._is_shared = True
                self._open()

    @contextlib.contextmanager
    def turn(self) -> Iterator[str]:
        """Exclude other processes, and give the state."""
        with self._lock:
            file = self._open()
        if file is None:
            yield self._state
            return
        with locks.holding(file, _LONGEST_REGISTRATION):
            file.seek(0)
            yield file.read(_SIZE).decode(errors="replace").strip("\0 ") or SENT
        with self._lock:
            self._is_settled = self._state not in (SENT, UNSENT)
            if self._is_settled and not self._is_shared:
                file.close()
                if isinstance(file.name, str):
                    remove_quietly(file.name)

    def record(self, state: str) -> None:
        self._state = state
        if self._file is not None:
            self._file.seek(0)
            self._file.write(state.encode().ljust(_SIZE))

    def _open(self) -> IO[bytes] | None:
        if self._file is None:
            for make in (self._in_outbox, _anonymous):
                with contextlib.suppress(OSError):
                    self._file = make()
                    if not os.fstat(self._file.fileno()).st_size:
                        self.record(self._state)
                    weakref.finalize(self, self._file.close).atexit = False
                    break
                self._file = None
        return self._file

    def _in_outbox(self) -> IO[bytes]:
        path = self._path()
        if path is None:
            raise FileNotFoundError("the outbox is off")
        make_private_folder(os.path.dirname(path))
        return open(path, "r+b" if self._recovered else "w+b", buffering=0, opener=private_opener)


def _anonymous() -> IO[bytes]:
    import tempfile

    return tempfile.TemporaryFile(buffering=0)


_unsettled: "weakref.WeakSet[Ledger]" = weakref.WeakSet()


def _share_all() -> None:
    # Otherwise the parent and each child would create an experiment of their own.
    for ledger in list(_unsettled):
        ledger.share()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_share_all)
