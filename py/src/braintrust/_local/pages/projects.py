"""The list of projects, and a project's page."""

from collections import defaultdict
from collections.abc import Iterator

from braintrust._local.http_types import Json, Response
from braintrust._local.service.call import Call
from braintrust._local.service.rows import count_rows, open_container
from braintrust._local.service.trace_index import index_of
from braintrust.evals.marks import note_of

from . import text
from .chart import Run, score_chart
from .comparison import Totals, totals_of
from .experiment import verdict
from .layout import document, empty, object_url, paged, project_url, query
from .markup import Content, Html, table, tag

_PROJECTS_PER_PAGE = 200
_RUNS_PER_PAGE = 50


def _project_row(call: Call, org: Json, project: Json, names_org: bool) -> Html:
    counts = [call.store.count_children(kind, project["id"]) for kind in ("experiment", "dataset")]
    name = [tag("span.quiet", f"{org['name']} / ") if names_org else None]
    logs = tag("a", text.counted(count_rows(call.store, project["id"]), "span"), href=project_url(org, project, "logs"))
    values = [logs, *(f"{count:,}" for count in counts), text.local_time(project["created"])]
    link = tag("a", project["name"], href=project_url(org, project))
    return tag("tr", tag("td", name, link), (tag("td.narrow", value) for value in values))


def projects_page(call: Call) -> Response:
    """The projects of every organization, newest first."""
    orgs = {org["id"]: org for org in call.store.newer("organization", None)}
    projects = {project["id"]: project for project in call.store.older("project", None)}
    if not projects:
        hint = [
            "Run a program with ",
            tag("code", f"BRAINTRUST_APP_URL={call.service.url}"),
            " and this backend's key.",
        ]
        return document("Projects", [], empty("No projects yet. ", hint))
    shown, pager = paged(call, list(projects), _PROJECTS_PER_PAGE)
    rows = (_project_row(call, orgs[projects[id]["org_id"]], projects[id], len(orgs) > 1) for id in shown)
    return document("Projects", [], table(("Name", "Logs", "Experiments", "Datasets", "Created"), rows), pager)


def _charts(runs: list[tuple[Json, str, Totals]]) -> Iterator[Html]:
    """One for each eval: a line through the runs of several would zigzag."""
    by_eval = defaultdict(list)
    for experiment, url, totals in runs:
        if totals.scores:
            by_eval[text.label(note_of(experiment).get("key"))].append(Run(experiment["name"], url, totals.scores))
    for name, scored in by_eval.items():
        yield score_chart("Scores over runs" + (f": {name}" if name and len(by_eval) > 1 else ""), scored[::-1])


def _run_row(experiment: Json, url: str, totals: Totals, scores: list[str]) -> Html:
    values: list[Content] = [f"{totals.scores[name]:.2%}" if name in totals.scores else None for name in scores]
    errors = tag("a.worse", f"{totals.errors:,}", href=url + query(filter="errors")) if totals.errors else "0"
    values += [f"{totals.rows:,}", errors, text.local_time(experiment["created"])]
    return tag(
        "tr",
        tag("td", tag("a", experiment["name"], href=url), " ", verdict(experiment)),
        (tag("td.narrow", each) for each in values),
    )


def _experiments(call: Call, project: Json) -> Content:
    experiments = {each["id"]: each for each in call.store.children("experiment", project["id"])}
    if not experiments:
        return empty("No experiments yet.")
    shown, pager = paged(call, list(experiments), _RUNS_PER_PAGE)
    runs = []
    for id in shown:
        totals = totals_of(index_of(call, open_container(call, "experiment", id)))
        runs.append((experiments[id], object_url(call, project, "experiment", experiments[id]), totals))
    scores = sorted({name for _, _, totals in runs for name in totals.scores})
    headings = ("Name", *map(text.label, scores), "Rows", "Errors", "Created")
    return [_charts(runs), table(headings, (_run_row(*run, scores) for run in runs)), pager]


def _dataset_row(call: Call, project: Json, dataset: Json) -> Html:
    link = tag("a", dataset["name"], href=object_url(call, project, "dataset", dataset))
    values = [f"{count_rows(call.store, dataset['id']):,}", text.local_time(dataset["created"])]
    return tag("tr", tag("td", link), (tag("td.narrow", value) for value in values))


def project_page(call: Call, project: Json) -> Response:
    logs = f"Logs: {text.counted(count_rows(call.store, project['id']), 'span')}"
    datasets = [_dataset_row(call, project, each) for each in call.store.children("dataset", project["id"])]
    return document(
        project["name"],
        [],
        tag("p", tag("a.button", logs, href=project_url(call.org, project, "logs"))),
        tag("h2", "Experiments"),
        _experiments(call, project),
        [tag("h2", "Datasets"), table(("Name", "Records", "Created"), datasets)] if datasets else None,
    )
