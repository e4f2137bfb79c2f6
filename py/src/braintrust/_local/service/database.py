"""The SQLite database: its schema, transactions, and the objects that the REST routes manage."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from time import sleep
from typing import Any, TypeVar

from braintrust._local.http_types import Json, decode, encode
from braintrust._rows.xact_ids import XACT_PREFIX

T = TypeVar("T")

_TURN_SECONDS = 0.1
SCHEMA_VERSION = 1
_APPLICATION_ID = 0x42544C42  # Tells our files from other SQLite databases.

_SCHEMA = f"""
BEGIN;
CREATE TABLE clock (xact INTEGER);
INSERT INTO clock VALUES (0);

-- `identity` holds the fields that get-or-create matches on. A deleted object stays, as a list cursor may name it.
CREATE TABLE objects (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, kind, org, parent, identity, live, body);
CREATE INDEX objects_by_kind ON objects (kind);
CREATE INDEX objects_by_identity ON objects (kind, identity) WHERE live;
CREATE INDEX objects_by_parent ON objects (parent);
CREATE TABLE revisions (id, xact, action, body, PRIMARY KEY (id, xact));

-- A row has one entry for each trace that it has been in. `trace` is the seq of that trace's first entry, and
-- `ended` the transaction that deleted the row or moved it to another trace.
CREATE TABLE rows (seq INTEGER PRIMARY KEY, container, id, root, trace INTEGER, ended INTEGER);
CREATE INDEX rows_by_id ON rows (container, id);
CREATE INDEX rows_by_root ON rows (container, root, trace);
CREATE INDEX rows_by_trace ON rows (container, trace);
CREATE TABLE versions (seq INTEGER PRIMARY KEY, row INTEGER, xact INTEGER, audit, body);
CREATE INDEX versions_by_row ON versions (row);
CREATE TABLE comments (container, target, id, xact, body, UNIQUE (container, target, id));

CREATE TABLE files (name PRIMARY KEY, content_type, data);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _connect(path: str | None) -> sqlite3.Connection:
    if path is not None:
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # It will hold whatever the application logs.
    db = sqlite3.connect(path or ":memory:", check_same_thread=False, isolation_level=None)
    try:
        if db.execute("SELECT count(*) FROM sqlite_master").fetchone() == (0,):
            db.executescript(_SCHEMA)
        if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise sqlite3.DatabaseError("it belongs to another program")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version != SCHEMA_VERSION:
            raise sqlite3.DatabaseError(f"it has format {version}, and this release reads format {SCHEMA_VERSION}")
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    except sqlite3.DatabaseError as error:
        db.close()
        raise ValueError(f"Cannot use {path} as the local backend's database: {error}") from None
    return db


class TurnOver(Exception):
    """Raised by a long read that has kept its progress in `Store.derived`, to let other requests in."""


class Store:
    """Every method but `close` runs inside `transaction()`."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path = None if path is None else os.path.abspath(path)
        self._lock = threading.Lock()
        self._turn: tuple[float, int] | None = None
        self._open()

    def _open(self) -> None:
        self._db = _connect(self._path)
        self._close = weakref.finalize(self, self._db.close)
        self._close.atexit = False  # The SDK's own exit handler may still be sending rows.
        self.execute = self._db.execute
        #: What was worked out from the rows, by container. Each entry checks for itself whether it is up to date.
        self.derived: dict[str, Any] = {}

    def close(self) -> None:
        """Let go of the file until the next transaction. A database in memory lasts as long as this object."""
        with self._lock:
            if self._path:
                self._close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            if not self._close.alive:
                self._open()
            changes = self._db.total_changes
            try:
                with self._db:
                    self.execute("BEGIN IMMEDIATE")
                    yield
            except BaseException:
                if self._db.total_changes != changes:
                    self.derived.clear()  # It may rest on writes that were just undone.
                raise

    def in_turns(self, work: Callable[[], T]) -> T:
        """Call `work` in a transaction, and again in a new one for as long as it raises `TurnOver`."""
        seconds = _TURN_SECONDS
        while True:
            seconds *= 1.02  # Longer turns make sure that it ends, even if other requests undo its progress.
            try:
                with self.transaction():
                    self._turn = time.monotonic() + seconds, self._db.total_changes
                    try:
                        return work()
                    finally:
                        self._turn = None
            except TurnOver:
                sleep(0.001)  # A lock is not fair, so without this the same thread would take it again.

    def give_way(self) -> None:
        """End the turn if it has been long, and has written nothing."""
        if self._turn and time.monotonic() > self._turn[0] and self._db.total_changes == self._turn[1]:
            raise TurnOver

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first result, or None."""
        found = self.execute(sql, parameters).fetchone()
        return found[0] if found else None

    def next_xact(self) -> int:
        self.execute("UPDATE clock SET xact = max(xact + 1, ?)", (XACT_PREFIX | int(time.time()) << 16,))
        return int(self.value("SELECT xact FROM clock"))

    def _objects(self, condition: str, *parameters: Any) -> Iterator[Json]:
        for (body,) in self.execute(f"SELECT body FROM objects WHERE live AND {condition}", parameters):
            yield decode(body)

    def get(self, kind: str, id: str, org: str | None = None) -> Json | None:
        return next(self._objects("id = ? AND +kind = ? AND org = coalesce(?, org)", id, kind, org), None)

    def match(self, kind: str, *identity: Any) -> Json | None:
        return next(self._objects("kind = ? AND identity = ?", kind, encode(identity)), None)

    def named_org(self, name: str) -> Json | None:
        return next((org for org in self.newer("organization", None) if org["name"] == name), None)

    def children(self, kind: str, parent: str) -> Iterator[Json]:
        """Newest first."""
        return self._objects("+kind = ? AND parent = ? ORDER BY seq DESC", kind, parent)

    def count_children(self, kind: str, parent: str) -> int:
        return int(self.value("SELECT count(*) FROM objects WHERE live AND +kind = ? AND parent = ?", kind, parent))

    def position(self, kind: str, id: str) -> int | None:
        position: int | None = self.value("SELECT seq FROM objects WHERE id = ? AND +kind = ?", id, kind)
        return position

    def older(self, kind: str, org: str | None, position: int | None = None) -> Iterator[Json]:
        """Objects from before a position (by default, all), newest first."""
        condition = "kind = ? AND org = coalesce(?, org) AND seq < ? ORDER BY seq DESC"
        return self._objects(condition, kind, org, position or 2**63 - 1)

    def newer(self, kind: str, org: str | None, position: int = 0) -> Iterator[Json]:
        """Objects from after a position (by default, all), oldest first."""
        return self._objects("kind = ? AND org = coalesce(?, org) AND seq > ? ORDER BY seq", kind, org, position)

    def put(self, kind: str, org: str, body: Json, *identity: Any, parent: str | None = None) -> Json:
        self.execute(
            "INSERT INTO objects VALUES (NULL, ?, ?, ?, ?, ?, 1, ?) ON CONFLICT (id) "
            "DO UPDATE SET identity = excluded.identity, body = excluded.body",
            (body["id"], kind, org, parent, encode(identity), encode(body)),
        )
        return body

    def delete(self, id: str) -> None:
        """Delete an object and all that belongs to it."""
        self.execute("UPDATE objects SET live = 0 WHERE id = ?", (id,))
        for (child,) in self.execute("SELECT id FROM objects WHERE live AND parent = ?", (id,)).fetchall():
            self.delete(child)
