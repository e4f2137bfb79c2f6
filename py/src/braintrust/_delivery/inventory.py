"""Looks over the whole outbox, and changes it on a person's request. Use it within `Outbox.exclusively`."""

import contextlib
import os
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from braintrust._runtime.files import entries as paths_in, remove_quietly

from . import format1, outbox, records
from .segments import Segment

State = Literal["waiting", "sending", "rejected"]


@dataclass
class Entry:
    """The rows in one state for one destination. Those that are `sending` belong to a running process."""

    id: str
    scope: str
    state: State
    destination: dict[str, Any]
    bytes: int = 0
    reason: str | None = None
    row_ids: set[int] = field(default_factory=set)
    paths: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return len(self.row_ids)


def entries(box: outbox.Outbox) -> list[Entry]:
    folders: list[tuple[str, str, State]] = [(scope, path, "rejected") for scope, path in box.rejected_folders()]
    folders += [
        (scope, path, "waiting" if outbox.is_abandoned(path) else "sending") for scope, path in box.process_folders()
    ]
    found: dict[tuple[str, State], Entry] = {}
    for scope, folder, state in sorted(folders):
        for path in paths_in(folder):
            # A running process removes its files as they are delivered.
            with contextlib.suppress(FileNotFoundError):
                if path.endswith((outbox.SEGMENT, format1.BATCH)):
                    _count(found, scope, state, path)
    return [entry for entry in found.values() if entry.row_ids or not entry.destination]


def delete(entry: Entry) -> None:
    """Its files may hold other destinations' rows too."""
    for path in entry.paths:
        segment, is_shared = Segment("", path, 0), False
        with contextlib.closing(segment):
            scanned = segment.scanner.scan(segment.size(), is_final=True) if path.endswith(outbox.SEGMENT) else ()
            for offset, size, kind, _, token, *_ in scanned:
                if token.decode(errors="replace").startswith(entry.id):
                    segment.mark(*records.settled_mark(offset, size))
                else:
                    is_shared |= kind != records.DESTINATION
        if not is_shared:
            remove_quietly(path)
            remove_quietly(path + format1.TARGET)


def make_waiting(box: outbox.Outbox, entry: Entry, scope: str) -> None:
    """Hand its files to the next process with that scope."""
    lock = box.new_folder(scope)
    try:
        for path in entry.paths:
            with contextlib.suppress(FileNotFoundError):
                os.replace(path, os.path.join(lock.folder, os.path.basename(path)))
    finally:
        lock.release()


def _count(found: dict[tuple[str, State], Entry], scope: str, state: State, path: str) -> None:
    def entry_for(token: str) -> Entry:
        entry = found.setdefault((token[:8], state), Entry(token[:8], scope, state, {}))
        if path not in entry.paths[-1:]:
            entry.paths.append(path)
        return entry

    segment = Segment("", path, 0)
    try:
        if path.endswith(format1.BATCH):
            segment.memory = bytearray(format1.converted(path)[0])
        for offset, size, kind, _, token, row_id, _, retry_at in segment.scanner.scan(segment.size(), is_final=True):
            entry = entry_for(token.decode(errors="replace"))
            if kind == records.DESTINATION:
                entry.destination = msgspec.json.decode(records.unpack(segment.read(offset, size))[1])
                entry.reason = entry.destination.get("reason") or entry.reason
            else:
                entry.row_ids.add(hash(row_id))
                entry.bytes += size
                if retry_at:
                    entry.reason = entry.reason or "Some rows keep failing, and are tried at growing intervals"
    except (ValueError, msgspec.DecodeError) as error:
        entry_for(scope).reason = f"A file cannot be read: {error}"
    finally:
        segment.close()
