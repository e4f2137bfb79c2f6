"""The copies of prompts and parameters, in memory and on disk, kept apart by credential, server and selector.

When the server refuses a key or no longer has an object, that is written down with its time, under each name that
the object goes by. A copy is usable only if the server confirmed it after every such withdrawal. So what one process
learns holds for the others, and an answer that was still in flight cannot bring a copy back.
"""

import hashlib
import json
import os
import time
from collections import OrderedDict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from braintrust._runtime import env
from braintrust._runtime.process import ForkSafeLock

from .disk import Folder
from .load_info import Source
from .selector import Kind, Record, Selector, is_record

FORMAT = 1
_COPY, _WITHDRAWAL = ".json", ".gone"
_WITHDRAWAL_DATA = b'{"format":%d}' % FORMAT
_MEMORY_MAX_SIZE, _DISK_MAX_SIZE = 1 << 10, 1 << 20
_encode = json.JSONEncoder(separators=(",", ":")).encode
_folder_at = lru_cache(maxsize=16)(Folder)

#: An object without its version, or () for everything that a credential can see.
Name = tuple[str | None, ...]
_EVERYTHING: Name = ()


@dataclass(slots=True)
class Copy:
    #: Kept as text, so that no caller can change what the next one gets.
    text: str
    names: frozenset[Name]
    version: str
    #: When the request that confirmed it was sent, as Unix time in nanoseconds.
    confirmed_at: int
    #: When the server was last asked, on the monotonic clock.
    asked_at: float
    #: Why that last request failed, if it did.
    error: dict[str, Any] | None = None

    def record(self) -> Record:
        record: Record = json.loads(self.text)["record"]
        return record


