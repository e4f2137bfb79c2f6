"""The routes that write rows: `/logs3`, insert, feedback and restore."""

from functools import cache, partial

from braintrust._local.http_types import Json, Refusal

from .call import Call
from .object_store import read_overflow
from .routing import route, spelt_in_operation
from .row_writes import Transaction
from .rows import CONTAINER_TYPES, Container, current_rows, open_container
from .validation import items, optional, parse_object, parse_version, required


def _destination(row: Json) -> tuple[str, str]:
    for type in ("experiment", "dataset"):
        if id := optional(row, f"{type}_id"):
            return type, id
    if row.get("log_id") == "g":
        return "project_logs", required(row, "project_id")
    if row.get("log_id") == "x":
        return "playground_logs", required(row, "prompt_session_id")
    raise Refusal(400, "A row needs an experiment_id, a dataset_id, or a log_id with its project_id")


@route("logs3", "POST /logs3")
def _logs3(call: Call) -> Json:
    limit = call.service.logs3_payload_max_bytes
    if limit is not None and len(call.request.body) > limit:
        raise Refusal(413, f"The body has {len(call.request.body)} bytes, and the limit is {limit}")
    body = call.body
    if isinstance(body.get("rows"), dict):
        body = parse_object(read_overflow(call, body["rows"]))
    required(body, "rows", list)
    container, transaction = cache(partial(open_container, call)), Transaction(call)
    ids = transaction.write_all([(container(*_destination(row)), row) for row in items(body, "rows")])
    return {"ids": ids, "xact_id": str(transaction.xact)}


def _give_feedback(transaction: Transaction, container: Container, feedback: Json) -> None:
    id = required(feedback, "id")
    source = {"_audit_source": feedback.get("source") or "external", "_audit_metadata": feedback.get("metadata")}
    if fields := {name: feedback[name] for name in ("scores", "expected", "tags") if feedback.get(name) is not None}:
        transaction.write(container, {"id": id, "_is_merge": True, **fields, **source})
    if text := optional(feedback, "comment"):
        transaction.write(container, {"origin": {"id": id}, "comment": {"text": text}, **source})


def _apply(transaction: Transaction, container: Container, body: Json) -> Json:
    ids = transaction.write_all([(container, event) for event in items(body, "events")])
    for feedback in items(body, "feedback"):
        _give_feedback(transaction, container, feedback)
    return {"row_ids": ids}


def _insert(type: str, call: Call, id: str) -> Json:
    return _apply(Transaction(call), open_container(call, type, id), {"events": required(call.body, "events", list)})


def _feedback(type: str, call: Call, id: str) -> Json:
    _apply(Transaction(call), open_container(call, type, id), {"feedback": required(call.body, "feedback", list)})
    return {"status": "success"}


@route("postCrossObjectInsert", "POST /v1/insert")
def _insert_across(call: Call) -> Json:
    transaction = Transaction(call)
    return {
        type: {id: _apply(transaction, open_container(call, type, id), required(batches, id, dict)) for id in batches}
        for type in CONTAINER_TYPES
        if (batches := optional(call.body, type, dict))
    }


def _differences(call: Call, dataset: Container) -> tuple[list[Json], list[str]]:
    """The rows to write again and the ids to delete, to bring a dataset back to a version."""
    current = {row["id"]: row for row in current_rows(call.store, dataset.id)}
    changed = []
    for old in current_rows(call.store, dataset.id, parse_version(required(call.body, "version"))):
        row = current.pop(old["id"], None)
        if row is None or any(row[name] != old[name] for name in dataset.columns):
            changed.append(old)
    return changed, list(current)


@route("previewRestore", "POST /v1/dataset/{}/restore/preview")
def _preview_restore(call: Call, id: str) -> Json:
    changed, added = _differences(call, open_container(call, "dataset", id))
    return {"rows_to_restore": len(changed), "rows_to_delete": len(added)}


@route("restoreDataset", "POST /v1/dataset/{}/restore")
def _restore(call: Call, id: str) -> Json:
    dataset, transaction = open_container(call, "dataset", id), Transaction(call)
    changed, added = _differences(call, dataset)
    events = [*changed, *({"id": id, "_object_delete": True} for id in added)]
    transaction.write_all([(dataset, event) for event in events])
    xact_id = str(transaction.xact) if changed or added else None
    return {"xact_id": xact_id, "rows_restored": len(changed), "rows_deleted": len(added)}


for _type in CONTAINER_TYPES:
    _name = spelt_in_operation(_type)
    route(f"post{_name}IdInsert", f"POST /v1/{_type}/{{}}/insert")(partial(_insert, _type))
    route(f"post{_name}IdFeedback", f"POST /v1/{_type}/{{}}/feedback")(partial(_feedback, _type))
