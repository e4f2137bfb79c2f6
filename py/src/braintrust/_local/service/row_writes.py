"""Writing rows: replacements, merges, deletions and comments."""

import uuid
from typing import Any

from braintrust._local.http_types import Json, Refusal, decode, encode

from .call import Call
from .database import XACT_PREFIX, now
from .merge import merge_row
from .rows import Container
from .validation import items, optional, required

_OBJECT_COLUMNS = ("metadata", "scores", "metrics", "context", "span_attributes", "origin")
_AUDITED_COLUMNS = ("input", "output", "expected", "scores", "metadata", "tags")


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _check(event: Json) -> None:
    for name in _OBJECT_COLUMNS:
        optional(event, name, dict)
    for name in ("span_id", "root_span_id", "created"):
        optional(event, name)
    items(event, "tags", str)
    items(event, "span_parents", str)
    for name, score in (event.get("scores") or {}).items():
        if score is not None and not (is_number(score) and 0 <= score <= 1):
            raise Refusal(400, f"The score {name} must be a number between 0 and 1, not {score!r}")


class Transaction:
    """The writes of one request. They share a transaction id and apply in the order given."""

    def __init__(self, call: Call) -> None:
        self._store = call.store
        self._author = {"created_by_user_id": call.caller.user_id, "created_by_api_key_id": call.caller.key_id}
        self.xact = call.store.next_xact()
        self._now = now()
        self._next_key = (self.xact - XACT_PREFIX) << 16

    def write(self, container: Container, event: Json) -> str:
        """Apply one event and return its id."""
        id: str = optional(event, "id") or str(uuid.uuid4())
        _check(event)
        if event.get("comment") is not None:
            self._comment(container, id, event)
            return id
        seq, old = self._current(container, id)
        if event.get("_object_delete"):
            self._end(seq)
            return id
        given = {name: event[name] for name in container.columns if name in event}
        if old and event.get("_is_merge"):
            given.pop("span_parents", None)
            row = merge_row(old, given, event)
            change = _describe_merge(old, given, row)
        else:
            row, change = self._new_row(container, id, event, given), {"action": "upsert"}
            if old and old["root_span_id"] == row["root_span_id"]:
                row["_pagination_key"] = old["_pagination_key"]
            else:
                self._end(seq)
                seq = self._place(container, id, row["root_span_id"])
        self._add_version(seq, row, {"audit_data": change, **self._source(event)})
        return id

    def _source(self, event: Json) -> Json:
        metadata, source = event.get("_audit_metadata") or {}, event.get("_audit_source") or "api"
        return {"_xact_id": str(self.xact), "metadata": metadata, "source": source}

    def _current(self, container: Container, id: str) -> tuple[int | None, Json | None]:
        found = self._store.execute(
            "SELECT seq, (SELECT body FROM versions WHERE row = rows.seq ORDER BY seq DESC LIMIT 1) "
            "FROM rows WHERE container = ? AND id = ? AND ended IS NULL ORDER BY seq DESC LIMIT 1",
            (container.id, id),
        ).fetchone()
        return (found[0], decode(found[1])) if found else (None, None)

    def _new_row(self, container: Container, id: str, event: Json, given: Json) -> Json:
        span_id = event.get("span_id") or str(uuid.uuid4())
        row = {
            "id": id,
            **container.routing,
            **dict.fromkeys(container.columns),
            **given,
            "created": event.get("created") or self._now,
            "span_id": span_id,
            "root_span_id": event.get("root_span_id") or span_id,
            "_pagination_key": f"p{self._next_key:020}",
        }
        self._next_key += 1
        if "span_attributes" in row:
            row["span_attributes"] = {**(row["span_attributes"] or {}), **self._author}
            if parent_id := optional(event, "_parent_id"):
                parent = self._current(container, parent_id)[1]
                if parent is None:
                    raise Refusal(400, f"The _parent_id {parent_id} names no row")
                row.update(root_span_id=parent["root_span_id"], span_parents=[parent["span_id"]])
        row["is_root"] = not row.get("span_parents")
        return row

    def _place(self, container: Container, id: str, root: str) -> int | None:
        return self._store.execute(
            "INSERT INTO rows (container, id, root, trace) VALUES (:container, :id, :root, coalesce("
            "(SELECT trace FROM rows INDEXED BY rows_by_root WHERE container = :container AND root = :root LIMIT 1), "
            "(SELECT max(seq) + 1 FROM rows), 1))",
            {"container": container.id, "id": id, "root": root},
        ).lastrowid

    def _end(self, seq: int | None) -> None:
        if seq is not None:
            self._store.execute("UPDATE rows SET ended = ? WHERE seq = ?", (self.xact, seq))

    def _add_version(self, seq: int | None, row: Json, audit: Json) -> None:
        row["_xact_id"] = str(self.xact)
        metrics = row.get("metrics") or {}
        if is_number(metrics.get("start")) and is_number(metrics.get("end")):
            row["metrics"] = {**metrics, "duration": metrics["end"] - metrics["start"]}
        version = (seq, self.xact, encode(audit), encode(row))
        self._store.execute("INSERT INTO versions VALUES (NULL, ?, ?, ?, ?)", version)

    def _comment(self, container: Container, id: str, event: Json) -> None:
        target = required(required(event, "origin", dict), "id")
        comment = {"id": id, "created": event.get("created") or self._now, "comment": required(event, "comment", dict)}
        self._store.execute(
            "INSERT OR IGNORE INTO comments VALUES (?, ?, ?, ?, ?)",
            (container.id, target, id, self.xact, encode({**comment, **self._source(event)})),
        )


def _describe_merge(old: Json, given: Json, merged: Json) -> Json:
    change: Json = {"action": "merge"}
    if column := next((name for name in _AUDITED_COLUMNS if name in given), None):
        change.update({"path": [column], "from": None, "to": given[column]})
    if deleted := [tag for tag in old["tags"] or [] if tag not in (merged["tags"] or [])]:
        change["deleted_tags"] = deleted
    return change
