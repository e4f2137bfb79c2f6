"""Reads the rows of a dataset or an experiment as a stream."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from braintrust._runtime.threads import in_background
from braintrust._session.account import Account
from braintrust.api._services.event_pages import Fetchable
from braintrust.api.errors import BraintrustHTTPError, BraintrustResponseTooLargeError
from braintrust.api.pagination import Pager, paginate_events
from braintrust.api.policies import require_count
from braintrust.tracing.attachments import REFERENCE_MARK, open_references

Row = dict[str, Any]
T = TypeVar("T")
PAGE_ROWS = 1000
_PAGE_BYTES = 16 * 2**20
_PAGE_ROWS_AFTER_500 = 100
_USER_FIELDS = ("input", "output", "expected", "metadata")


class Rows(Iterator[T], Generic[T]):
    """Rows, newest first and each id once. The next page is fetched while this one is used.

    After an error, iterating the same object again goes on where it stopped. The error's `cursor` does so for a
    new `fetch(cursor=...)`.
    """

    def __init__(
        self, open_pager: Callable[[], Pager[Row]], prepare: Callable[[list[Row]], list[T]], limit: int | None = None
    ) -> None:
        self._open_pager = open_pager
        self._prepare = prepare
        self._left = limit
        self._pager: Pager[Row] | None = None
        self._page: Iterator[T] = iter(())
        self._ahead: Future[list[Row]] | None = None

    def __next__(self) -> T:
        while True:
            for row in self._page:
                return row
            page = self._next_page()
            if not page:
                raise StopIteration
            self._page = iter(self._prepare(page))

    def _next_page(self) -> list[Row]:
        if self._left == 0:
            return []
        pager = self._pager = self._pager or self._open_pager()
        ahead = self._ahead
        if ahead is not None:
            ahead.exception()  # Waits. If this is interrupted, the page is still there for the next call.
            self._ahead = None
        page = (next(pager.pages(), []) if ahead is None else ahead.result())[: self._left]
        if self._left is not None:
            self._left -= len(page)
        if page and self._left != 0:
            self._ahead = in_background(lambda: next(pager.pages(), []))
        return page


def fetch_pager(
    account: Account,
    kind: Fetchable,
    object_id: str,
    batch_size: int | None,
    cursor: str | None,
    version: str | None = None,
) -> Pager[Row]:
    """An object's rows, with their attachments opened. Without `batch_size`, pages shrink when rows are large."""
    limit = batch_size or PAGE_ROWS

    def fetch(at: str | None) -> tuple[Any, bytes]:
        nonlocal limit
        while True:
            body = {"limit": limit, "cursor": at, "version": version}
            try:
                return account.client.event_pages.fetch(kind, object_id, {k: v for k, v in body.items() if v})
            except (BraintrustResponseTooLargeError, BraintrustHTTPError) as error:
                if batch_size or not _is_about_size(error, limit):
                    raise
                limit = max(1, limit // 10)

    def read(at: str | None) -> Any:
        nonlocal limit
        page, data = fetch(at)
        rows = page.get("events") if isinstance(page, dict) else None
        if rows and isinstance(rows, list):
            if not batch_size:
                limit = max(1, min(limit, _PAGE_BYTES * len(rows) // len(data)))
            # Searching the bytes takes far less time than walking the rows.
            if REFERENCE_MARK in data:
                with_attachments(rows, account)
        return page

    return paginate_events(read, cursor, f"The fetch of the {kind}")


def _is_about_size(error: BraintrustResponseTooLargeError | BraintrustHTTPError, limit: int) -> bool:
    if isinstance(error, BraintrustHTTPError):
        # The service is known to answer 500 to pages that it finds too large.
        return error.status_code == 500 and limit > _PAGE_ROWS_AFTER_500
    return limit > 1


def checked_batch_size(batch_size: int | None) -> int | None:
    if batch_size is not None:
        require_count("batch_size", batch_size)
    return batch_size


def with_attachments(page: list[Row], account: Account) -> list[Row]:
    for row in page:
        for field in _USER_FIELDS:
            value = row.get(field)
            if type(value) is dict or type(value) is list:
                row[field] = open_references(value, account)
    return page


def latest_version(account: Account, kind: str, object_id: str) -> str:
    """The newest transaction, or "0". Fetches are ordered by a row's first write, so their first row would not do."""
    if not re.fullmatch(r"[\w-]+", object_id):
        raise ValueError(f"{object_id!r} is not the id of a {kind}")
    query = f"SELECT _xact_id FROM {kind}('{object_id}') ORDER BY _xact_id DESC LIMIT 1"
    queries = account.client.queries
    newest = queries.query(query)["data"]
    try:
        # A deletion shows only in the history, and a version from before it would bring the row back.
        newest += queries.query(query, audit_log=True)["data"]
    except BraintrustHTTPError as error:
        if error.status_code not in (400, 501):  # A server that cannot sort its history.
            raise
    return str(max((int(row["_xact_id"]) for row in newest), default=0))
