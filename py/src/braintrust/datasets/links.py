"""Keeps the version that an experiment records and the rows that the program reads in step."""

from collections.abc import Callable
from typing import Any

from braintrust._session.once import Once

from .reading import Digest, Reader, Source
from .rows import NextPage
from .versions import Snapshot, take_snapshot, version_of


class Link:
    """The version that an experiment will record. The next read or its registration finds it, whichever is first."""

    def __init__(self) -> None:
        self.snapshot: Once[Snapshot] = Once("the dataset's version")


class Links:
    """The reads and the experiments of one `Dataset` that is not pinned."""

    def __init__(self) -> None:
        #: The last read, unless it was made for an experiment.
        self._last_read: Digest | None = None
        #: The link whose version the next read must have.
        self._next_read: Link | None = None

    def link(self) -> Link:
        """Experiments that are opened before the version is found share it."""
        link = self._next_read
        if link is None or link.snapshot.value is not None:
            link = self._next_read = Link()
        return link

    def forget(self) -> None:
        """After the dataset's own write, which later reads and experiments must see."""
        self._last_read = None
        link = self._next_read
        if link is not None and link.snapshot.value is not None:
            self._next_read = None

    def version_for(self, link: Link, open_source: Callable[[], Source]) -> str | None:
        def settle() -> Snapshot:
            source, read = open_source(), self._last_read
            if read and read.is_complete:
                return Snapshot(version_of(source, read))
            # Registering must not depend on queries. A version of all the rows serves for any part of them.
            return Snapshot(take_snapshot(source.whole()).version) if source.is_query else take_snapshot(source)

        return link.snapshot.get(settle).version.id

    def known(self, link: Link) -> dict[str, Any]:
        """What can be said of the version without a request."""
        if link.snapshot.value is not None:
            return {"version": link.snapshot.value.version.id}
        read = self._last_read
        return {"read": [read.count, read.newest]} if read and read.is_complete and read.newest is not None else {}

    def start_read(self, source: Source, batch_size: int | None, cursor: str | None) -> NextPage:
        link = self._next_read
        if link is None:
            reader = Reader(source, None, batch_size, cursor)
            self._last_read = None if cursor else reader.digest
            return reader.next_page
        snapshot = link.snapshot.get(lambda: take_snapshot(source))
        link.snapshot.value = snapshot._replace(pages=None)
        self._next_read = self._last_read = None
        pages, version = snapshot.pages, snapshot.version
        if pages is not None and cursor is None:
            return lambda: pages.popleft() if pages else []
        return Reader(source, version.id if version.is_exact else None, batch_size, cursor).next_page