class Cache:
    def __init__(self, kind: Kind) -> None:
        self._setting = f"{kind.upper()}_CACHE_"
        self._default_folder = f"{kind}_cache"
        self._memory: OrderedDict[tuple[str, Selector], Copy] = OrderedDict()
        # Also kept here, because the disk may be off or read-only.
        self._withdrawals: OrderedDict[tuple[str, Name], int] = OrderedDict()
        self._lock = ForkSafeLock()

    def in_memory(self, scope: str, selector: Selector) -> Copy | None:
        with self._lock:
            copy = self._memory.get((scope, selector))
            if copy is not None:
                self._memory.move_to_end((scope, selector))
            return copy

    def best(self, scope: str, selector: Selector) -> tuple[Copy, Source] | None:
        """The most recently confirmed copy that has not been withdrawn."""
        remembered, stored = self.in_memory(scope, selector), self._on_disk(scope, selector)
        if remembered and stored and remembered.text == stored.text:
            remembered.confirmed_at = max(remembered.confirmed_at, stored.confirmed_at)
        copies: list[tuple[Copy | None, Source]] = [(remembered, "memory_cache"), (stored, "disk_cache")]
        usable = [(copy, source) for copy, source in copies if copy and not self._is_withdrawn(scope, copy)]
        return max(usable, key=lambda pair: pair[0].confirmed_at, default=None)

    def store(self, scope: str, selector: Selector, record: Record, confirmed_at: int) -> None:
        copy = _new_copy(_encode({"format": FORMAT, "record": record}), selector, record, confirmed_at)
        if self.remember(scope, selector, copy):
            self._write(_file_name(scope, selector, _COPY), copy.text.encode(), confirmed_at)

    def remember(self, scope: str, selector: Selector, copy: Copy) -> bool:
        """Keep the copy in memory. False if something was learnt after it was confirmed."""
        limit = env.number(self._setting + "MEMORY_MAX_SIZE", _MEMORY_MAX_SIZE)
        with self._lock:
            present = self._memory.get((scope, selector))
            is_overtaken = present is not None and copy.confirmed_at < present.confirmed_at <= time.time_ns()
            if is_overtaken or self._was_withdrawn_here(scope, copy):
                return False
            self._memory[scope, selector] = copy
            self._memory.move_to_end((scope, selector))
            while len(self._memory) > limit:
                self._memory.popitem(last=False)
            return True

    def forget(self, scope: str, selector: Selector) -> None:
        """Drop the copy from memory, so that the next load asks the server."""
        with self._lock:
            self._memory.pop((scope, selector), None)

    def withdraw(self, scope: str, selector: Selector) -> None:
        """Stop serving any version of this object, by any name."""
        names = {_name(selector)}
        for copy in (self.in_memory(scope, selector), self._on_disk(scope, selector)):
            names |= copy.names - {_EVERYTHING} if copy else set()
        self._withdraw(scope, names)
        self._folder().remove(_file_name(scope, selector, _COPY))

    def withdraw_all(self, scope: str) -> None:
        """Stop serving anything to this credential."""
        self._withdraw(scope, {_EVERYTHING})
        self._folder().remove_all(scope, _COPY)

    def _withdraw(self, scope: str, names: set[Name]) -> None:
        now = time.time_ns()
        with self._lock:
            for key, copy in list(self._memory.items()):
                if key[0] == scope and not names.isdisjoint(copy.names):
                    del self._memory[key]
            for name in names:
                self._withdrawals[scope, name] = now
                self._withdrawals.move_to_end((scope, name))
            while len(self._withdrawals) > 16 * _MEMORY_MAX_SIZE:
                self._withdrawals.popitem(last=False)
        for name in names:
            self._write(_file_name(scope, name, _WITHDRAWAL), _WITHDRAWAL_DATA, now)

    def _was_withdrawn_here(self, scope: str, copy: Copy) -> bool:
        withdrawals = self._withdrawals
        return bool(withdrawals) and any(withdrawals.get((scope, name), -1) >= copy.confirmed_at for name in copy.names)

    def _is_withdrawn(self, scope: str, copy: Copy) -> bool:
        folder = self._folder()
        marks = (folder.read(_file_name(scope, name, _WITHDRAWAL)) for name in copy.names)
        return self._was_withdrawn_here(scope, copy) or any(mark and mark.at >= copy.confirmed_at for mark in marks)

    def _on_disk(self, scope: str, selector: Selector) -> Copy | None:
        stored = self._folder().read(_file_name(scope, selector, _COPY)) if self._disk_limit() else None
        if stored is None:
            return None
        try:
            text = stored.data.decode()
            entry = json.loads(text)
            if entry["format"] == FORMAT and is_record(entry["record"]):
                return _new_copy(text, selector, entry["record"], stored.at)
        except (ValueError, TypeError, KeyError, RecursionError):
            pass  # A damaged file is a miss, and the next successful load replaces it.
        return None

    def _write(self, name: str, data: bytes, at: int) -> None:
        # The oldest files are trimmed first, so a withdrawal outlives the copies that it applies to.
        if limit := self._disk_limit():
            self._folder().write(name, data, at, limit)

    def _disk_limit(self) -> int:
        return int(env.number(self._setting + "DISK_MAX_SIZE", _DISK_MAX_SIZE))

    def _folder(self) -> Folder:
        return _folder_at(f"{env.home_folder(self._setting + 'DIR', self._default_folder)}{os.sep}v{FORMAT}")


def _name(selector: Selector) -> Name:
    return selector.kind, selector.id, selector.project_id, selector.project, selector.slug


def _new_copy(text: str, selector: Selector, record: Record, confirmed_at: int) -> Copy:
    by_id = Selector(selector.kind, id=record["id"])
    by_slug = Selector(selector.kind, project_id=record["project_id"], slug=record["slug"])
    names = frozenset((_EVERYTHING, _name(selector), _name(by_id), _name(by_slug)))
    return Copy(text, names, record["_xact_id"], confirmed_at, time.monotonic())


@lru_cache(maxsize=_MEMORY_MAX_SIZE)
def _file_name(scope: str, key: tuple[str | None, ...], suffix: str) -> str:
    return f"{scope}-{hashlib.sha256(_encode(key).encode()).hexdigest()[:32]}{suffix}"


CACHES: dict[Kind, Cache] = {"prompt": Cache("prompt"), "parameters": Cache("parameters")}
