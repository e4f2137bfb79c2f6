"""The folder in which undelivered batches outlive their process.

<root>/v1/<credential>/scope.json         which server and organization; never the key
                       process-*/         the batches of one process, which holds `lock` while it lives
                       rejected/          batches that the server refused
                       registrations/     whether an experiment's registration was sent
"""

import contextlib
import errno
import math
import os
import shutil
import time
from builtins import open  # noqa: UP029 - the builtin is gone by the time the last finalizers log
from collections import deque
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING

from braintrust._rows.values import encode
from braintrust._runtime import env
from braintrust._runtime.files import make_private_folder, private_opener, remove_quietly, write_private
from braintrust._runtime.process import ForkSafeLock

from . import locks
from .batch_file import FORMAT
from .ledger import SENT, UNSENT, read_state
from .threads import start_thread

if TYPE_CHECKING:
    from braintrust._session.account import Credential

BATCH = ".batch"
#: Beside an attachment's batch: the upload URL, which the service gives out only once.
TARGET = ".target"
REJECTED = "rejected"
PROCESS = "process-"
#: What even a small file takes of a disk. Counting it so bounds the number of files too.
BLOCK = 4096
_REGISTRATIONS = "registrations"
_LEDGER_LIFE = 24 * 3600
_MEASURE_EVERY = 5.0

# File locks are per process, so these two stand in for them between this process's threads.
_own_folders: set[str] = set()
_scope_lock = ForkSafeLock()


def root_folder() -> str | None:
    """None if the outbox is off."""
    if (env.text("OUTBOX_DIR") or "").lower() == "off":
        return None
    return os.path.join(env.home_folder("OUTBOX_DIR", "outbox"), f"v{FORMAT}")


def scope_folder(credential: "Credential") -> str | None:
    root = root_folder()
    return os.path.join(root, credential.scope) if root and credential.api_key else None


def ledger_path(credential: "Credential", token: str) -> str | None:
    folder = scope_folder(credential)
    return folder and os.path.join(folder, _REGISTRATIONS, token)


def overrule_registration(scope: str, token: str, experiment_id: str | None) -> None:
    """Record a person's answer to a registration in doubt: it made this experiment, or it is to be sent again."""
    path = os.path.join(scope, _REGISTRATIONS, token)
    if experiment_id is None:
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            if read_state(file) != SENT:
                return  # There is no doubt. A later try may have made the experiment.
    write_private(path, (experiment_id or UNSENT).encode())


def entries(folder: str) -> list[str]:
    """The paths in a folder in name order, which for batches is the order of writing. A missing folder is empty."""
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except (FileNotFoundError, NotADirectoryError):
        return []


def process_folders(scope: str) -> list[str]:
    return [path for path in entries(scope) if os.path.basename(path).startswith(PROCESS)]


@contextlib.contextmanager
def exclusively(scope: str) -> Iterator[None]:
    """Keep other processes from making, taking over or clearing process folders."""
    with _scope_lock, _open_lock(scope) as file, locks.holding(file, patience=5.0):
        yield


def is_orphan(folder: str) -> bool:
    """Whether the process that owned the folder has ended. Call it within `exclusively`."""
    if folder in _own_folders:
        return False
    with _open_lock(folder) as file:
        return locks.try_lock(file)


def _has_batches(folder: str) -> bool:
    return any(path.endswith(BATCH) for path in entries(folder))


def _open_lock(folder: str) -> IO[bytes]:
    return open(os.path.join(folder, "lock"), "ab", buffering=0, opener=private_opener)


