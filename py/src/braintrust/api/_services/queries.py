"""BTQL queries."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, TypedDict, TypeVar, cast

from braintrust.api._http.json_bodies import decode_json
from braintrust.api._http.service import BaseService, Operation, Response
from braintrust.api.pagination import AsyncPager, Page, Pager, SeenIds
from braintrust.api.policies import RetryMode
from braintrust.resilience.drivers import Flow, awaited, blocking

from .btql import Query, id_names_one_row, limit_of, with_cursor, with_limit

# The slow policy is long enough to wait for the next minute of the service's rate limit.
BTQL = Operation("btql", "POST", "/btql", RetryMode.SAFE_READ, slow=True)
_PAGE_SIZE = 1000

Row = dict[str, Any]
Format = Literal["json", "jsonl"]
Rows = TypeVar("Rows", Pager[Row], AsyncPager[Row])


class _Rows(TypedDict):
    data: list[Row]


class QueryResult(_Rows, total=False):
    """One page. `cursor` is present when another may follow. The other keys come with the `json` format only."""

    cursor: str
    schema: dict[str, Any]
    warnings: list[dict[str, Any]]
    realtime_state: dict[str, Any]
    freshness_state: dict[str, Any]


class _Queries(BaseService, Generic[Rows]):
    _pager: Callable[..., Rows]

    def _query(
        self,
        query: Query,
        *,
        fmt: Format = "json",
        cursor: str | None = None,
        version: str | None = None,
        audit_log: bool | None = None,
        tz_offset: int | None = None,
        extra_body: Mapping[str, object] | None = None,
    ) -> Flow[QueryResult]:
        """Run a query, as text or as a tree, and return one page of its result.

        `version` reads as of a transaction id, and `audit_log` returns history entries in place of rows.
        `extra_body` adds fields to the request, such as engine hints.
        """
        _check(query, fmt)
        fields = {
            "query": with_cursor(query, cursor),
            "fmt": None if fmt == "json" else fmt,
            "version": version,
            "audit_log": audit_log,
            "tz_offset": tz_offset,
        }
        given = {name: value for name, value in fields.items() if value is not None}
        if taken := sorted(fields.keys() & (extra_body or {}).keys()):
            raise ValueError(f"extra_body cannot hold {taken}: pass each as its own argument")
        return query_result((yield self._step(BTQL, body={**given, **(extra_body or {})})), fmt)

    def iterate(
        self,
        query: Query,
        *,
        fmt: Format = "json",
        cursor: str | None = None,
        version: str | None = None,
        audit_log: bool | None = None,
        tz_offset: int | None = None,
        extra_body: Mapping[str, object] | None = None,
    ) -> Rows:
        """Iterate lazily over every row of a query. Its `limit` sets the size of a page, not the number of rows.

        A row whose `id` an earlier page returned is an older version of it, and is left out.
        """
        _check(query, fmt)
        limit = limit_of(query)
        if limit is None:
            # The service's default limit is not known, so a result that it cut short could not be recognized.
            query, limit = with_limit(query, _PAGE_SIZE), _PAGE_SIZE
        if limit < 1:
            raise ValueError(f"The query's limit is the size of a page and must be at least 1, got {limit}")

        def fetch(at: str | None) -> Any:
            return self.query(  # type: ignore[attr-defined]
                query,
                fmt=fmt,
                cursor=at,
                version=version,
                audit_log=audit_log,
                tz_offset=tz_offset,
                extra_body=extra_body,
            )

        return self._pager(fetch, lambda result: _page(result, limit), cursor, _row_filter(query, bool(audit_log)))


class QueriesAPI(_Queries[Pager[Row]]):
    _pager = Pager
    query = blocking(_Queries._query)


class AsyncQueriesAPI(_Queries[AsyncPager[Row]]):
    _pager = AsyncPager
    query = awaited(_Queries._query)


def query_result(response: Response, fmt: Format = "json") -> QueryResult:
    result = response.json() if fmt == "json" else {"data": _lines(response)}
    rows = result.get("data") if isinstance(result, dict) else None
    if not isinstance(rows, list) or set(map(type, rows)) - {dict}:
        raise response.unexpected("the rows of a query")
    if following := result.get("cursor") or response.headers.get("x-bt-cursor"):
        result["cursor"] = following
    return cast("QueryResult", result)


def paginate_query(
    query: Query, fetch: Callable[[str | None], tuple[QueryResult, int]], cursor: str | None, is_history: bool = False
) -> Pager[Row]:
    """The rows of the pages that `fetch` gives for each cursor, each with the limit that it asked for."""
    return Pager(fetch, lambda answer: _page(*answer), cursor, _row_filter(query, is_history))


def _page(result: QueryResult, limit: int) -> Page:
    rows, following = result["data"], result.get("cursor") or None
    cut_short = (
        f"The query filled its limit of {limit} rows and the server gave no cursor, so more rows may exist. "
        "Sorted and aggregate queries cannot be paged: drop the sort, raise the limit, or use queries.query()"
    )
    return Page(rows, following, cut_short if len(rows) >= limit and not following else None)


def _row_filter(query: Query, is_history: bool) -> Callable[[list[Row]], list[Row]]:
    return _not_on_earlier_pages() if not is_history and id_names_one_row(query) else list


def _check(query: object, fmt: str) -> None:
    if not isinstance(query, str | Mapping):
        raise TypeError(f"query must be BTQL text or a syntax tree (a dict), got {type(query).__name__}")
    if not (query.strip() if isinstance(query, str) else query):
        raise ValueError("query is empty")
    if fmt not in ("json", "jsonl"):
        raise ValueError(f"fmt must be 'json' or 'jsonl', got {fmt!r}")


def _lines(response: Response) -> Any:
    lines = [line for line in response.body.split(b"\n") if line and not line.isspace()]
    try:
        return decode_json(b"[%b]" % b",".join(lines))
    except ValueError as error:
        raise response.unexpected("one JSON row per line") from error


def _not_on_earlier_pages() -> Callable[[list[Row]], list[Row]]:
    """Rows of one page may share an id, as `unpivot` makes them do, and rows need not have one."""
    seen: SeenIds = {}

    def keep(rows: list[Row]) -> list[Row]:
        ids = [row_id if type(row_id := row.get("id")) is str else None for row in rows]
        if not seen.keys().isdisjoint(ids):
            rows = [row for row, row_id in zip(rows, ids, strict=True) if row_id not in seen]
        seen.update(dict.fromkeys(filter(None, ids)))
        return rows

    return keep
