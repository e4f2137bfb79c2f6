"""The `/fetch` routes."""

from functools import partial
from itertools import groupby, islice

from braintrust._local.http_types import Json, Response, encode, unsupported

from .call import Call
from .routing import route, spelt_in_operation
from .rows import CONTAINER_TYPES, LATEST, cursor_after, open_container, scan
from .validation import optional, parse_count, parse_version

PAGE_LIMIT = 1000


def page_response(key: str, rows: list[str], cursor: str | None, extra: Json | None = None) -> Response:
    """A page made from rows that are JSON already."""
    fields = {**(extra or {}), **({"cursor": cursor} if cursor else {})}
    rest = "".join(f',"{name}":{encode(value)}' for name, value in fields.items())
    body = f'{{"{key}":[{",".join(rows)}]{rest}}}'
    return Response(body.encode(), headers={"x-bt-cursor": cursor} if cursor else {})


def version_of(options: Json) -> int:
    return parse_version(options["version"]) if options.get("version") else LATEST


def _fetch(type: str, call: Call, id: str) -> Response:
    container = open_container(call, type, id)
    options = call.body if call.request.method == "POST" else {**call.query, "cursor": None}
    if options.get("max_xact_id") or options.get("max_root_span_id"):
        raise unsupported("paging by the deprecated max_xact_id and max_root_span_id; use the cursor")
    limit = min(parse_count(options.get("limit"), "limit", PAGE_LIMIT) or 0, PAGE_LIMIT)
    entries = (entry for entry, _ in scan(call.store, container.id, version_of(options), optional(options, "cursor")))
    page = [entry for _, trace in islice(groupby(entries, lambda entry: entry.trace), limit) for entry in trace]
    return page_response("events", [entry.text for entry in page], cursor_after(page[-1]) if page else None)


for _type in CONTAINER_TYPES:
    for _method in ("get", "post"):
        _operation = f"{_method}{spelt_in_operation(_type)}IdFetch"
        route(_operation, f"{_method.upper()} /v1/{_type}/{{}}/fetch")(partial(_fetch, _type))
