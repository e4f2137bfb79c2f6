"""The adapter for `httpx.AsyncClient` and `httpx2.AsyncClient`, on asyncio."""

from collections.abc import AsyncIterator
from typing import Any

from braintrust.resilience.async_engine import GRACE, Timer
from braintrust.resilience.drivers import run_async
from braintrust.resilience.engine import Engine

from .base import Reply, origin_for
from .httpx_call import (
    FEATURES as FEATURES,
    OWNED_ARGUMENTS as OWNED_ARGUMENTS,
    HttpxCall,
    WatchedBody,
    as_byte_stream,
    new_client,
)


def build(httpx: Any, engine: Engine, arguments: dict[str, Any]) -> Any:
    client = new_client(httpx, httpx.AsyncClient, engine, arguments)

    async def send(request: Any, **settings: Any) -> Any:
        url = str(request.url)
        if (origin := origin_for(url)) is None:
            return await httpx.AsyncClient.send(client, request, **settings)
        return (await run_async(_Call(httpx, client, engine, request, url, origin, settings).run())).response

    client.send = send
    return client


class _Call(HttpxCall):
    async def _send(self) -> Reply:
        response = None
        try:
            with Timer(self._limits.time_left() + GRACE):
                response = await self._begin_send()
                if not self._stream:
                    await response.aread()
            return self._reply(response)
        except self._httpx.HTTPStatusError as error:
            return self._reply(error.response, error)
        except BaseException as error:
            if response is not None:
                await response.aclose()
            if isinstance(error, self._httpx.RequestError | TimeoutError):
                raise self.classify(error, response is not None) from error
            raise

    def _close(self, reply: Reply) -> Any:
        return reply.response.aclose()

    def _watch(self, reply: Reply) -> None:
        reply.response.stream = as_byte_stream(_Body, self._httpx.AsyncByteStream)(self, reply.response.stream)

    async def read_chunk(self, chunks: AsyncIterator[bytes]) -> bytes | None:
        try:
            with Timer(self._limits.time_left()):
                return await anext(chunks, None)
        except (self._httpx.RequestError, TimeoutError) as error:
            raise self.fail_stream(self.classify(error, True), error) from error
        except BaseException:
            self._abandon()
            raise


class _Body(WatchedBody):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._source)
        while (chunk := await self._call.read_chunk(chunks)) is not None:
            yield chunk

    async def aclose(self) -> None:
        self._call.end_stream()
        await self._source.aclose()
