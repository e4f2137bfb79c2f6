"""One file of the journal, or its stand-in in memory."""

import contextlib
import os
import weakref
from builtins import open  # noqa: UP029 - the builtin is gone by the time the last finalizers log

from braintrust._runtime import raw_files
from braintrust._runtime.files import private_opener, remove_quietly

from . import records
from .protocols import Destination

#: What even a small file takes of a disk.
BLOCK = 4096


class Segment:
    """Any thread appends to it, through its `Appender`. Only the loop does anything else with it."""

    def __init__(self, name: str, path: str | None, reserved: int) -> None:
        self.name = name
        self.path = path
        self.memory = None if path else bytearray()
        #: The bytes that it counts for, on disk or in memory.
        self.reserved = reserved
        self.destinations: dict[bytes, Destination] = {}
        self.scanner = records.Scanner(self.read)
        #: The records that are not settled, and their bytes.
        self.waiting = self.waiting_bytes = 0
        self.compact_at = 0.0
        self._appender: weakref.ref[Appender] | None = None
        self._descriptor: int | None = None

    def create(self) -> "Appender":
        appender = Appender(self)
        self._appender = weakref.ref(appender)
        if self.path:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL
            appender.descriptor = raw_files.open_raw(self.path, flags)
            self._open()  # Now, so that what is written can be read even if a cleaner removes the file.
        return appender

    @property
    def is_sealed(self) -> bool:
        """A thread holds the appender for the length of its write, so when it is gone no write can be under way."""
        return self._appender is None or self._appender() is None

    def size(self) -> int:
        if self.memory is not None:
            return len(self.memory)
        return os.fstat(self._open()).st_size

    def was_removed(self) -> bool:
        return self._descriptor is not None and os.fstat(self._descriptor).st_nlink == 0

    def read(self, offset: int, size: int) -> bytes:
        if self.memory is not None:
            return bytes(self.memory[offset : offset + size])
        return raw_files.read_at(self._open(), offset, size)

    def mark(self, offset: int, data: bytes) -> None:
        if self.memory is not None:
            self.memory[offset : offset + len(data)] = data
        else:
            with contextlib.suppress(OSError):  # It costs a repeat, and only if the process is killed as well.
                raw_files.write_at(self._open(), offset, data)

    def rewrite(self, path: str) -> None:
        """Save only the waiting records, at the offsets that they have, so that the rest takes no room."""
        end, temporary, used = 0, f"{path}.tmp", BLOCK
        try:
            with open(temporary, "wb", opener=private_opener) as file:
                for offset, size, *_ in records.Scanner(self.read).scan(self.size(), is_final=True):
                    if offset - end >= records.OVERHEAD:
                        file.write(records.gap(offset - end))
                    used += size + min(offset - end, 2 * BLOCK)
                    file.seek(offset)
                    file.write(self.read(offset, size))
                    end = offset + size
                for destination in list(self.destinations.values()) if self.memory is not None else ():
                    file.write(records.pack_destination(destination.token, destination.describe()))
            self.close()
            os.replace(temporary, path)
        finally:
            remove_quietly(temporary)
        self.path, self.memory, self.reserved = path, None, used

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _open(self) -> int:
        if self._descriptor is None:
            assert self.path is not None
            self._descriptor = raw_files.open_raw(self.path, os.O_RDWR)
        return self._descriptor


class Appender:
    """It takes no lock, so a write is safe from a signal handler or a finalizer, and threads do not queue up."""

    descriptor = -1
    #: Held here, because the last appender may outlive the module's names.
    _close = staticmethod(os.close)

    def __init__(self, segment: Segment) -> None:
        self.room = segment.reserved
        self.memory = segment.memory
        self._destinations = segment.destinations
        self._described: set[Destination] = set()

    def append(self, destination: Destination, record: bytes) -> None:
        if destination not in self._described:
            self._destinations[destination.token.encode()] = destination
            if self.memory is None:
                record = records.pack_destination(destination.token, destination.describe()) + record
        self.room -= len(record)
        if self.memory is None:
            raw_files.append(self.descriptor, record)
        else:
            self.memory += record
        self._described.add(destination)

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            self._close(descriptor)

    __del__ = close
