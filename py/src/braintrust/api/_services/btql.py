"""The little BTQL that the client knows: paging a query in text (SQL or pipes) or as a tree, and building trees."""

import re
from collections.abc import Mapping
from typing import Any

Query = str | Mapping[str, Any]
#: What the official SDK sends with each query of its own. The service is known to see the newest writes with these.
ENGINE_HINTS = {"use_columnstore": False, "brainstore_realtime": True}

_QUOTED_OR_COMMENT = re.compile(
    r"""(?P<quoted>'(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?|`[^`]*`?)|--[^\n]*|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL
)
_PIPES = re.compile(r"[\s|]*\w+\s*:")
_CURSOR = re.compile(r"(?<![\w.])(?:cursor\s*:\s*|offset\s+)('+|\d+)", re.IGNORECASE)
_LIMIT = re.compile(r"(?<![\w.])limit(?:\s*:\s*|\s+)(\d+)", re.IGNORECASE)
_ALIAS = re.compile(r"\bas\s+(\w+|'+)", re.IGNORECASE)
_SEVERAL_SOURCES = re.compile(r"\bfrom[\s:]+\w+\s*\([\s\[]*'+\s*,\s*'", re.IGNORECASE)


def with_cursor(query: Query, cursor: str | None) -> Query:
    """The query for the page at `cursor`, which travels inside the query and replaces any that is there."""
    if not cursor:
        return query
    if not isinstance(query, str):
        return {**query, "cursor": cursor}
    if not re.fullmatch(r"[\w+/=.:-]+", cursor):
        raise ValueError(f"cursor must be a token that the service returned, got {cursor!r}")
    outline = _outline(query)
    if existing := _outermost(_CURSOR, outline):
        return f"{query[: existing.start(1)]}'{cursor}'{query[existing.end(1) :]}"
    end = _end(outline)
    return f"{query[:end]} | cursor: '{cursor}'" if _PIPES.match(outline) else f"{query[:end]} OFFSET '{cursor}'"


def with_limit(query: Query, limit: int) -> Query:
    """A query that has no limit, with one."""
    if not isinstance(query, str):
        return {**query, "limit": limit}
    outline = _outline(query)
    if _PIPES.match(outline):
        return f"{query[: _end(outline)]} | limit: {limit}"
    if offset := _outermost(_CURSOR, outline):
        return f"{query[: offset.start()]}LIMIT {limit} {query[offset.start() :]}"
    return f"{query[: _end(outline)]} LIMIT {limit}"


def limit_of(query: Query) -> int | None:
    if isinstance(query, str):
        clause = _outermost(_LIMIT, _outline(query))
        return int(clause[1]) if clause else None
    limit = query.get("limit")
    return limit if isinstance(limit, int) else None


def id_names_one_row(query: Query) -> bool:
    """False when different rows may share an `id`: it is an alias, or they come from several objects."""
    if isinstance(query, str):
        outline = _outline(query)
        aliased = any(query[alias.start(1) : alias.end(1)].strip("'\"`") == "id" for alias in _ALIAS.finditer(outline))
        return not aliased and not _SEVERAL_SOURCES.search(outline)
    own_id = {"op": "ident", "name": ["id"]}
    columns = [column for column in query.get("select") or () if isinstance(column, Mapping)]
    source = query.get("from")
    sources = source.get("args", ()) if isinstance(source, Mapping) else ()
    return len(sources) < 2 and all(column.get("expr") == own_id for column in columns if column.get("alias") == "id")


def _outline(text: str) -> str:
    """The text at the same length, with comments as spaces and anything quoted as a run of quote marks."""
    return _QUOTED_OR_COMMENT.sub(lambda match: ("'" if match["quoted"] else " ") * len(match[0]), text)


def _end(outline: str) -> int:
    """Where a further clause goes."""
    return len(outline.rstrip(" \t\r\n;|"))


def _outermost(clause: re.Pattern[str], outline: str) -> re.Match[str] | None:
    """The clause of the query itself, not that of a subquery."""
    depth = position = 0
    for match in clause.finditer(outline):
        depth += outline.count("(", position, match.start()) - outline.count(")", position, match.start())
        position = match.start()
        if depth == 0:
            return match
    return None


def select_all(source: str, object_id: str, clauses: Mapping[str, Any]) -> dict[str, Any]:
    """The tree for the rows of one object, such as a `dataset`."""
    function = {"op": "function", "name": {"op": "ident", "name": [source]}}
    return {
        "select": [{"op": "star"}],
        "from": {**function, "args": [{"op": "literal", "value": object_id}]},
        **clauses,
    }


def newest_transaction(source: str, object_id: str) -> dict[str, Any]:
    """The tree for the highest `_xact_id` of one object."""
    column = {"op": "ident", "name": ["_xact_id"]}
    clauses = {"select": [{"expr": column, "alias": "_xact_id"}], "sort": [{"expr": column, "dir": "desc"}], "limit": 1}
    return select_all(source, object_id, clauses)


def equals(column: str, value: object) -> dict[str, Any]:
    """The tree for a filter on one column."""
    return {"op": "eq", "left": {"op": "ident", "name": [column]}, "right": {"op": "literal", "value": value}}
