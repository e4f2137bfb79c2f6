"""Where rows live, and how they are read back: at any version, a trace at a time, newest first."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from braintrust._local.http_types import Json, Refusal, decode

from .call import Call, missing
from .database import Store

LATEST = 2**63 - 1

_DATASET_COLUMNS = ("input", "expected", "metadata", "tags", "origin", "facets", "classifications")
_SPAN_COLUMNS = (
    *_DATASET_COLUMNS,
    "output",
    "error",
    "scores",
    "metrics",
    "context",
    "span_attributes",
    "span_parents",
)
CONTAINER_TYPES = ("experiment", "dataset", "project_logs")


@dataclass(frozen=True)
class Container:
    """An experiment, a dataset, or the logs of a project or a playground."""

    id: str
    routing: Json
    """The fields that name it on each of its rows."""
    columns: tuple[str, ...] = _SPAN_COLUMNS
    """Those that a client writes."""

    @property
    def all_columns(self) -> list[str]:
        ids = ["id", "span_id", "root_span_id", "_xact_id", "_pagination_key"]
        return [*ids, *self.routing, *self.columns, "created", "is_root", "audit_data", "comments"]


def open_container(call: Call, type: str, id: str) -> Container:
    if type == "playground_logs":
        return Container(f"{call.org_id}/{id}", {"prompt_session_id": id, "log_id": "x", "org_id": call.org_id})
    kind = "project" if type == "project_logs" else type
    project_id = call.find(kind, id, 403, text=False).get("project_id", id)
    if project_id in call.service.forbidden:
        raise missing(kind, id, 403, text=False)
    if kind == "project":
        return Container(id, {"project_id": id, "log_id": "g", "org_id": call.org_id})
    columns = _DATASET_COLUMNS if kind == "dataset" else _SPAN_COLUMNS
    return Container(id, {"project_id": project_id, f"{kind}_id": id}, columns)


class Entry(NamedTuple):
    trace: int
    seq: int
    id: str
    ended: int | None
    text: str
    """The row as JSON, so that a plain read need not parse it."""

    def row(self) -> Json:
        row: Json = decode(self.text)
        return row


_SELECT = """
SELECT trace, seq, id, ended,
  (SELECT body FROM versions WHERE row = rows.seq AND xact <= :version ORDER BY seq DESC LIMIT 1),
  (SELECT group_concat(audit) FROM versions WHERE row = rows.seq AND xact <= :version),
  (SELECT '[' || group_concat(body) || ']' FROM
    (SELECT body FROM comments WHERE container = rows.container AND target = rows.id AND xact <= :version
     ORDER BY rowid))
FROM rows
"""
_LIVE = "(ended IS NULL OR ended > :version)"


def _entries(store: Store, clauses: str, **parameters: object) -> Iterator[Entry]:
    for trace, seq, id, ended, body, audit, comments in store.execute(_SELECT + clauses, parameters):
        if body:  # Otherwise the row is newer than the version asked for.
            text = f'{body[:-1]},"audit_data":[{audit}],"comments":{comments or "null"}}}'
            yield Entry(trace, seq, id, ended, text)


def current_rows(store: Store, container: str | None, version: int = LATEST) -> Iterator[Json]:
    """The rows of one container, or of all, oldest first."""
    scope = "container = :container" if container else "container NOT IN (SELECT id FROM objects WHERE NOT live)"
    clauses = f"WHERE seq IN (SELECT seq FROM rows WHERE {scope} AND {_LIVE}) ORDER BY seq"  # Sorts ids, not bodies.
    for entry in _entries(store, clauses, container=container, version=version):
        yield entry.row()


def count_rows(store: Store, container: str) -> int:
    return int(store.value("SELECT count(*) FROM rows WHERE container = ? AND ended IS NULL", container))


def scan(
    store: Store, container: str, version: int, cursor: str | None, key: tuple[str, str] | None = None
) -> Iterator[tuple[Entry, Entry]]:
    """Yield what follows the cursor, each entry with the one that is current for its id.

    The two differ when a row that an earlier page held was once in an older trace: the service pages through the
    whole history, so it serves such outdated versions, and clients must drop them. `key` narrows the scan to one
    value of the column `id` or `root`.
    """
    start = _position(store, container, cursor) if cursor else (LATEST, LATEST)
    narrow = f"INDEXED BY rows_by_{key[0]} WHERE {key[0]} = :key AND" if key else "WHERE"
    scope = {"container": container, "version": version}
    values = {**scope, "trace": start[0], "seq": start[1], "key": key and key[1]}
    # The rest of the cursor's trace, then older traces. As one condition, SQLite would rescan that trace for each page.
    parts = ("trace = :trace AND seq < :seq ORDER BY seq DESC", "trace < :trace ORDER BY trace DESC, seq DESC")
    entries = (_entries(store, f"{narrow} container = :container AND {part}", **values) for part in parts)
    repeated = set()
    for entry in chain.from_iterable(entries):
        if entry.ended is None or entry.ended > version:
            yield entry, entry
        elif cursor and entry.id not in repeated:
            repeated.add(entry.id)
            same_id = f"WHERE container = :container AND id = :id AND {_LIVE}"
            current = next(_entries(store, same_id, **scope, id=entry.id), None)
            if current and current[:2] >= start:
                yield entry, current


AUDIT_COLUMNS = ("id", "_xact_id", "audit_data", "metadata", "source")

# An entry that ended was deleted, unless the same transaction wrote its id into another trace.
_AUDIT_LOG = """
SELECT xact, versions.seq, id, audit FROM rows JOIN versions ON row = rows.seq
WHERE container = :container AND xact <= :version
UNION ALL
SELECT ended, NULL, id, NULL FROM rows WHERE container = :container AND ended <= :version AND NOT EXISTS (
  SELECT 1 FROM rows AS later JOIN versions ON row = later.seq
  WHERE later.container = rows.container AND later.id = rows.id AND later.seq > rows.seq AND xact = rows.ended)
ORDER BY 1 DESC, 2 DESC
"""


def audit_log(store: Store, container: str, version: int) -> Iterator[Json]:
    """One entry for each write or deletion, newest first."""
    deletion = {"audit_data": {"action": "delete"}, "metadata": {}, "source": "api"}
    for xact, _, id, audit in store.execute(_AUDIT_LOG, {"container": container, "version": version}):
        yield {"id": id, "_xact_id": str(xact), **(decode(audit) if audit else deletion)}


def cursor_after(entry: Entry) -> str:
    # It starts with "+/", so that a client which does not escape the service's cursors fails here too.
    return base64.b64encode(b"\xfb\xff" + entry.seq.to_bytes(6, "big")).decode().rstrip("=")


def _position(store: Store, container: str, cursor: str) -> tuple[int, int]:
    if re.fullmatch(r"\+/[A-Za-z0-9+/]{9}", cursor):
        seq = int.from_bytes(base64.b64decode(cursor + "=")[2:], "big")
        if trace := store.value("SELECT trace FROM rows WHERE seq = ? AND container = ?", seq, container):
            return trace, seq
    raise Refusal(400, f"Invalid cursor {cursor!r}")
