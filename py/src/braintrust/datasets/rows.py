"""The iterator that users get from a dataset or an experiment."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Generic, TypeVar

from braintrust._runtime.threads import in_background
from braintrust.api.policies import require_count

from .reading import Row

T = TypeVar("T")
#: Gives the next page each time that it is called, and an empty one at the end.
NextPage = Callable[[], list[Row]]


class Rows(Iterator[T], Generic[T]):
    """Rows, newest first and each id once. The next page is fetched while this one is used.

    After an error, iterating the same object again goes on where it stopped. The error's `cursor` does so for a
    new `fetch(cursor=...)`.
    """

    def __init__(self, start: Callable[[], NextPage], prepare: Callable[[list[Row]], list[T]]) -> None:
        self._start = start
        self._prepare = prepare
        self._fetch: NextPage | None = None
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
        fetch = self._fetch = self._fetch or self._start()
        ahead = self._ahead
        if ahead is not None:
            ahead.exception()  # Waits. If this is interrupted, the page is still there for the next call.
            self._ahead = None
        page = fetch() if ahead is None else ahead.result()
        if page:
            self._ahead = in_background(fetch)
        return page


def checked_batch_size(batch_size: int | None) -> int | None:
    if batch_size is not None:
        require_count("batch_size", batch_size)
    return batch_size
