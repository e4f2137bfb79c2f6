"""The object that every request of an async client goes through."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any

from braintrust.resilience.async_engine import AsyncEngine
from braintrust.resilience.config import ClientConfig
from braintrust.resilience.drivers import run_async
from braintrust.resilience.failures import AttemptError

from .call import RestCall
from .failures import stream_error
from .messages import Request, Response

# Now, because a client is built on a running loop, which this import would block for a tenth of a second.
with suppress(ImportError):
    import aiohttp  # noqa: F401


class AsyncTransport(AsyncEngine):
    def __init__(self, config: ClientConfig | None = None) -> None:
        super().__init__(config)
        try:
            from .wire.aiohttp_wire import AiohttpWire
        except ModuleNotFoundError as error:
            message = f"{error}. The async clients need the `async` extra: pip install aiohttp"
            raise ModuleNotFoundError(message, name=error.name) from error
        self._wire = AiohttpWire(self.config)

    def send(self, request: Request) -> Coroutine[Any, Any, Response]:
        """Return a 2xx response or raise a BraintrustAPIError."""
        if self._wire.is_closed:
            # Calls from before the close keep the old wire, so their retries open nothing that would stay open.
            self._wire = type(self._wire)(self.config)
        return run_async(_AsyncCall(self, self._wire, request).run())

    async def close(self) -> None:
        await self._wire.close()
        if self.slots is not None:
            self.slots.reset()  # A semaphore belongs to one loop, and the next call may come on another.


class _AsyncCall(RestCall):
    @staticmethod
    async def _guarded(source: Any, close: Callable[[], None], request: Request, attempts: int) -> AsyncIterator[bytes]:
        try:
            async for chunk in source:
                yield chunk
        except AttemptError as broken:
            error = stream_error(request, broken, attempts)
            raise error from error.__cause__
        finally:
            close()
