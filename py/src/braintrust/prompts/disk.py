"""A bounded folder of small files that processes share. A file's modification time says when it was last true."""

import contextlib
import logging
import os
import re
import time
from typing import NamedTuple

from braintrust._runtime.files import remove_quietly, write_private

# The folder is configurable, and trimming it must never delete someone else's file.
_OWN_NAME = re.compile(r"[0-9a-f]{32}-[0-9a-f]{32}\.")
_log = logging.getLogger("braintrust")


class Stamped(NamedTuple):
    data: bytes
    #: Unix time in nanoseconds.
    at: int


class Folder:
    """Nothing here raises: a cache that cannot be used must not fail a load."""

    def __init__(self, path: str) -> None:
        self._path = path
        # Counted once and then estimated, because listing the folder for each new file would be quadratic.
        self._count: int | None = None
        self._has_warned = False

    def read(self, name: str) -> Stamped | None:
        try:
            with open(self._path + os.sep + name, "rb", buffering=0) as file:
                return Stamped(file.readall(), os.fstat(file.fileno()).st_mtime_ns)
        except OSError:
            return None

    def write(self, name: str, data: bytes, at: int, max_files: int) -> None:
        """Record that `data` was true at `at`, unless the file knows something later."""
        path = self._path + os.sep + name
        present = self.read(name)
        if present is not None and at < present.at <= time.time_ns():
            return
        try:
            if present is None or present.data != data:
                write_private(path, data)
            os.utime(path, ns=(at, at))
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                _log.warning("Cannot write the cache in %s, so new processes have no fallback: %s", self._path, error)
            return
        if present is None:
            self._count = len(self._names()) if self._count is None else self._count + 1
            if self._count > max_files:
                self._trim(max_files - max_files // 10)

    def remove(self, name: str) -> None:
        remove_quietly(self._path + os.sep + name)

    def remove_all(self, prefix: str, suffix: str) -> None:
        for name in self._names():
            if name.startswith(prefix) and name.endswith(suffix):
                self.remove(name)

    def _names(self) -> list[str]:
        try:
            return list(filter(_OWN_NAME.match, os.listdir(self._path)))
        except OSError:
            return []

    def _trim(self, keep: int) -> None:
        dated = []
        for name in self._names():
            with contextlib.suppress(OSError):
                dated.append((os.stat(self._path + os.sep + name).st_mtime_ns, name))
        for _, name in sorted(dated, reverse=True)[keep:]:
            self.remove(name)
        self._count = min(keep, len(dated))
