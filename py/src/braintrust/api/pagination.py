"""Lazy iteration over lists, fetches and queries."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from braintrust.resilience.drivers import Flow, run, run_async

from ._http.service import AsyncService
from .errors import BraintrustAPIError

T = TypeVar("T")
P = ParamSpec("P")
#: Not a set: every full garbage collection visits a set's members, which makes a long read quadratic.
SeenIds = dict[str, None]

if TYPE_CHECKING:
    from typing_extensions import ReadOnly, TypedDict

    class _Objects(TypedDict, Generic[T]):
        objects: ReadOnly[Sequence[T]]

    class _Events(TypedDict, Generic[T]):
        events: ReadOnly[Sequence[T]]


class BraintrustPaginationError(BraintrustAPIError):
    """The server's pages cannot be followed to their end, so the items read so far may not be all."""

    cursor: str | None = None


class Page(NamedTuple):
    items: list[Any]
    #: Where the next page starts. None ends the iteration.
    cursor: str | None
    #: Why more items may exist although there is no cursor.
    incomplete: str | None = None


class BasePager(Generic[T]):
    """Items, each page requested when the one before it is used up.

    A `BraintrustAPIError` raised on the way has a `cursor` attribute: where the page that failed starts. Iterating
    the same pager again asks for that page again, and still knows the ids that it has yielded.
    """

    def __init__(
        self,
        fetch: Callable[[str | None], Any],
        read: Callable[[Any], Page],
        cursor: str | None,
        keep: Callable[[list[Any]], list[Any]],
    ) -> None:
        #: Where the next page to be requested starts. None before the first page and after the last.
        self.cursor = cursor
        self._fetch = fetch
        self._read = read
        self._keep = keep
        self._used: set[str | None] = set()
        self._ended = False
        self._incomplete: str | None = None
        self._items: Iterator[T] = iter(())

    def _next_items(self) -> Flow[list[T]]:
        """The new items of the next page that has any, or none at the end."""
        try:
            while not self._ended:
                if items := self._advance(self._read((yield partial(self._fetch, self.cursor)))):
                    return items
            if self._incomplete:
                raise BraintrustPaginationError(self._incomplete)
        except BraintrustAPIError as error:
            vars(error)["cursor"] = self.cursor
            raise
        return []

    def _advance(self, page: Page) -> list[T]:
        at_end = page.cursor is None or (page.cursor == self.cursor and not page.items)
        if not at_end and (page.cursor == self.cursor or page.cursor in self._used):
            raise BraintrustPaginationError(f"The server repeated the cursor {page.cursor!r}, so the pages never end")
        items = self._keep(page.items)
        self._used.add(self.cursor)
        self._ended, self._incomplete = at_end, page.incomplete
        self.cursor = None if at_end else page.cursor
        return items


class Pager(BasePager[T], Iterator[T]):
    """An iterator over the items of every page."""

    def __next__(self) -> T:
        for item in self._items:
            return item
        self._items = iter(run(self._next_items()))
        return next(self._items)

    def pages(self) -> Iterator[list[T]]:
        """The remaining items as one list per page. No list is empty."""
        while items := list(self._items) or run(self._next_items()):
            yield items


class AsyncPager(BasePager[T], AsyncIterator[T]):
    """A `Pager` for `async for`."""

    async def __anext__(self) -> T:
        for item in self._items:
            return item
        self._items = iter(await run_async(self._next_items()))
        for item in self._items:
            return item
        raise StopAsyncIteration

    async def pages(self) -> AsyncIterator[list[T]]:
        """The remaining items as one list per page. No list is empty."""
        while items := list(self._items) or await run_async(self._next_items()):
            yield items


