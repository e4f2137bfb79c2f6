"""The optional limit on requests in flight to one origin."""

import threading
from collections.abc import Callable

from braintrust._runtime.process import reset_after_fork

from .messages import Response, Stream
from .wire.exchange import LONGEST_WAIT, WireError


class NoSlotError(WireError):
    """The deadline passed in our own queue, which says nothing about the server."""


class Slots:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._by_origin: dict[str, threading.Semaphore] = {}
        reset_after_fork(self)

    def _after_fork(self) -> None:
        self._by_origin = {}

    def run(self, origin: str, patience: float, send: Callable[[], Response]) -> Response:
        """Hold a slot while `send` runs, or for a streamed response until it is closed."""
        slots = self._by_origin.get(origin) or self._by_origin.setdefault(origin, threading.Semaphore(self._limit))
        if not slots.acquire(timeout=min(max(patience, 0), LONGEST_WAIT)):
            reason = f"all {self._limit} request slots (ClientConfig.max_concurrency) stayed busy until the deadline"
            raise NoSlotError(reason, transient=True, sent=False)
        held = [slots]
        stream = None
        try:
            response = send()
            stream = response.stream
        finally:
            if stream is None:
                slots.release()

        def close() -> None:
            try:
                held.pop().release()
            except IndexError:
                return
            assert stream is not None
            stream.close()

        if stream is not None:
            response.stream = Stream(stream.chunks, close)
        return response
