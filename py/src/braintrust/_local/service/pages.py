"""The read-only pages behind the links that summaries and permalinks give."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from html import escape
from itertools import groupby, islice
from typing import Any
from urllib.parse import urlencode, urlsplit

from braintrust._local.http_types import Json, Refusal, Request, Response

from . import resources, summaries
from .call import Call, Caller, Service
from .resource_kinds import KINDS
from .routing import route
from .rows import CONTAINER_TYPES, LATEST, Entry, cursor_after, open_container, scan
from .scoring import Example
from .summaries import link
from .validation import required

_TRACES_PER_PAGE = 200
_CELL_CHARACTERS = 2000
_COLUMNS = ("name", "input", "output", "expected", "scores", "error", "metadata", "tags")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STYLE = """
:root { color-scheme: light dark } body { font: 14px/1.45 system-ui, sans-serif; margin: 2rem }
h1 { margin: .2rem 0; overflow-wrap: anywhere } table { border-collapse: collapse }
th, td { border-bottom: 1px solid #8884; padding: .3rem 1.2rem .3rem .3rem; text-align: left; vertical-align: top }
td { white-space: pre-wrap; overflow-wrap: anywhere; min-width: 8em; max-width: 36em }
.child { opacity: .7 } .child td:first-child { padding-left: 1.5rem } .failed { background: #f002 }
"""


class _Markup(str):
    """HTML made here. Any other string is a user's text."""


def _anchor(href: str, text: str) -> _Markup:
    return _Markup(f'<a href="{escape(href)}">{escape(text)}</a>')


def _same_page(call: Call, text: str, **query: str) -> _Markup:
    return _anchor("?" + urlencode({**call.query, **query}), text)


def _cell(value: Any) -> str:
    if isinstance(value, _Markup):
        return f"<td>{value}</td>"
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    hidden = len(text) - _CELL_CHARACTERS
    return f"<td>{escape(text[:_CELL_CHARACTERS])}{f'… ({hidden} more characters)' if hidden > 0 else ''}</td>"


def _table(title: str, headings: Iterable[str], rows: list[tuple[str, list[Any]]]) -> str:
    """Each row is its CSS class and its values."""
    if not rows:
        return f"<h2>{title}</h2><p>None.</p>"
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f'<tr class="{style}">{"".join(map(_cell, values))}</tr>' for style, values in rows)
    return f"<h2>{title}</h2><table><tr>{head}</tr>{body}</table>"


def _document(call: Call, project: Json, title: str, content: str) -> Response:
    home = _anchor(link(call.org["name"], "p", project["name"]), project["name"])
    response = Response.text(
        f'<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>"
        f"<nav>Local Braintrust / {home}</nav><h1>{escape(title)}</h1>{content}</html>",
        "text/html",
    )
    response.headers.update(_HEADERS)
    return response


def _summary(call: Call, experiment: Json) -> str:
    summary = summaries.summarize(call, experiment)
    rows = []
    for entry in [*summary["scores"].values(), *summary["metrics"].values()]:
        style, unit = (
            (".2%", "") if "score" in entry else (".4f" if entry["unit"] == "s" else ".1f", f" {entry['unit']}")
        )
        value = entry.get("score", entry.get("metric"))
        if "score" in entry or value or entry.get("diff"):
            change = f"{entry['diff']:+{style}}{unit}" if "diff" in entry else None
            counts = [entry["improvements"], entry["regressions"]] if change else [None, None]
            rows.append(("", [entry["name"], f"{value:{style}}{unit}", change, *counts]))
    baseline = summary.get("comparison_experiment_name")
    table = _table("Summary", ("name", "mean", "change", "improvements", "regressions"), rows)
    return f"<p>Compared to {escape(baseline)}</p>{table}" if baseline else table


def _spans(trace: Iterable[Entry]) -> list[Json]:
    spans = sorted((entry.row() for entry in trace), key=lambda span: (not span["is_root"], span["created"]))
    return [{**span, "name": (span.get("span_attributes") or {}).get("name")} for span in spans]


def _overview(call: Call, spans: list[Json]) -> Json:
    """A trace as one row: its root, with the scores and the first error of all its spans."""
    root = spans[0]
    error = next((span["error"] for span in spans if span.get("error") is not None), None)
    if isinstance(error, str):
        error = error.strip().rpartition("\n")[2]  # The end of a traceback says what happened.
    example = Example()
    for span in spans:
        example.add_scores(span)
    name = _same_page(call, str(root["name"] or root["id"]), id=root["id"])
    return {**root, "name": name, "is_root": True, "error": error, "scores": example.scores}


def _row_table(title: str, spans: list[Json]) -> str:
    shown = [{**span, "scores": _listed(span.get("scores") or {})} for span in spans]
    columns = [name for name in _COLUMNS if any(span.get(name) not in (None, {}) for span in shown)] or ["id"]
    styles = [f"{'' if span['is_root'] else 'child'} {'failed' if span.get('error') else ''}" for span in shown]
    rows = [[span[name] for name in columns] for span in shown]
    return _table(title, columns, list(zip(styles, rows, strict=True)))


def _listed(scores: Json) -> str | None:
    return "\n".join(f"{name}: {score:.0%}" for name, score in scores.items() if score is not None) or None


def _trace(call: Call, container: str, row_id: str) -> str:
    named = next(scan(call.store, container, LATEST, None, ("id", row_id)), None)
    if named is None:
        raise Refusal(404, f"No row has the id {row_id}", text=True)
    trace = scan(call.store, container, LATEST, None, ("root", named[0].row()["root_span_id"]))
    return _row_table("Trace", _spans(entry for entry, _ in trace))


def _rows(call: Call, container: str) -> str:
    scanned = scan(call.store, container, LATEST, call.query.get("cursor"))
    by_trace = groupby((entry for entry, current in scanned if entry is current), lambda entry: entry.trace)
    traces = [list(trace) for _, trace in islice(by_trace, _TRACES_PER_PAGE)]
    table = _row_table("Rows, newest first", [_overview(call, _spans(trace)) for trace in traces])
    if next(by_trace, None) is None:
        return table
    return f"{table}<p>{_same_page(call, 'Older rows', cursor=cursor_after(traces[-1][-1]))}</p>"


def _named(call: Call, kind: str, name: str, project_id: str | None = None) -> Json:
    found = resources.lookup(call, KINDS[kind], {"name": name, "project_id": project_id})
    if found is None:
        raise Refusal(404, f"No {kind} is named {name}", text=True)
    return found


def _project_page(call: Call, name: str) -> Response:
    project, base = _named(call, "project", name), (call.org["name"], "p", name)
    content = f"<p>{_anchor(link(*base, 'logs'), 'Logs')}</p>"
    for kind in ("experiment", "dataset"):
        names = [each["name"] for each in call.store.children(kind, project["id"])]
        entries = "".join(f"<li>{_anchor(link(*base, f'{kind}s', name), name)}</li>" for name in names)
        content += f"<h2>{kind.title()}s</h2>" + (f"<ul>{entries}</ul>" if names else "<p>None.</p>")
    return _document(call, project, name, content)


def _container_page(call: Call, type: str, id: str) -> Response:
    container = open_container(call, type, id)
    project = call.find("project", container.routing["project_id"])
    found = {"name": "Logs"} if type == "project_logs" else call.find(type, id)
    if row_id := call.query.get("id") or call.query.get("oid"):
        content = _trace(call, id, row_id)
    else:
        content = (_summary(call, found) if type == "experiment" else "") + _rows(call, id)
    return _document(call, project, found["name"], content)


def _logs_page(call: Call, project: str) -> Response:
    return _container_page(call, "project_logs", _named(call, "project", project)["id"])


def _named_page(kind: str, call: Call, project: str, name: str) -> Response:
    return _container_page(call, kind, _named(call, kind, name, _named(call, "project", project)["id"])["id"])


def _object_page(call: Call) -> Response:
    if call.query.get("object_type") not in CONTAINER_TYPES:
        raise Refusal(400, f"object_type must be one of {', '.join(CONTAINER_TYPES)}")
    return _container_page(call, call.query["object_type"], required(call.query, "object_id"))


def _show(page: Callable[..., Response], service: Service, request: Request, org_name: str, *names: str) -> Response:
    # A link carries no key. Another site could read it by pointing its own host name at this machine.
    own = urlsplit(service.url)
    if request.headers.get("Host") not in (own.netloc, f"localhost:{own.port}"):
        raise Refusal(403, f"These pages are served only at {service.url}", text=True)
    org = service.store.named_org(org_name)
    if org is None:
        raise Refusal(404, f"No organization is named {org_name}", text=True)
    return page(Call(service, Caller(org["id"], user_id="", key_id=""), request), *names)


_PAGES: dict[str, Callable[..., Response]] = {
    "p/{}": _project_page,
    "p/{}/logs": _logs_page,
    "p/{}/experiments/{}": partial(_named_page, "experiment"),
    "p/{}/datasets/{}": partial(_named_page, "dataset"),
    "object": _object_page,
}
for _path, _page in _PAGES.items():
    route("page", f"GET /app/{{}}/{_path}", keyless=True)(partial(_show, _page))
