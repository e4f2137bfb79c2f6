"""The events of a streamed invocation, for `for` and for `async for`."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

from braintrust.api._http.messages import Response, Stream
from braintrust.api.errors import BraintrustAPIError, BraintrustTransportError
from braintrust.resilience.failures import FailureKind

from .sse import Event, EventParser, ServerEvent, parse_events


class EventStream:
    """Server-sent events, each as it arrives. It raises `BraintrustTransportError` if they stop before `done`."""

    def __init__(self, response: Response, final_events: tuple[str, ...] = ("done",)) -> None:
        assert response.stream is not None
        self._close = response.stream.close
        #: The same events, grouped by the read that brought them.
        self.batches = _until_done(response, response.stream, final_events)
        self._events = chain.from_iterable(self.batches)

    def __iter__(self) -> "EventStream":
        return self

    def __next__(self) -> ServerEvent:
        return ServerEvent(*next(self._events))

    def close(self) -> None:
        """Drop the connection. Any thread may call it."""
        self._close()

    def __enter__(self) -> "EventStream":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class AsyncEventStream:
    """An `EventStream` for `async for` and `async with`."""

    def __init__(self, response: Response, final_events: tuple[str, ...] = ("done",)) -> None:
        assert response.stream is not None
        self._response, self._stream, self._final_events = response, response.stream, final_events
        self._parser = EventParser()
        self._arrived: deque[Event] = deque()
        self._last: str | None = None
        self._is_closed = False

    def __aiter__(self) -> "AsyncEventStream":
        return self

    async def __anext__(self) -> ServerEvent:
        while not self._arrived:
            if self._is_closed:
                raise StopAsyncIteration
            try:
                await self._receive()
            except BraintrustAPIError:
                if not self._is_closed:  # Closing from another task breaks the read, and is no failure.
                    raise
        return ServerEvent(*self._arrived.popleft())

    async def _receive(self) -> None:
        chunk = await anext(self._stream.chunks, None)
        if chunk is None:
            _check_complete(self._response, self._last, self._final_events)
        elif batch := _up_to_done(self._parser.feed(chunk)):
            self._arrived.extend(batch)
            self._last = batch[-1][0]
        if chunk is None or self._last == "done":
            await self.close()

    async def close(self) -> None:
        """Drop the connection."""
        self._is_closed = True
        self._stream.close()

    aclose = close

    async def __aenter__(self) -> "AsyncEventStream":
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()


def _until_done(response: Response, stream: Stream, final_events: tuple[str, ...]) -> Iterator[list[Event]]:
    last = None
    try:
        for batch in parse_events(stream.chunks):
            if len(batch) > 1:
                batch = _up_to_done(batch)
            last = batch[-1][0]
            yield batch
            if last == "done":
                return
    finally:
        stream.close()
    _check_complete(response, last, final_events)


def _up_to_done(batch: list[Event]) -> list[Event]:
    for event in batch:
        if event[0] == "done":
            return batch[: batch.index(event) + 1]
    return batch


def _check_complete(response: Response, last: str | None, final_events: tuple[str, ...]) -> None:
    if last not in final_events:
        raise BraintrustTransportError(
            method="POST",
            url=response.request.shown_url,
            attempts=response.attempts,
            retryable=False,
            transient=True,
            reason="the stream ended before its 'done' event, so the result is incomplete",
            note="The request was not sent again, because it may have taken effect",
            kind=FailureKind.CUT_BODY,
        )
