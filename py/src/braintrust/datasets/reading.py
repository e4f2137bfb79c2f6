"""Reads the rows of a dataset or an experiment, a page at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from braintrust._session.account import Account
from braintrust.api._services.btql import select_all
from braintrust.api._services.event_pages import Fetchable, RawPage
from braintrust.api._services.queries import paginate_query
from braintrust.api.errors import BraintrustHTTPError, BraintrustResponseTooLargeError
from braintrust.api.pagination import Pager, paginate_events
from braintrust.tracing.attachments import REFERENCE_MARK, open_references

Row = dict[str, Any]
_PAGE_ROWS = 1000
_PAGE_BYTES = 16 * 2**20
_PAGE_ROWS_AFTER_500 = 100
_USER_FIELDS = ("input", "output", "expected", "metadata")


@dataclass(frozen=True)
class Source:
    """The rows of one object that pass `clauses`, which are BTQL's."""

    account: Account
    kind: Fetchable
    id: str
    clauses: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_query(self) -> bool:
        return not self.clauses.keys() <= {"limit"}

    def whole(self) -> "Source":
        return Source(self.account, self.kind, self.id)


@dataclass
class Digest:
    """Enough about the rows that a read gave to tell whether another read gives the same ones."""

    count: int = 0
    checksum: int = 0
    #: The highest transaction id among them. None if a query left that column out.
    newest: int | None = 0
    is_complete: bool = field(default=False, compare=False)
    #: The Date header of the last page.
    date: str | None = field(default=None, compare=False)

    def add(self, rows: list[Row]) -> None:
        self.count += len(rows)
        if self.newest is not None:
            try:
                transactions = list(map(itemgetter("_xact_id"), rows))
                self.checksum += sum(map(hash, transactions)) + sum(map(hash, map(itemgetter("id"), rows)))
                self.newest = max([self.newest, *map(int, set(transactions))])
            except (KeyError, TypeError, ValueError):
                self.newest = None


class Reader:
    """One read, with attachments opened. Without `batch_size`, pages shrink when rows are large or a page fails."""

    def __init__(
        self, source: Source, version: str | None = None, batch_size: int | None = None, cursor: str | None = None
    ) -> None:
        self.digest = Digest()
        #: Whether the last page had room for more rows.
        self.had_room = False
        self._source = source
        self._version = version
        self._left: int | None = source.clauses.get("limit")
        limit = self._left or _PAGE_ROWS
        if source.clauses.get("sort"):
            # A sorted query has no cursor, so its one page must hold every row.
            self._page_rows, self._may_shrink = limit, False
        else:
            self._page_rows, self._may_shrink = min(batch_size or _PAGE_ROWS, self._left or 2**63), not batch_size
        self._pager: Pager[Row] = (
            paginate_query(self._query(None), lambda at: (self._read(at, "data"), self._asked), cursor)
            if source.is_query
            else paginate_events(lambda at: self._read(at, "events"), cursor, f"The fetch of the {source.kind}")
        )
        self._asked = self._page_rows

    def next_page(self) -> list[Row]:
        """Empty at the end. After an error, it asks for the same page again."""
        page = [] if self._left == 0 else next(self._pager.pages(), [])
        if self._left is not None:
            del page[self._left :]
            self._left -= len(page)
        self.digest.add(page)
        self.digest.is_complete = not page or self._left == 0
        return page

    def _read(self, cursor: str | None, key: str) -> Any:
        page = self._request_what_fits(cursor)
        self.digest.date, self._asked = page.date, self._page_rows
        rows = page.value.get(key) if isinstance(page.value, dict) else None
        if rows and isinstance(rows, list):
            self.had_room = len(rows) < self._asked
            if self._may_shrink:
                self._page_rows = max(1, min(self._page_rows, _PAGE_BYTES * len(rows) // len(page.body)))
            if _mentions_attachments(page.body):
                _open_attachments(rows, self._source.account)
        return page.value

    def _request_what_fits(self, cursor: str | None) -> RawPage:
        while True:
            try:
                return self._request(cursor)
            except (BraintrustResponseTooLargeError, BraintrustHTTPError) as error:
                if not (self._may_shrink and _is_about_size(error, self._page_rows)):
                    raise
                self._page_rows = max(1, self._page_rows // 10)

    def _request(self, cursor: str | None) -> RawPage:
        source = self._source
        pages = source.account.client.event_pages
        if source.is_query:
            return pages.query(self._query(cursor), self._version)
        body = {"limit": self._page_rows, "cursor": cursor, "version": self._version}
        return pages.fetch(source.kind, source.id, {name: value for name, value in body.items() if value})

    def _query(self, cursor: str | None) -> dict[str, Any]:
        source = self._source
        query = select_all(source.kind, source.id, {**source.clauses, "limit": self._page_rows})
        return {**query, "cursor": cursor} if cursor else query


def _is_about_size(error: BraintrustResponseTooLargeError | BraintrustHTTPError, page_rows: int) -> bool:
    if isinstance(error, BraintrustHTTPError):
        # The service is known to answer 500 to pages that it finds too large.
        return error.status_code == 500 and page_rows > _PAGE_ROWS_AFTER_500
    return page_rows > 1


def _mentions_attachments(body: bytes) -> bool:
    """Searching the bytes takes far less time than walking the rows."""
    # In long prose, hopping between the mark's first bytes is ten times as fast as searching for all of it.
    at = -1
    for _ in range(len(body) // 8192):
        at = body.find(REFERENCE_MARK[0], at + 1)
        if at < 0 or body.startswith(REFERENCE_MARK, at):
            return at >= 0
    return body.find(REFERENCE_MARK, at + 1) >= 0


def _open_attachments(rows: list[Row], account: Account) -> None:
    for row in rows:
        for name in _USER_FIELDS:
            value = row.get(name)
            if type(value) is dict or type(value) is list:
                row[name] = open_references(value, account)
