"""What all pages share: the frame, the links between them, and paging."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TypeVar
from urllib.parse import urlencode

from braintrust._local.http_types import Json, Response
from braintrust._local.service.call import Call
from braintrust._local.service.rows import Container
from braintrust._local.service.summaries import link

from .markup import Content, Html, tag

T = TypeVar("T", int, str)

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src 'self' data:; media-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@cache
def _style() -> Html:
    return Html(files("braintrust._local.pages").joinpath("style.css").read_text("utf-8"))


def document(title: str, crumbs: Iterable[tuple[str, str]], *content: Content) -> Response:
    """`crumbs` are the name and address of each page above this one."""
    head = [
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", title),
        tag("style", _style()),
    ]
    nav = tag("nav.crumbs", (tag("a", name, href=href) for name, href in [("Local Braintrust", "/"), *crumbs]))
    page = tag("html", tag("head", head), tag("body", nav, tag("main", tag("h1", title), content)), lang="en")
    response = Response.text(f"<!doctype html>{page}", "text/html")
    response.headers.update(HEADERS)
    return response


def query(**values: object) -> str:
    return "?" + urlencode({name: value for name, value in values.items() if value is not None}, errors="replace")


def _segment(named: Json) -> str:
    """The name, or the id if the name would not survive as part of a path."""
    name = str(named["name"])
    return name if name.strip(".") and name.isprintable() and len(name) < 200 else str(named["id"])


def project_url(org: Json, project: Json, *rest: str) -> str:
    return link(org["name"], "p", _segment(project), *rest)


def object_url(call: Call, project: Json, kind: str, found: Json) -> str:
    return project_url(call.org, project, f"{kind}s", _segment(found))


@dataclass(frozen=True)
class Subject:
    """The experiment, dataset or log that a page is about."""

    call: Call
    project: Json
    container: Container
    name: str
    url: str

    @property
    def crumbs(self) -> list[tuple[str, str]]:
        return [(self.project["name"], project_url(self.call.org, self.project))]

    def trace_url(self, row: Json) -> str:
        return self.url + query(id=row["id"])


def paged(call: Call, ids: Sequence[T], size: int, start: int = 0) -> tuple[Sequence[T], Html | None]:
    """One page of `ids`, and the links to its neighbours.

    The cursor is the page's first id, so that rows which arrive meanwhile do not shift the pages.
    """
    if cursor := call.query.get("cursor"):
        start = next((position for position, id in enumerate(ids) if str(id) == cursor), start)
    shown = ids[start : start + size]
    if len(shown) == len(ids):
        return shown, None

    def step(text: str, position: int, rel: str) -> Html:
        return tag("a.button", text, href=query(**{**call.query, "cursor": ids[position]}), rel=rel)

    return shown, tag(
        "nav.pager",
        tag("span.quiet", f"{start + 1:,}–{start + len(shown):,} of {len(ids):,}"),
        step("Previous", max(start - size, 0), "prev") if start else None,
        step("Next", start + size, "next") if start + size < len(ids) else None,
    )


def tabs(call: Call, counts: dict[str, int | None]) -> Html:
    """Links that set `filter`. The first means no filter."""
    links = []
    for position, (name, count) in enumerate(counts.items()):
        value = name if position else None
        href = query(filter=value, baseline=call.query.get("baseline"))
        number = None if count is None else [" ", tag("span.count", f"{count:,}")]
        links.append(
            tag("a", name.title(), number, href=href, aria_current=call.query.get("filter") == value and "page")
        )
    return tag("nav.tabs", links)


def facts(items: Iterable[tuple[str, Content]]) -> Html:
    return tag("dl.facts", (tag("div", tag("dt", name), tag("dd", value)) for name, value in items if value))


def empty(*content: Content) -> Html:
    return tag("p.panel.empty", content)
