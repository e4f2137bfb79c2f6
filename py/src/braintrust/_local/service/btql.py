"""`POST /btql`, for the part of the language that clients use."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cmp_to_key, reduce
from itertools import islice
from operator import itemgetter
from typing import Any

from braintrust._local.http_types import Json, Refusal, Response, encode, unknown_name, unsupported

from . import functions
from .btql_expressions import Expression, compile_expression, operands, ordering
from .btql_parser import parse_query
from .call import Call
from .fetch import PAGE_LIMIT, page_response, version_of
from .routing import route
from .rows import AUDIT_COLUMNS, CONTAINER_TYPES, audit_log, cursor_after, open_container, scan
from .validation import items, optional, parse_count, required

_CLAUSES = ("select", "from", "filter", "sort", "limit", "cursor")
_FUNCTION_SOURCES = {"project_prompts": functions.PROMPT, "project_functions": functions.FUNCTION}
_AGGREGATES: dict[str, Callable[[list[Any]], Any]] = {
    "count": len,
    "max": lambda values: reduce(ordering(max), values) if values else None,
    "min": lambda values: reduce(ordering(min), values) if values else None,
}
_Ordered = cmp_to_key(ordering(lambda left, right: (left > right) - (left < right)))

# A row that passed the filter, and the cursor that continues after it.
Match = tuple[Json, str]


def _call_parts(node: Json) -> tuple[str, Json]:
    """The name and the one argument of a function call."""
    name, arguments = ".".join(items(required(node, "name", dict), "name", str)), items(node, "args")
    if len(arguments) != 1:
        raise unsupported(f"BTQL's {name}() with {len(arguments)} arguments")
    return name, arguments[0]


def _indexed_key(condition: Json) -> tuple[str, str] | None:
    """An id that the filter insists on. Every scorer that reads its trace would otherwise scan the experiment."""
    if condition["op"] == "and":
        return next(filter(None, map(_indexed_key, operands(condition))), None)
    if condition["op"] == "eq" and condition["right"]["op"] == "literal" and condition["left"]["op"] == "ident":
        column = {"id": "id", "root_span_id": "root"}.get(".".join(condition["left"]["name"]))
        if column and isinstance(condition["right"].get("value"), str):
            return column, condition["right"]["value"]
    return None


class _Query:
    def __init__(self, call: Call, tree: Json) -> None:
        if unknown := [name for name, value in tree.items() if name not in _CLAUSES and value is not None]:
            raise unknown_name("BTQL clause", unknown[0], _CLAUSES)
        self._call, self._tree = call, tree
        self._version, self._audit = version_of(call.body), bool(call.body.get("audit_log"))
        source = required(tree, "from", dict)
        self._source, argument = _call_parts(source)
        self._id = required(argument, "value")
        if source.get("shape") not in (None, "spans"):
            raise unsupported(f"the BTQL shape {source['shape']}")
        self._columns: Collection[str]
        if self._source in CONTAINER_TYPES:
            self._container = open_container(call, self._source, self._id)
            self._columns = AUDIT_COLUMNS if self._audit else self._container.all_columns
        elif self._source in _FUNCTION_SOURCES:
            self._columns = [*_FUNCTION_SOURCES[self._source].fields, "audit_data"]
        else:
            raise unknown_name("BTQL source", self._source, [*CONTAINER_TYPES, *_FUNCTION_SOURCES])
        self._filter = optional(tree, "filter", dict) or {"op": "literal", "value": True}
        self._passes = self._compile(self._filter)

    def _compile(self, node: Json) -> Expression:
        return compile_expression(node, self._columns)

    def _events(self) -> Iterator[Match]:
        cursor, key = optional(self._tree, "cursor"), _indexed_key(self._filter)
        for entry, current in scan(self._call.store, self._container.id, self._version, cursor, key):
            row = entry.row()
            # An outdated version is served only after the current one, or a client could not know to drop it.
            if self._passes(row) is True and (entry is current or self._passes(current.row()) is True):
                yield row, cursor_after(entry)

    def _function_rows(self) -> Iterator[Json]:
        call, kind = self._call, _FUNCTION_SOURCES[self._source]
        for function in call.store.children("function", call.find("project", self._id, 403, text=False)["id"]):
            writes = functions.history(call, function["id"], self._version)
            for action, stored in islice(writes, None if self._audit else 1):
                row = functions.as_read(kind, stored) | ({"audit_data": {"action": action}} if self._audit else {})
                if functions.is_shown(kind, stored):
                    yield row

    def _matches(self) -> Iterator[Match]:
        if self._source in _FUNCTION_SOURCES:
            rows = self._function_rows()
        elif self._audit:
            rows = audit_log(self._call.store, self._container.id, self._version)
        else:
            return self._events()
        # Clients read little of these, so their cursor is a plain count.
        rest = islice(enumerate(rows, 1), parse_count(self._tree.get("cursor"), "cursor", 0), None)
        return ((row, str(at)) for at, row in rest if self._passes(row) is True)

    def _sorted(self, rows: list[Json], keys: list[Json]) -> list[Json]:
        for key in reversed(keys):
            value = self._compile(required(key, "expr", dict))
            present = [(_Ordered(value(row)), row) for row in rows if value(row) is not None]
            present.sort(key=itemgetter(0), reverse=key.get("dir") == "desc")
            rows = [row for _, row in present] + [row for row in rows if value(row) is None]
        return rows

    def _aggregate(self, columns: list[Json], matches: Iterable[Match]) -> Json:
        calls = {required(column, "alias"): _call_parts(column["expr"]) for column in columns}
        if unknown := [name for name, _ in calls.values() if name.lower() not in _AGGREGATES]:
            raise unsupported(f"the BTQL function {unknown[0]}()")
        readers = [(lambda row: 1) if of.get("op") == "star" else self._compile(of) for _, of in calls.values()]
        table = [[read(row) for read in readers] for row, _ in matches]
        return {
            alias: _AGGREGATES[name.lower()]([values[at] for values in table if values[at] is not None])
            for at, (alias, (name, _)) in enumerate(calls.items())
        }

    def run(self) -> tuple[list[Json], str | None]:
        selected, sort = items(self._tree, "select") or [{"op": "star"}], items(self._tree, "sort")
        limit = parse_count(self._tree.get("limit"), "limit", PAGE_LIMIT)
        named = [column for column in selected if column.get("op") != "star"]
        aggregated = sum(required(column, "expr", dict).get("op") == "function" for column in named) == len(selected)
        if (aggregated or sort) and self._tree.get("cursor"):
            raise unsupported("a cursor on a sorted or aggregate query")
        matches = self._matches()
        if aggregated:
            return [self._aggregate(named, matches)][:limit], None
        readers = {required(column, "alias"): self._compile(column["expr"]) for column in named}
        if sort:
            rows, cursor = self._sorted([row for row, _ in matches], sort)[:limit], None
        else:
            page = list(islice(matches, limit))
            rows, cursor = [row for row, _ in page], page[-1][1] if page else None
        star = len(named) < len(selected)
        return [(row if star else {}) | {alias: read(row) for alias, read in readers.items()} for row in rows], cursor


@route("btql", "POST /btql")
def _btql(call: Call) -> Response:
    query, format = call.body.get("query"), call.body.get("fmt") or "json"
    if format not in ("json", "jsonl"):
        raise unsupported(f"the BTQL format {format}")
    if not isinstance(query, str | dict):
        raise Refusal(400, "query must be a string or an object")
    rows, cursor = _Query(call, parse_query(query) if isinstance(query, str) else query).run()
    lines = [encode(row) for row in rows]
    xact = str(call.store.value("SELECT xact FROM clock"))
    state = {
        "schema": {"type": "array", "items": {"type": "object"}},
        "realtime_state": {"type": "on", "minimum_xact_id": xact, "read_bytes": 0, "actual_xact_id": xact},
        "freshness_state": {"last_processed_xact_id": xact, "last_considered_xact_id": xact},
        "warnings": [],
    }
    response = page_response("data", lines, cursor, state)
    if format == "jsonl":
        response.body = "".join(f"{line}\n" for line in lines).encode()
    return response
