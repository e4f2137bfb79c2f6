"""The folder in which undelivered rows outlive their process.

<root>/v2/processes/<scope>-<pid>-<random>/   one process's files; it holds `lock` while it has any
          rejected/<scope>/                   what the server refused
          accounts/<scope>.json               the server and the organization; never the key
          registrations/<token>               whether an experiment's registration was sent
"""

import contextlib
import errno
import os
import shutil
import time
from builtins import open  # noqa: UP029 - the builtin is gone by the time the last finalizers log
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec

from braintrust._rows.values import encode
from braintrust._runtime import env, file_locks
from braintrust._runtime.files import entries, make_private_folder, private_opener, remove_quietly, write_private

from . import format1
from .segments import BLOCK

SEGMENT, NEW_KEY = ".rows", ".key"
_KEPT = (SEGMENT, NEW_KEY, format1.BATCH, format1.TARGET)
_REGISTRATION_LIFE = 24 * 3600

# Locks on files are per process, and closing any handle frees one, so a process never probes a lock that it holds.
_held: dict[str, int] = {}


def root_folder() -> str | None:
    """None if the outbox is off."""
    return None if (env.text("OUTBOX_DIR") or "").lower() == "off" else env.home_folder("OUTBOX_DIR", "outbox")


def registration_path(token: str) -> str | None:
    root = root_folder()
    if root is None:
        return None
    older = (path for _, scope in format1.scopes(root) if os.path.exists(path := format1.registration(scope, token)))
    return next(older, os.path.join(root, "v2", "registrations", token))


class Lock:
    """The lock of a folder."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._file: IO[bytes] | None = None

    def try_acquire(self) -> bool:
        if _held.get(self.folder) == os.getpid():
            return False
        path = os.path.join(self.folder, "lock")
        _held[self.folder] = os.getpid()
        try:
            self._file = open(path, "ab", buffering=0, opener=private_opener)  # noqa: SIM115
            # Whoever held it before may have removed the folder.
            is_held = file_locks.try_lock(self._file) and os.path.exists(path)
        except BaseException as error:
            self.release()
            if not isinstance(error, FileNotFoundError):
                raise
            return False
        if not is_held:
            self.release()
        return is_held

    def release(self) -> None:
        if self._file is not None:
            self._file.close()
        _held.pop(self.folder, None)

    def remove_folder(self) -> None:
        """Release it, and remove the folder unless something waits in it."""
        is_empty = not any(path.endswith((SEGMENT, format1.BATCH)) for path in entries(self.folder))
        if os.name != "posix":
            self.release()  # Windows removes no open file.
        if is_empty:
            shutil.rmtree(self.folder, ignore_errors=True)
        self.release()


class Outbox:
    """Methods raise OSError."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._processes = os.path.join(root, "v2", "processes")

    def new_folder(self, scope: str) -> Lock:
        # Another process may take an empty folder for abandoned before it is locked.
        for _ in range(10):
            lock = Lock(os.path.join(self._processes, f"{scope}-{os.getpid()}-{os.urandom(4).hex()}"))
            make_private_folder(lock.folder)
            if lock.try_acquire():
                return lock
        raise OSError(errno.EAGAIN, "no folder in the outbox could be locked")

    def rejected_folder(self, scope: str) -> str:
        return os.path.join(self.root, "v2", "rejected", scope)

    def process_folders(self) -> list[tuple[str, str]]:
        """Each one's scope and path."""
        found = [(os.path.basename(path).partition("-")[0], path) for path in entries(self._processes)]
        return found + [(name, path) for name, scope in format1.scopes(self.root) for path in format1.processes(scope)]

    def foreign_folders(self) -> list[tuple[str, str]]:
        return [(scope, path) for scope, path in self.process_folders() if _held.get(path) != os.getpid()]

    def rejected_folders(self) -> list[tuple[str, str]]:
        found = [(os.path.basename(path), path) for path in entries(os.path.dirname(self.rejected_folder("x")))]
        return found + [(name, format1.rejected(scope)) for name, scope in format1.scopes(self.root)]

    def about(self, scope: str) -> dict[str, Any]:
        """`app_url`, `api_url` and `org_name` as the program gave them, and `org_id` once the key has logged in."""
        for path in (self._account_path(scope), format1.account(self.root, scope)):
            with contextlib.suppress(OSError, msgspec.DecodeError), open(path, "rb") as file:
                return msgspec.json.decode(file.read(), type=dict[str, Any])
        return {}

    def save_about(self, scope: str, about: dict[str, Any]) -> None:
        known = self.about(scope)
        if not about.items() <= known.items():
            write_private(self._account_path(scope), encode({**known, **about}))

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """Keep others from taking over or clearing folders. Raises BlockingIOError if one is doing so."""
        lock = Lock(os.path.join(self.root, "v2"))
        make_private_folder(lock.folder)
        if not lock.try_acquire():
            raise BlockingIOError(errno.EAGAIN, "another process is taking over or clearing rows in the outbox")
        try:
            yield
        finally:
            lock.release()

    def bytes_used(self, except_in: str | None) -> int:
        total = 0
        for folder, _, names in os.walk(self.root):
            for name in names if folder != except_in else ():
                with contextlib.suppress(OSError):
                    status = os.stat(os.path.join(folder, name))
                    total += max(min(status.st_size, getattr(status, "st_blocks", 2**40) * 512), BLOCK)
        return total

    def forget_registrations(self) -> None:
        """With no row waiting or rejected, nothing can refer to them."""
        if not self.process_folders() and not any(entries(path) for _, path in self.rejected_folders()):
            for path in entries(os.path.join(self.root, "v2", "registrations")):
                if os.path.getmtime(path) < time.time() - _REGISTRATION_LIFE:
                    remove_quietly(path)

    def _account_path(self, scope: str) -> str:
        return os.path.join(self.root, "v2", "accounts", f"{scope}.json")


def is_abandoned(folder: str) -> bool:
    """Whether the process that owned the folder has ended."""
    if _held.get(folder) == os.getpid():
        return False
    try:
        with open(os.path.join(folder, "lock"), "r+b", buffering=0) as file:
            return file_locks.is_free(file)
    except FileNotFoundError:
        return os.path.isdir(folder)


def move_files(folders: Iterable[str], into: str) -> None:
    for folder in folders:
        lock = Lock(folder)
        if lock.try_acquire():
            try:
                for path in sorted(entries(folder), key=lambda path: path.endswith((SEGMENT, format1.BATCH))):
                    if path.endswith(_KEPT):
                        os.replace(path, os.path.join(into, os.path.basename(path)))
            finally:
                lock.remove_folder()


def is_same_organization(ours: dict[str, Any], theirs: dict[str, Any]) -> bool | None:
    """Whether our key may send their rows. None if only a login with our key can tell."""
    if any(ours.get(name) != theirs.get(name) for name in ("app_url", "api_url")):
        return False
    name = "org_id" if theirs.get("org_id") else "org_name"
    if not theirs.get(name):
        return False
    return ours[name] == theirs[name] if ours.get("org_id") else None