class Outbox:
    """One process's part of the outbox. Methods raise OSError, and the caller keeps threads apart."""

    def __init__(self, scope: str, credential: "Credential") -> None:
        self.scope = scope
        self._credential = credential
        self._quota = env.number("OUTBOX_MAX_BYTES", 2**30)
        self._folder: str | None = None
        self._lock_file: IO[bytes] | None = None
        self._used = 0
        self._measure_at = 0.0
        #: Batches that were taken over and are not loaded yet, oldest first once `adopt` has returned.
        self.adopted: deque[str] = deque()

    def reserve(self, size: int) -> None:
        if time.monotonic() >= self._measure_at:
            # Other processes write and delete too. Saving does not wait for long while a large outbox is measured.
            self._measure_at = math.inf
            if thread := start_thread(self._measure, "measurer"):
                thread.join(0.05)
        if self._used + size > self._quota:
            raise OSError(errno.EFBIG, f"the outbox has reached its limit of {self._quota:.0f} bytes")
        self._used += size

    def save(self, name: str, parts: Iterable[bytes], *, rejected: bool = False) -> str:
        folder = self._own_folder()
        path = os.path.join(self._rejected_folder() if rejected else folder, name + BATCH)
        try:
            # Not through a temporary name: if the process dies here, the rows already written still count.
            with open(path, "wb", opener=private_opener) as file:
                file.writelines(parts)
        except BaseException:
            remove_quietly(path)
            raise
        return path

    def remove(self, path: str, size: int) -> None:
        # A file that stayed would be sent again, over later writes. Windows removes none that another program has open.
        for _ in range(20):
            try:
                os.remove(path)
                break
            except PermissionError:
                time.sleep(0.05)
            except OSError:
                break
        remove_quietly(path + TARGET)
        self._used -= size

    def set_aside(self, path: str) -> None:
        shutil.move(path, self._rejected_folder())

    def adopt(self) -> None:
        """Take over the batches of all processes that have ended.

        One process takes them all, because two that shared them could send a row's writes out of order.
        """
        if not os.path.isdir(self.scope):
            return  # Also when this user may not look there, and so can have left nothing.
        others = [folder for folder in process_folders(self.scope) if folder not in _own_folders]
        if any(map(_has_batches, others)):
            self._take_orphans()
        elif self._folder is None:
            with contextlib.suppress(OSError):
                if others:
                    self._take_orphans()
                else:
                    self._forget_registrations()
        self.adopted = deque(sorted(self.adopted))

    def release(self) -> None:
        """Leave what remains to the next process."""
        if self._folder is None or self._lock_file is None:
            return
        folder, self._folder = self._folder, None
        try:
            with exclusively(self.scope):
                self._lock_file.close()
                if not _has_batches(folder):
                    shutil.rmtree(folder, ignore_errors=True)
        finally:
            self._lock_file.close()
            _own_folders.discard(folder)

    def _rejected_folder(self) -> str:
        folder = os.path.join(self.scope, REJECTED)
        make_private_folder(folder)
        return folder

    def _own_folder(self) -> str:
        # A cleaner of temporary files may have removed it.
        if self._folder is None or not os.path.isdir(self._folder):
            credential = self._credential
            about = {"app_url": credential.app_url, "org_name": credential.org_name, "api_url": credential.api_url}
            write_private(os.path.join(self.scope, "scope.json"), encode(about))
            folder = os.path.join(self.scope, f"{PROCESS}{os.getpid()}-{os.urandom(4).hex()}")
            with exclusively(self.scope):
                make_private_folder(folder)
                self._lock_file = _open_lock(folder)
                locks.try_lock(self._lock_file)
                _own_folders.add(folder)
            self._folder = folder
        return self._folder

    def _take_orphans(self) -> None:
        own = self._own_folder()
        with exclusively(self.scope):
            for folder in filter(is_orphan, process_folders(self.scope)):
                for path in entries(folder):
                    if path.endswith((BATCH, TARGET)):
                        os.replace(path, moved := os.path.join(own, os.path.basename(path)))
                        if path.endswith(BATCH):
                            self.adopted.append(moved)
                shutil.rmtree(folder, ignore_errors=True)

    def _measure(self) -> None:
        began = time.monotonic()
        self._used = _bytes_in(os.path.dirname(self.scope))
        self._measure_at = began + max(_MEASURE_EVERY, 20 * (time.monotonic() - began))

    def _forget_registrations(self) -> None:
        """With no batch waiting or rejected, nothing can refer to them."""
        if entries(os.path.join(self.scope, REJECTED)):
            return
        for path in entries(os.path.join(self.scope, _REGISTRATIONS)):
            if os.path.getmtime(path) < time.time() - _LEDGER_LIFE:
                remove_quietly(path)


def _bytes_in(root: str) -> int:
    total = 0
    for folder, _, names in os.walk(root):
        for name in names:
            with contextlib.suppress(OSError):
                total += max(os.path.getsize(os.path.join(folder, name)), BLOCK)
    return total


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_own_folders.clear)