@overload
def paginate(method: Callable[P, Awaitable[_Objects[T]]], /, *args: P.args, **kwargs: P.kwargs) -> AsyncPager[T]: ...
@overload
def paginate(method: Callable[P, Awaitable[_Events[T]]], /, *args: P.args, **kwargs: P.kwargs) -> AsyncPager[T]: ...
@overload
def paginate(method: Callable[P, Awaitable[Sequence[T]]], /, *args: P.args, **kwargs: P.kwargs) -> AsyncPager[T]: ...
@overload
def paginate(method: Callable[P, _Objects[T]], /, *args: P.args, **kwargs: P.kwargs) -> Pager[T]: ...
@overload
def paginate(method: Callable[P, _Events[T]], /, *args: P.args, **kwargs: P.kwargs) -> Pager[T]: ...
@overload
def paginate(method: Callable[P, Sequence[T]], /, *args: P.args, **kwargs: P.kwargs) -> Pager[T]: ...
def paginate(method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> BasePager[Any]:
    """Iterate over everything that a list method or a POST fetch method can return, each id once.

    The arguments are the method's own. `limit` sets the size of a page, not the number of items. To resume from an
    error's `cursor`, pass it as `starting_after`, or as `cursor` in the body of a fetch. A method of an async client
    gives a pager for `async for`.
    """
    name = getattr(method, "__name__", repr(method))
    style = getattr(getattr(method, "__self__", None), "_paging", {}).get(name)
    if style is None:
        hint = f"; use post{name[3:]}, because the GET form has no cursor" if _is_get_fetch(name) else ""
        raise TypeError(f"paginate takes a list or POST fetch method of a resource, and {name} is neither{hint}")
    body = dict(kwargs.get("body") or {})
    limit = body.get("limit") if style == "cursor" else kwargs.get("limit")
    if limit is not None and limit < 1:
        raise ValueError(f"limit is the size of a page and must be at least 1, got {limit!r}")
    if kwargs.get("ending_before") is not None:
        raise ValueError("paginate only moves forward, with starting_after, so ending_before cannot be given")

    pager = AsyncPager if isinstance(getattr(method, "__self__", None), AsyncService) else Pager

    def fetch(cursor: str | None) -> Any:
        if style == "cursor":
            return method(*args, **{**kwargs, "body": {**body, "cursor": cursor} if cursor else body})
        if style == "whole":
            # No second page can be asked for, so a page size would only cut the list short.
            return method(*args, **{key: value for key, value in kwargs.items() if key != "limit"})
        return method(*args, **{**kwargs, "starting_after": cursor})

    def read_list(response: Any) -> Page:
        # A short page is not the end: the server may cap the limit.
        objects = _items(response, "objects", name)
        return Page(objects, _ids(objects[-1:], name)[0] if objects and style != "whole" else None)

    if style == "cursor":
        return pager(fetch, partial(_read_events, name), body.get("cursor"), _first_of_each_id(name))
    return pager(fetch, read_list, kwargs.get("starting_after"), _first_of_each_id(name))


def paginate_events(fetch: Callable[[str | None], Any], cursor: str | None, name: str) -> Pager[Any]:
    """The events of the pages that `fetch` gives for each cursor. `name` is the method's, for errors."""
    return Pager(fetch, partial(_read_events, name), cursor, _first_of_each_id(name))


def _read_events(name: str, response: Any) -> Page:
    events = _items(response, "events", name)
    following = response.get("cursor") or None
    lost = f"{name} returned events but no cursor, so more may exist" if events and not following else None
    return Page(events, following, lost)


def _is_get_fetch(name: str) -> bool:
    return name.startswith("get_") and name.endswith("_fetch")


def _items(response: Any, key: str, name: str) -> list[Any]:
    items = response.get(key) if isinstance(response, dict) else response if key == "objects" else None
    if not isinstance(items, list):
        raise BraintrustPaginationError(f"{name} returned no list of {key}")
    return items


def _ids(items: list[Any], name: str) -> list[str]:
    try:
        ids = [item["id"] for item in items]
    except (KeyError, TypeError):
        ids = [None]
    if set(map(type, ids)) - {str}:
        raise BraintrustPaginationError(f"{name} returned an item without an id")
    return ids


def _first_of_each_id(name: str) -> Callable[[list[Any]], list[Any]]:
    """Pages run from new to old, so an id's first occurrence is its newest version."""
    seen: SeenIds = {}

    def keep(items: list[Any]) -> list[Any]:
        ids, before = _ids(items, name), len(seen)
        seen.update(dict.fromkeys(ids))
        added = len(seen) - before
        if added == len(ids):
            return items
        new = dict.fromkeys(islice(reversed(seen), added), True)
        return [item for item, item_id in zip(items, ids, strict=True) if new.pop(item_id, False)]

    return keep
