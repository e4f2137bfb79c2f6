"""`BraintrustStream`: a function's result while it is being produced."""

import contextlib
import json
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from braintrust._runtime.threads import in_thread
from braintrust.api._services.invocation import EventStream

# The official SDK has the chunks in this module.
from .chunks import (
    BraintrustConsoleChunk as BraintrustConsoleChunk,
    BraintrustErrorChunk as BraintrustErrorChunk,
    BraintrustInvokeError as BraintrustInvokeError,
    BraintrustJsonChunk as BraintrustJsonChunk,
    BraintrustProgressChunk as BraintrustProgressChunk,
    BraintrustStreamChunk as BraintrustStreamChunk,
    BraintrustTextChunk as BraintrustTextChunk,
    to_chunk,
)

_UNKNOWN: Any = object()


def _receive(stream: EventStream, arrived: list[BraintrustStreamChunk]) -> Iterator[None]:
    for events in stream.batches:
        for event, data in events:
            if (chunk := to_chunk(event, data)) is not None:
                arrived.append(chunk)
        yield


class _Source:
    """The one connection behind a stream and its copies, with the chunks that have arrived."""

    def __init__(self, base: "EventStream | Iterable[BraintrustStreamChunk]") -> None:
        self.arrived: list[BraintrustStreamChunk] = []
        #: Each step adds to `arrived`.
        self._steps: Iterator[None]
        self._close: Callable[[], None] | None = None
        if isinstance(base, EventStream):
            self._steps, self._close = _receive(base, self.arrived), base.close
        else:
            self._steps = map(self.arrived.append, base)
        self._reading = threading.Lock()
        self._waiting: deque[threading.Event] = deque()
        self._is_complete = False
        self._failure: Exception | None = None

    @property
    def has_ended(self) -> bool:
        return self._is_complete or self._failure is not None

    def at(self, index: int) -> BraintrustStreamChunk | None:
        """Wait for the chunk at `index`. None past the end of a complete stream."""
        arrived = self.arrived
        while index >= len(arrived):
            if not self._reading.acquire(False):
                self._wait_for_the_reader(index)
                continue
            try:
                if index >= len(arrived):
                    if self._failure is not None and not self._is_complete:
                        raise self._failure
                    try:
                        next(self._steps)
                    except StopIteration:
                        self._is_complete = True
                        return None
                    except Exception as error:
                        self.stop(error)
                    except BaseException:
                        # An interrupted generator is finished, and its next read would look like a clean end.
                        self.stop(ValueError("The stream was interrupted before its end"))
                        raise
            finally:
                self._reading.release()
                if self._waiting:
                    self._wake_others()
        return arrived[index]

    def _wait_for_the_reader(self, index: int) -> None:
        # Not on the lock, which a reader that is ahead would take again before this one woke.
        turn = threading.Event()
        self._waiting.append(turn)
        if self._reading.locked() and index >= len(self.arrived):
            turn.wait()

    def _wake_others(self) -> None:
        with contextlib.suppress(IndexError):
            for _ in range(len(self._waiting)):
                self._waiting.popleft().set()

    def stop(self, failure: Exception) -> None:
        self._failure = self._failure or failure
        if self._close is not None:
            self._close()


class BraintrustStream:
    """The chunks of a result, each as it arrives. Iterate over it with `for` or `async for`.

    A stream that is cut short raises, and keeps raising. A function's own failure is an error chunk.
    """

    def __init__(self, base_stream: "EventStream | Iterable[BraintrustStreamChunk]") -> None:
        self._source = _Source(base_stream)
        self._position = 0
        self._is_closed = False
        self._final = _UNKNOWN

    def copy(self) -> "BraintrustStream":
        """A second reader of the same call, from this one's position on."""
        twin = BraintrustStream(())
        twin._source, twin._position = self._source, self._position
        return twin

    def final_value(self) -> Any:
        """Wait for the whole result: the parsed JSON, else the text, else None. It does not advance iteration.

        Raises `BraintrustInvokeError` if the function failed.
        """
        if self._final is _UNKNOWN:
            self._final = self._assemble()
        return self._final

    async def final_value_async(self) -> Any:
        """`final_value`, waiting on a worker thread."""
        return await in_thread(self.final_value)

    def close(self) -> None:
        """Drop the connection, for the copies too. Iteration ends, and there is no final value unless all had come."""
        self._is_closed = True
        self._source.stop(ValueError("The stream was closed before its end"))

    def _assemble(self) -> Any:
        parts: dict[str, list[str]] = {"text_delta": [], "json_delta": []}
        index = 0
        while (chunk := self._source.at(index)) is not None:
            index += 1
            if chunk.type == "error":
                raise BraintrustInvokeError(chunk.data)
            if chunk.type == "text_delta" or chunk.type == "json_delta":
                parts[chunk.type].append(chunk.data)
        if parts["json_delta"]:
            try:
                return json.loads("".join(parts["json_delta"]))
            except ValueError as error:
                raise BraintrustInvokeError(f"The function's result is not valid JSON: {error}") from error
        if parts["text_delta"]:
            # The server cuts text in UTF-16 units, so an emoji can arrive as two halves.
            return "".join(parts["text_delta"]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return None

    def _is_arriving(self) -> bool:
        return not self._source.has_ended

    def _logged_value(self) -> Any:
        return self.final_value()

    def __iter__(self) -> "BraintrustStream":
        return self

    def __next__(self) -> BraintrustStreamChunk:
        position, arrived = self._position, self._source.arrived
        if position < len(arrived) and not self._is_closed:
            self._position = position + 1
            return arrived[position]
        try:
            chunk = None if self._is_closed else self._source.at(position)
        except Exception:
            if not self._is_closed:
                raise
            chunk = None
        if chunk is None:
            raise StopIteration
        self._position += 1
        return chunk

    def __aiter__(self) -> "BraintrustStream":
        return self

    async def __anext__(self) -> BraintrustStreamChunk:
        # The position moves only after the wait, so a cancelled wait loses no chunk.
        if self._position >= len(self._source.arrived) and not self._is_closed:
            with contextlib.suppress(Exception):  # The source keeps its failure, for `next` to raise.
                await in_thread(partial(self._source.at, self._position))
        for chunk in self:
            return chunk
        raise StopAsyncIteration

    def __enter__(self) -> "BraintrustStream":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def __aenter__(self) -> "BraintrustStream":
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()
