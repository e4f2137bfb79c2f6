"""Writing rows: replacements, merges, deletions and comments."""

import uuid
from collections.abc import Sequence
from typing import Any

from braintrust._local.http_types import Json, Refusal, encode
from braintrust._rows.xact_ids import XACT_PREFIX

from .call import Call
from .database import now
from .merge import merge_row
from .row_batch import RowBatch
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
        return self.write_all([(container, event)])[0]

    def write_all(self, events: Sequence[tuple[Container, Json]]) -> list[str]:
        self._batch = RowBatch(self._store, self.xact, events)
        ids = [self._apply(container, event) for container, event in events]
        self._batch.save()
        return ids

    def _apply(self, container: Container, event: Json) -> str:
        id: str = optional(event, "id") or str(uuid.uuid4())
        _check(event)
        if event.get("comment") is not None:
            self._comment(container, id, event)
            return id
        if id != event.get("id"):
            self._batch.expect_none(container.id, id)
        old = self._batch.current(container.id, id)
        if event.get("_object_delete"):
            self._batch.end(container.id, id)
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
                self._batch.end(container.id, id)
                is_new_trace = row["root_span_id"] == row["span_id"] != event.get("span_id")
                self._batch.place(container.id, id, row["root_span_id"], is_new_trace)
        self._add_version(container, row, {"audit_data": change, **self._source(event)})
        return id

    def _source(self, event: Json) -> Json:
        metadata, source = event.get("_audit_metadata") or {}, event.get("_audit_source") or "api"
        return {"_xact_id": str(self.xact), "metadata": metadata, "source": source}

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
                parent = self._batch.current(container.id, parent_id)
                if parent is None:
                    raise Refusal(400, f"The _parent_id {parent_id} names no row")
                row.update(root_span_id=parent["root_span_id"], span_parents=[parent["span_id"]])
        row["is_root"] = not row.get("span_parents")
        return row

    def _add_version(self, container: Container, row: Json, audit: Json) -> None:
        row["_xact_id"] = str(self.xact)
        metrics = row.get("metrics") or {}
        if is_number(metrics.get("start")) and is_number(metrics.get("end")):
            row["metrics"] = {**metrics, "duration": metrics["end"] - metrics["start"]}
        self._batch.add_version(container.id, row, audit)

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
