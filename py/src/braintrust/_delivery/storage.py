"""Gives each write a place: a segment on disk, else one in memory, within the limits of both."""

import errno
import os
import time
from collections import deque

from braintrust._rows.ids import new_uuid
from braintrust._runtime import env
from braintrust._runtime.process import ForkSafeLock

from . import outbox
from .protocols import Account, Destination
from .segments import BLOCK, Appender, Segment

_FILE_BYTES = 4 * 2**20
#: Small, because memory is given back a segment at a time.
_MEMORY_BYTES = 2**16
_RETRY_DISK_AFTER = 0.5


class Storage:
    """Any thread may append. The loop takes the segments from `new`, and gives back their room."""

    def __init__(self, account: Account, root: str | None) -> None:
        self.outbox = outbox.Outbox(root) if root else None
        self.appender: Appender | None = None
        self.new: deque[Segment] = deque()
        #: Why the last write is not on disk.
        self.disk_error: OSError | None = None
        self.disk_warning: OSError | None = None
        self.lock = ForkSafeLock()
        self._account = account
        self._clock_offset = time.time_ns() - time.monotonic_ns()
        self._limits = {True: env.number("OUTBOX_MAX_BYTES", 2**30), False: env.number("QUEUE_MAX_BYTES", 2**26, 1)}
        # On disk and in memory. Writers add to the first under the lock and the loop to the second, so none is lost.
        self._reserved = {True: 0, False: 0}
        self._freed = {True: 0, False: 0}
        self._used_by_others = 0
        self._measure_at = self._disk_retry_at = 0.0
        self._last_stamp = 0
        self._folder: outbox.Lock | None = None

    def append(self, destination: Destination, record: bytes) -> bool:
        """False if there is no room anywhere."""
        while True:
            appender = self.appender
            if (appender is None or appender.room < len(record)) and not (appender := self._next(len(record))):
                return False
            try:
                appender.append(destination, record)
            except OSError as error:
                self.appender = None
                self._note_disk_error(error)
            else:
                return True

    def stamp(self) -> int:
        """Unix time in nanoseconds that never goes back. It orders our writes among those of ended processes."""
        return self._clock_offset + time.monotonic_ns()

    def free(self, is_on_disk: bool, size: int) -> None:
        self._freed[is_on_disk] += size

    def room_on_disk(self, size: int) -> int:
        """At least `size`, or it raises OSError."""
        if self.outbox is None:
            raise OSError("the outbox is off")
        if not self._measure_at:
            self.measure()
        room = int(self._limits[True] - self._used_by_others - self._reserved[True] + self._freed[True])
        if room < max(size, BLOCK):
            raise OSError(errno.EFBIG, f"the outbox has reached its limit of {self._limits[True]:.0f} bytes")
        return room

    def measure(self) -> None:
        """Other processes write and delete too. A large outbox is measured less often."""
        if self.outbox is not None and (began := time.monotonic()) >= self._measure_at:
            self._used_by_others = self.outbox.bytes_used(except_in=self.own_folder)
            self._measure_at = began + max(2, 50 * (time.monotonic() - began))

    @property
    def own_folder(self) -> str | None:
        folder = self._folder
        return folder.folder if folder else None

    def make_folder(self) -> str:
        """This process's folder in the outbox. Raises OSError."""
        with self.lock:
            identity = self._account.identity()
            if self.outbox is None or identity is None:
                raise OSError("the outbox is off" if identity else "there is no API key")
            # A cleaner of temporary files may have removed it.
            if self._folder is None or not os.path.isdir(self._folder.folder):
                self.release_folder()
                self.outbox.save_about(*identity)
                self._folder = self.outbox.new_folder(identity[0])
            return self._folder.folder

    def claim_folder(self, path: str) -> None:
        """Use an ended process's folder if we have none, since on a full disk none can be made."""
        if self._folder is None and (lock := outbox.Lock(path)).try_acquire():
            self._folder = lock

    def release_folder(self) -> None:
        folder, self._folder = self._folder, None
        if folder is not None:
            folder.remove_folder()

    def disown(self) -> None:
        """In a forked child: close the parent's files now, before the child can use their numbers for its own."""
        if self.appender is not None:
            self.appender.close()
        if self._folder is not None:
            self._folder.release()

    def next_name(self) -> str:
        self._last_stamp = max(self.stamp(), self._last_stamp + 1)
        return f"{self._last_stamp:020d}-{new_uuid()[:8]}{outbox.SEGMENT}"

    def _next(self, size: int) -> Appender | None:
        with self.lock:
            while self.appender is None or self.appender.room < size:
                self.appender = None
                # The monotonic clock stands still while the machine sleeps.
                self._clock_offset = max(self._clock_offset, time.time_ns() - time.monotonic_ns())
                name = self.next_name()
                stamp = self._last_stamp
                made = self._on_disk(name, size) or self._in_memory(name, size)
                if made is None:
                    return None
                self._reserved[made[0].memory is None] += made[0].reserved
                self.new.append(made[0])
                # Unless a signal handler or a finalizer has logged meanwhile, and made a later one.
                if stamp == self._last_stamp:
                    self.appender = made[1]
                    return made[1]
            return self.appender

    def _on_disk(self, name: str, size: int) -> tuple[Segment, Appender] | None:
        if time.monotonic() < self._disk_retry_at:
            return None
        try:
            room = min(self.room_on_disk(size), max(size, _FILE_BYTES))
            segment = Segment(name, os.path.join(self.make_folder(), name), room)
            made = segment, segment.create()
        except OSError as error:
            self._note_disk_error(error)
            return None
        self.disk_error = None
        return made

    def _in_memory(self, name: str, size: int) -> tuple[Segment, Appender] | None:
        if self._reserved[False] - self._freed[False] >= self._limits[False]:
            return None
        segment = Segment(name, None, max(size, int(min(_MEMORY_BYTES, self._limits[False] / 8))))
        return segment, segment.create()

    def _note_disk_error(self, error: OSError) -> None:
        # Its traceback would hold the appender, and so keep the segment from being sealed.
        self.disk_error = (
            OSError(*error.args) if error.filename is None else OSError(error.errno, error.strerror, error.filename)
        )
        if self.outbox is not None and self._account.identity():
            self._disk_retry_at = time.monotonic() + _RETRY_DISK_AFTER
            # The loop warns. Here a log handler's lock could deadlock with ours.
            self.disk_warning = self.disk_error
