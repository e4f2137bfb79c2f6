"""`POST /v1/eval`: runs a registered task and registered scorers over some data, one case at a time."""

import time
import uuid
from collections.abc import Callable
from typing import Any

from braintrust._local.http_types import Json, Refusal, decode, encode, unsupported

from . import environments, invoke, legacy_routes, resources, summaries
from .call import Call
from .resource_kinds import KINDS
from .routing import route
from .row_writes import Transaction
from .rows import LATEST, current_rows, open_container
from .validation import items, optional, parse_version, required

Named = tuple[str, Callable[..., Any]]


def _dataset(call: Call, data: Json) -> Json:
    if id := optional(data, "dataset_id"):
        return call.find("dataset", id)
    project = resources.lookup(call, KINDS["project"], {"name": required(data, "project_name")}) or {}
    name = required(data, "dataset_name")
    dataset = resources.lookup(call, KINDS["dataset"], {"project_id": project.get("id"), "name": name})
    if dataset is None:
        raise Refusal(400, f"The project {data['project_name']} has no dataset named {name}")
    return dataset


def _cases(call: Call, data: Json) -> list[Json]:
    if "data" in data:
        return items(data, "data")
    id, version = _dataset(call, data)["id"], data.get("dataset_version")
    if not version and (slug := optional(data, "dataset_environment")):
        version = environments.get_assignment(call, "dataset", id, slug)["object_version"]
    container = open_container(call, "dataset", id)
    return list(current_rows(call.store, container.id, parse_version(version) if version else LATEST))


def _run_case(case: Json, task: Named, scorers: list[Named]) -> Json:
    row: Json = {name: case.get(name) for name in ("input", "expected", "metadata", "tags")}
    row.update(id=str(uuid.uuid4()), span_attributes={"name": "eval", "type": "eval"}, scores={})
    start = time.time()
    try:
        row["output"] = decode(encode(invoke.run(task[1], row)))
        judged = {name: row[name] for name in ("input", "output", "expected", "metadata")}
        for name, scorer in scorers:
            score = invoke.run(scorer, {"input": judged})
            row["scores"].update(
                {score.get("name", name): score["score"]} if isinstance(score, dict) else {name: score}
            )
    except Exception as error:
        row["error"] = invoke.describe(error)
    return {**row, "metrics": {"start": start, "end": time.time()}}


@route("evalLaunch", "POST /v1/eval")
def _launch(call: Call) -> Callable[[], Json]:
    body, data = call.body, required(call.body, "data", dict)
    for name in ("stream", "parent", "parameters", "timeout", "_internal_btql"):
        if body.get(name) or data.get(name):
            raise unsupported(f"`{name}` in a launched eval")
    project_id = call.find("project", required(body, "project_id"))["id"]
    task = invoke.find_handler(call, required(body, "task", dict))
    scorers = [invoke.find_handler(call, selector) for selector in items(body, "scores")]
    cases, trials = _cases(call, data), optional(body, "trial_count", int) or 1
    base_id, base_name = body.get("base_experiment_id"), optional(body, "base_experiment_name")
    fields = {
        **{name: body.get(name) for name in ("metadata", "tags", "repo_info")},
        "project_id": project_id,
        "name": body.get("experiment_name"),
        "ensure_new": True,
        "public": body.get("is_public"),
        "base_exp_id": base_id or (legacy_routes.base_named(call, project_id, base_name)["id"] if base_name else None),
    }
    experiment, _ = resources.get_or_create(call, KINDS["experiment"], fields)

    def run() -> Json:
        rows = [_run_case(case, task, scorers) for case in cases for _ in range(trials)]
        with call.store.transaction():
            container, transaction = open_container(call, "experiment", experiment["id"]), Transaction(call)
            transaction.write_all([(container, row) for row in rows])
            return summaries.summarize(call, experiment)

    return run
