"""The table of traces or records that logs, datasets and experiments show."""

from collections.abc import Iterable
from typing import Any

from braintrust._local.http_types import Json, Response
from braintrust._local.service.trace_index import Trace, gather, index_of, row_at, spans, trace_ids

from . import text
from .conversation import read_messages
from .layout import Subject, document, empty, paged, tabs
from .markup import Content, Html, table, tag
from .span_details import name_of

TRACES_PER_PAGE = 200
#: In the order shown. A column that is empty on a page is left out.
_COLUMNS = ("Name", "Input", "Output", "Baseline output", "Expected", "Scores", "Duration", "Tokens", "Created")
_NARROW = ("Scores", "Duration", "Tokens", "Created")

Cells = dict[str, Content]


def preview(value: Any) -> Html | None:
    """The start of a value, or of the last thing said if it is a conversation."""
    if value is None:
        return None
    parts = [part for message in read_messages(value) if message.role != "system" for part in message.parts]
    if said := [part for part in parts if part.kind in ("text", "call")]:
        last = said[-1]
        value = last.value if last.kind == "text" else f"{text.label(last.name)}({text.label(last.value)})"
    return tag("div.preview", text.clipped(value, 400))


def outcome(subject: Subject, trace: Trace, root: Json) -> Content:
    """The output, and the first error in the trace."""
    if trace.failed is None:
        return preview(root.get("output"))
    error = row_at(subject.call.store, trace.failed)["error"]
    return [preview(root.get("output")), tag("div.preview.worse", text.error_line(error) or "Error")]


def score_line(name: str, *value: Content) -> Html:
    return tag("div.score-line", tag("span.quiet", text.label(name)), " ", tag("span", value))


def cells(subject: Subject, trace: Trace) -> Cells:
    root = row_at(subject.call.store, trace.root)
    duration, tokens = trace.measured.get("duration"), trace.measured.get("total_tokens")
    tags = [[" ", tag("span.badge", text.label(each))] for each in (root.get("tags") or ())[:10]]
    return {
        "Name": [tag("a", name_of(root), href=subject.trace_url(root)), tags],
        "Input": preview(root["input"]),
        "Output": outcome(subject, trace, root),
        "Expected": preview(root["expected"]),
        "Scores": [score_line(name, text.percent(score)) for name, score in sorted(trace.scores.items())],
        "Duration": None if duration is None else text.seconds(duration),
        "Tokens": text.number(tokens) if tokens else None,
        "Created": text.local_time(root["created"]),
    }


def trace_table(rows: Iterable[Cells]) -> Html:
    rows = list(rows)
    if not rows:
        return empty("No rows.")
    columns = [name for name in _COLUMNS if any(row.get(name) for row in rows)]
    selectors = {name: "td.narrow" if name in _NARROW else "td" for name in columns}
    return table(columns, (tag("tr", (tag(selectors[name], row.get(name)) for name in columns)) for row in rows))


def failed_ids(traces: dict[int, Trace]) -> list[int]:
    return sorted((id for id, trace in traces.items() if trace.failed is not None), reverse=True)


def rows_page(subject: Subject) -> Response:
    """Logs or a dataset, newest first. Without a filter, only the rows on the page are read."""
    call, container = subject.call, subject.container
    has_errors = "error" in container.columns
    is_filtered = has_errors and call.query.get("filter") == "errors"
    ids = failed_ids(index_of(call, container).traces) if is_filtered else trace_ids(call.store, container.id)
    shown, pager = paged(call, ids, TRACES_PER_PAGE)
    traces = gather(spans(call.store, container.id, shown))
    counts = {"all": None if is_filtered else len(ids), "errors": len(ids) if is_filtered else None}
    heading = tabs(call, counts) if has_errors else tag("p.quiet", text.counted(len(ids), "record"))
    listed = trace_table(cells(subject, traces[id]) for id in shown)
    return document(subject.name, subject.crumbs, tag("div.toolbar", heading, pager), listed, pager)
