"""Finds the version at which an object has the rows that a read gave.

No route reports it. The highest transaction id among the rows is right unless a deletion came after it, or a write
came during the read. The requests that look for those are optional: tried once, briefly, and never an error.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from braintrust._rows.xact_ids import last_xact_of_second
from braintrust.api._services.btql import ENGINE_HINTS, newest_transaction
from braintrust.api.errors import BraintrustAPIError
from braintrust.api.options import call_options

from .reading import Digest, Reader, Row, Source

_KEPT_PAGES = 10
_SCANS = 3
_CHECK_SECONDS = 5
_ONE_SECOND = 1.0
_log = logging.getLogger("braintrust")


class Version(NamedTuple):
    #: None if the rows have no transaction ids.
    id: str | None
    #: Whether a read at `id` is known to give the rows. If not, it might bring deleted ones back.
    is_exact: bool


class Snapshot(NamedTuple):
    version: Version
    #: The rows, unless there are too many to hold.
    pages: deque[list[Row]] | None = None


def latest_version(source: Source) -> str:
    """The newest transaction of the whole object, or "0". It reads the rows only if the server refuses queries."""
    return _ask_for_newest(source, _CHECK_SECONDS) or take_snapshot(source.whole()).version.id or "0"


def take_snapshot(source: Source) -> Snapshot:
    """Read the current rows, and find their version."""
    earlier = None
    for _ in range(_SCANS):
        reader, pages = Reader(source), deque[list[Row]]()
        for number, page in enumerate(iter(reader.next_page, [])):
            if number < _KEPT_PAGES:
                pages.append(page)
            else:
                pages.clear()
        # Only a write during the read is cured by reading again.
        version = None if reader.digest == earlier else _search(source, reader.digest)
        if version is not None or reader.digest == earlier:
            break
        earlier = reader.digest
    return Snapshot(version or _nearest(source, reader.digest), pages if pages or not reader.digest.count else None)


def version_of(source: Source, read: Digest) -> Version:
    return _search(source, read) or _nearest(source, read)


def _search(source: Source, read: Digest) -> Version | None:
    """None if every candidate proved to have other rows."""
    if read.newest is None or not read.count:
        return Version(None if read.newest is None else "0", is_exact=False)
    for candidate in _candidates(source, read):
        try:
            if _has_rows(source, candidate, read):
                return Version(candidate, is_exact=True)
        except BraintrustAPIError as error:
            _log.warning("Version %s of %s %s could not be checked: %s", candidate, source.kind, source.id, error)
            return Version(candidate, is_exact=False)
    return None


def _candidates(source: Source, read: Digest) -> Iterator[str]:
    yield str(read.newest)
    # The last candidate is the end of the current second, so it must be waited for. The query gets only that time.
    second_is_over = time.monotonic() + _ONE_SECOND
    if (newest := _ask_for_newest(source, _ONE_SECOND)) not in (None, str(read.newest)):
        yield str(newest)
    if read.date is not None:
        from email.utils import parsedate_to_datetime

        try:
            second = int(parsedate_to_datetime(read.date).timestamp())
        except ValueError:
            return
        time.sleep(max(0, second_is_over - time.monotonic()))
        yield last_xact_of_second(second)


def _has_rows(source: Source, version: str, read: Digest) -> bool:
    reader = Reader(source, version)
    with call_options(timeout=_CHECK_SECONDS, idempotent=False):
        # Once the rows are all there, a page with room saves the request for the empty page that ends a read.
        while reader.next_page() and not (reader.had_room and reader.digest.count >= read.count):
            pass
    return reader.digest == read


def _ask_for_newest(source: Source, seconds: float) -> str | None:
    queries, query = source.account.client.queries, newest_transaction(source.kind, source.id)
    try:
        with call_options(deadline=seconds, idempotent=False):
            # A deletion shows only in the history.
            pages = [queries.query(query, audit_log=history, extra_body=ENGINE_HINTS) for history in (None, True)]
        return str(max((int(row["_xact_id"]) for page in pages for row in page["data"]), default=0))
    except (BraintrustAPIError, KeyError, TypeError, ValueError) as error:
        _log.debug("The query for the newest transaction of the %s failed: %s", source.kind, error)
        return None


def _nearest(source: Source, read: Digest) -> Version:
    _log.warning(
        "No version of %s %s was found with exactly the rows that were read. Using %s, that of the newest of them.",
        *(source.kind, source.id, read.newest),
    )
    return Version(str(read.newest), is_exact=False)
