"""A trace's page: the timeline, and beside it a card for each span."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from braintrust._local.http_types import Json, Refusal, Response
from braintrust._local.service.rows import LATEST, Entry, scan
from braintrust._local.service.scoring import total_tokens
from braintrust._local.service.trace_index import spans

from . import text
from .layout import HEADERS, Subject, document, facts, paged
from .markup import Html, tag
from .span_details import SPAN_TYPES, name_of, numbers_of, span_card

_SPANS_PER_PAGE = 100
#: Shared among the spans of a page, for each of their fields.
_CHARACTERS = 1_000_000


@dataclass(slots=True)
class _Node:
    id: str
    span_id: str
    parent: str | None
    start: float | None
    end: float | None
    tokens: float
    failed: bool
    depth: int = 0

    @classmethod
    def of(cls, span: Json) -> "_Node":
        metrics, parents = numbers_of(span), span.get("span_parents") or [None]
        times = metrics.get("start"), metrics.get("end")
        return cls(
            span["id"], span["span_id"], parents[0], *times, total_tokens(metrics), span.get("error") is not None
        )


def _in_tree_order(nodes: Iterable[_Node]) -> list[_Node]:
    """Each span under its parent, by start time. One whose parent is missing, or is its descendant, is at the top."""
    nodes = sorted(nodes, key=lambda node: (node.start is None, node.start or 0))
    known = {node.span_id for node in nodes}
    children = defaultdict(list)
    for node in nodes:
        children[node.parent].append(node)
    ordered: dict[str, _Node] = {}
    for top in sorted(nodes, key=lambda node: (node.parent in known, node.parent is not None)):
        pending = [(top, 0)]
        while pending:
            node, depth = pending.pop()
            if node.id not in ordered:
                node.depth, ordered[node.id] = depth, node
                pending.extend((child, depth + 1) for child in reversed(children.pop(node.span_id, [])))
    return list(ordered.values())


def _bar(node: _Node, first_token: float | None, start: float, length: float) -> Html | None:
    if node.start is None:
        return None
    duration = max((start + length if node.end is None else node.end) - node.start, 0)
    left, width = ((part / length * 100 if length else 0) for part in (node.start - start, duration))
    waiting = None
    if first_token is not None and duration:
        share = min(max(first_token / duration, 0), 1)
        waiting = tag("i", style=f"width:{share:.1%}", title=f"First token after {text.seconds(first_token)}")
    style = f"left:min({left:.2f}%,100% - 3px);width:{width:.2f}%"
    return tag(f"span.bar.{'open' if node.end is None else ''}", waiting, style=style)


def _timeline_row(node: _Node, span: Json, anchor: str, start: float, length: float) -> Html:
    type, metrics = (span.get("span_attributes") or {}).get("type"), numbers_of(span)
    duration = text.seconds(metrics["duration"]) if "duration" in metrics else "" if node.start is None else "open"
    name = name_of(span)
    return tag(
        f"a.span.{'failed' if node.failed else type if type in SPAN_TYPES else ''}",
        tag("span.name", name, style=f"padding-left:{min(node.depth, 10) * 12}px", title=name),
        tag("span.track", _bar(node, metrics.get("time_to_first_token"), start, length)),
        tag("span.figure", duration),
        tag("span.figure", text.number(node.tokens) if node.tokens else None),
        href=f"#{anchor}",
    )


def _entry(subject: Subject, row_id: str) -> Entry:
    for entry, _ in scan(subject.call.store, subject.container.id, LATEST, None, ("id", row_id)):
        return entry
    raise Refusal(404, f"No row has the id {row_id}. If it was just logged, it may not have arrived yet.")


def trace_page(subject: Subject, row_id: str) -> Response:
    call, named = subject.call, _entry(subject, row_id)
    if call.query.get("format") == "json":
        return Response(json.dumps(named.row(), indent=2).encode(), headers=dict(HEADERS))
    tree = _in_tree_order(_Node.of(span) for _, _, span in spans(call.store, subject.container.id, [named.trace]))
    nodes = {node.id: node for node in tree}
    ids = list(nodes)
    shown, pager = paged(call, ids, _SPANS_PER_PAGE, ids.index(row_id) // _SPANS_PER_PAGE * _SPANS_PER_PAGE)
    times = [time for node in tree for time in (node.start, node.end) if time is not None]
    start = min(times, default=0)
    length = max(times, default=0) - start
    timeline, cards = [], []
    for position, id in enumerate(shown):
        span, anchor = _entry(subject, id).row(), f"span-{position}"
        timeline.append(_timeline_row(nodes[id], span, anchor, start, length))
        cards.append(span_card(subject, span, anchor, _CHARACTERS // len(shown), id == row_id != ids[0]))
    root = _entry(subject, ids[0]).row()
    tokens, errors = sum(node.tokens for node in tree), sum(node.failed for node in tree)
    totals = [
        ("Created", text.local_time(root["created"])),
        ("Duration", text.seconds(length) if length else None),
        ("Spans", f"{len(tree):,}" if times else None),
        ("Tokens", text.number(tokens) if tokens else None),
        ("Errors", tag("b.worse", f"{errors:,}") if errors else None),
    ]
    headings = [tag("span", "Span"), tag("span", "Timeline"), tag("span.figure", "Time"), tag("span.figure", "Tokens")]
    aside = tag("aside", tag("nav.panel.timeline", tag("div.span", headings), timeline, aria_label="Timeline"), pager)
    body = tag("div.trace", aside, tag("div", cards)) if times or len(tree) > 1 else cards
    return document(name_of(root), [*subject.crumbs, (subject.name, subject.url)], facts(totals), body)
