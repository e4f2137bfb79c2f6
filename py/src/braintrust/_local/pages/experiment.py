"""An experiment's page: its scores, and its rows beside the baseline's."""

from collections.abc import Iterator
from itertools import islice

from braintrust._local.http_types import Json, Response
from braintrust._local.service.call import Call
from braintrust._local.service.rows import open_container
from braintrust._local.service.summaries import baseline_of
from braintrust._local.service.trace_index import Trace, index_of, row_at
from braintrust.evals.marks import note_of

from . import text
from .comparison import Comparison, Totals, totals_of
from .layout import Subject, document, facts, object_url, paged, query, tabs
from .markup import Content, Html, tag
from .trace_table import TRACES_PER_PAGE, Cells, cells, failed_ids, outcome, score_line, trace_table

_DIRECTIONS = {"regressions": -1, "improvements": 1}
_CHOICES = 100


def _subject(call: Call, experiment: Json) -> Subject:
    project, container = (
        call.find("project", experiment["project_id"]),
        open_container(call, "experiment", experiment["id"]),
    )
    return Subject(call, project, container, experiment["name"], object_url(call, project, "experiment", experiment))


def _baseline(call: Call, experiment: Json) -> Json | None:
    if chosen := call.query.get("baseline"):
        return call.find("experiment", chosen)
    return baseline_of(call, experiment)


def _chooser(call: Call, experiment: Json, baseline: Json | None) -> Html | None:
    recent = islice(call.store.children("experiment", experiment["project_id"]), _CHOICES)
    names = {each["id"]: each["name"] for each in [*recent, baseline] if each and each["id"] != experiment["id"]}
    chosen = baseline and baseline["id"]
    options = [tag("option", text.label(name), value=id, selected=id == chosen) for id, name in names.items()]
    if not options:
        return None
    kept = tag("input", type="hidden", name="filter", value=call.query["filter"]) if "filter" in call.query else None
    return tag(
        "form", kept, tag("select", options, name="baseline", aria_label="Baseline"), tag("button.button", "Compare")
    )


def verdict(experiment: Json) -> Html | None:
    """How the run ended, if `braintrust eval` made it."""
    note = note_of(experiment)
    if note.get("passed") is True:
        return tag("span.better", "passed")
    if note.get("regressed") is True:
        return tag("span.worse", "regressed")
    return tag("span.worse", "unfinished" if note.get("finished") is False else "not passed") if note else None


def _change(change: float, written: str) -> Html:
    return tag(f"span.{'better' if change > 0 else 'worse' if change else 'quiet'}", written)


def _tiles(call: Call, totals: Totals, before: Totals | None, comparison: Comparison) -> Iterator[Html]:
    earlier = before.scores if before else {}
    for name in sorted({*totals.scores, *earlier}):
        value: list[Content] = [tag("b", f"{totals.scores[name]:.2%}" if name in totals.scores else "No score")]
        notes: list[Content] = [f"{totals.scored.get(name, 0):,} of {totals.rows:,} scored"]
        if (change := comparison.mean_changes.get(name)) is not None:
            value += [" ", tag("span", _change(change, f"{change:+.2%}"), title="Over the cases scored in both runs")]
        for filter, direction in _DIRECTIONS.items():
            if count := len(comparison.moved(direction, name)):
                href = query(filter=filter, score=name, baseline=call.query.get("baseline"))
                word = "better" if direction > 0 else "worse"
                notes += [" · ", tag(f"a.{word}", f"{count:,} {word}", href=href)]
        yield tag("div.panel.tile", tag("div", text.label(name)), tag("div", value), tag("div.quiet", notes))


def _figures(experiment: Json, totals: Totals, before: Totals | None) -> Iterator[tuple[str, Content]]:
    yield "Run", verdict(experiment)
    yield "Created", text.local_time(experiment["created"])
    git = experiment["repo_info"] or {}
    yield "Commit", f"{text.label(git.get('branch'))} {text.label(git.get('commit'))[:8]}".strip()
    for name, field, write in (("Mean duration", "duration", text.seconds), ("Mean tokens", "tokens", text.number)):
        if value := getattr(totals, field):
            old = getattr(before, field, None)
            yield name, [write(value), tag("span.quiet", f" (was {write(old)})") if old and old != value else None]


def _compared_cells(subject: Subject, id: int, trace: Trace, baseline: Subject, comparison: Comparison) -> Cells:
    call = subject.call
    row, changes, trials = cells(subject, trace), comparison.changes(id), comparison.trials(id)
    lines = []
    for name in sorted({*trace.scores, *changes}):
        change = changes.get(name)
        moved = [_change(change, f"{'+' if change > 0 else ''}{text.percent(change)}"), " "] if change else None
        lines.append(score_line(name, moved, text.percent(trace.scores[name]) if name in trace.scores else "none"))
    row["Scores"] = [*lines, tag("div.quiet", f"change over {trials} trials")] if changes and trials > 1 else lines
    direction = _DIRECTIONS.get(call.query.get("filter", ""), -1)
    if old := comparison.counterpart(id, direction, call.query.get("score")):
        root = row_at(call.store, old.root)
        shown = outcome(baseline, old, root) or "No output"
        row["Baseline output"] = tag("a.plain", shown, href=baseline.trace_url(root))
    else:
        row["Baseline output"] = tag("span.quiet", "Not in the baseline")
    return row


def experiment_page(subject: Subject, experiment: Json) -> Response:
    call, found = subject.call, _baseline(subject.call, experiment)
    baseline = _subject(call, found) if found else None
    index = index_of(call, subject.container)
    earlier = index_of(call, baseline.container, experiment["project_id"]) if baseline else None
    traces, totals, before = index.traces, totals_of(index), totals_of(earlier) if earlier else None
    comparison = Comparison({}, {})
    counts: dict[str, int | None] = {"all": totals.rows}
    against: list[tuple[str, Content]] = []
    if baseline and earlier:
        comparison = index.cached("comparison", lambda: Comparison(traces, earlier.traces), earlier.revision)
        counts.update({name: len(comparison.moved(direction)) for name, direction in _DIRECTIONS.items()})
        against = [
            ("Baseline", tag("a", f"Compared to {baseline.name}", href=baseline.url)),
            ("New cases", f"{comparison.new:,}" if comparison.new else None),
            ("Missing cases", tag("b.worse", f"{comparison.missing:,}") if comparison.missing else None),
        ]
    counts["errors"] = totals.errors
    filter, score = call.query.get("filter"), call.query.get("score")
    if filter in _DIRECTIONS:
        ids = comparison.examples(_DIRECTIONS[filter], score)
    else:
        ids = failed_ids(traces) if filter == "errors" else sorted(traces, reverse=True)
    shown, pager = paged(call, ids, TRACES_PER_PAGE)
    rows = [
        _compared_cells(subject, id, traces[id], baseline, comparison) if baseline else cells(subject, traces[id])
        for id in shown
    ]
    return document(
        subject.name,
        subject.crumbs,
        tag("p", experiment["description"]) if experiment["description"] else None,
        tag("div.toolbar", facts([*against, *_figures(experiment, totals, before)]), _chooser(call, experiment, found)),
        tag("div.tiles", _tiles(call, totals, before, comparison)),
        tag("div.toolbar", tabs(call, counts), tag("span.quiet", f"In {score} only") if score else None, pager),
        trace_table({**row, "Created": None} for row in rows),
        pager,
    )
