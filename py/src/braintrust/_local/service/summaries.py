"""Baselines, and the summaries of experiments and datasets."""

from collections.abc import Collection
from urllib.parse import quote

from braintrust._local.http_types import Json

from . import scoring
from .call import Call, missing
from .routing import route
from .rows import count_rows, open_container
from .trace_index import index_of
from .validation import required


def link(*segments: str) -> str:
    return "/app/" + "/".join(quote(segment, safe="", errors="replace") for segment in segments)


def baseline_of(call: Call, experiment: Json) -> Json | None:
    """The experiment's own baseline, else the project's, else the project's previous experiment."""
    settings = call.find("project", experiment["project_id"])["settings"] or {}
    for id in (experiment["base_exp_id"], settings.get("baseline_experiment_id")):
        if id and id != experiment["id"] and (chosen := call.store.get("experiment", str(id), call.org_id)):
            return chosen
    earlier = call.store.older("experiment", call.org_id, call.store.position("experiment", experiment["id"]))
    return next((other for other in earlier if other["project_id"] == experiment["project_id"]), None)


@route("getBaseExperiment", "POST /api/base_experiment/get_id")
def _get_baseline(call: Call) -> Json:
    experiment = call.find("experiment", required(call.body, "id"))
    baseline = baseline_of(call, experiment)
    if baseline is None:
        raise missing("experiment", experiment["id"])
    own = {name: experiment[name] for name in ("id", "project_id", "name")}
    return {**own, "base_exp_id": baseline["id"], "base_exp_name": baseline["name"]}


def _compare(call: Call, experiment: Json, baseline: Json | None) -> Json:
    def examples(of: Json) -> Collection[scoring.Example]:
        return index_of(call, open_container(call, "experiment", of["id"]), experiment["project_id"]).traces.values()

    return scoring.compare(examples(experiment), examples(baseline) if baseline else [])


def _names(call: Call, kind: str, found: Json) -> Json:
    project = call.find("project", found["project_id"])["name"]
    return {
        "project_name": project,
        "project_url": call.service.url + link(call.org["name"], "p", project),
        f"{kind}_name": found["name"],
        f"{kind}_url": call.service.url + link(call.org["name"], "p", project, f"{kind}s", found["name"]),
    }


def summarize(call: Call, experiment: Json, baseline_id: str | None = None) -> Json:
    baseline = call.find("experiment", baseline_id, text=False) if baseline_id else baseline_of(call, experiment)
    compared = {"comparison_experiment_name": baseline["name"]} if baseline else {}
    return {**_names(call, "experiment", experiment), **compared, **_compare(call, experiment, baseline)}


@route("getExperimentIdSummarize", "GET /v1/experiment/{}/summarize")
def _summarize_experiment(call: Call, id: str) -> Json:
    experiment = call.find("experiment", id, 403, text=False)
    if call.query.get("summarize_scores") != "true":
        return _names(call, "experiment", experiment)
    return summarize(call, experiment, call.query.get("comparison_experiment_id"))


@route("compareExperiments", "GET /experiment-comparison2")
def _compare_experiments(call: Call) -> Json:
    experiment = call.find("experiment", required(call.query, "experiment_id"), 403, text=False)
    baseline_id = call.query.get("base_experiment_id")
    return _compare(call, experiment, call.find("experiment", baseline_id, text=False) if baseline_id else None)


def _data_summary(call: Call, id: str) -> Json:
    return {"total_records": count_rows(call.store, open_container(call, "dataset", id).id)}


@route("getDatasetIdSummarize", "GET /v1/dataset/{}/summarize")
def _summarize_dataset(call: Call, id: str) -> Json:
    names = _names(call, "dataset", call.find("dataset", id, 403, text=False))
    return {**names, "data_summary": _data_summary(call, id)} if call.query.get("summarize_data") == "true" else names


@route("countRecords", "GET /dataset-summary")
def _count_records(call: Call) -> Json:
    return _data_summary(call, required(call.query, "dataset_id"))
