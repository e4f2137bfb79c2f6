"""The adapter for `aiohttp.ClientSession`."""

import asyncio
from collections.abc import Coroutine, Generator
from functools import partial
from typing import Any

import aiohttp
from multidict import CIMultiDict

from braintrust.resilience import network
from braintrust.resilience.capabilities import Support
from braintrust.resilience.drivers import run_async
from braintrust.resilience.engine import Engine
from braintrust.resilience.headers import as_utf8

from .aiohttp_call import AiohttpCall
from .base import absolute_url, origin_for

FEATURES: dict[str, Support] = {
    "redirects": "native",
    **dict.fromkeys(("write_timeout", "file_replay", "pool_size"), "absent"),
}
OWNED_ARGUMENTS = {
    **{name: f"ClientConfig.{name}" for name in ("base_url", "proxy")},
    **dict.fromkeys(("connector", "connector_owner"), "ClientConfig.max_concurrency, verify and cert"),
    **dict.fromkeys(("timeout", "read_timeout", "conn_timeout"), "a RetryPolicy, call_options, or a request's timeout"),
}


def build(_: Any, engine: Engine, arguments: dict[str, Any]) -> aiohttp.ClientSession:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        raise RuntimeError("aiohttp ties a session to the running loop, so build it inside a coroutine") from None
    config = engine.config
    headers: CIMultiDict[str] = CIMultiDict(as_utf8(config.headers))
    headers.update(arguments.get("headers") or ())
    connector = aiohttp.TCPConnector(limit=0, ssl=network.tls_context(config), socket_factory=network.new_socket)
    session = aiohttp.ClientSession(**{**arguments, "headers": headers}, connector=connector, proxy=config.proxy)
    middlewares = tuple(arguments.get("middlewares", ()))

    async def call(method: str, url: Any, settings: dict[str, Any]) -> Any:
        url = absolute_url(engine, url)
        if (origin := origin_for(str(url))) is None:
            return await aiohttp.ClientSession.request(session, method, url, **settings)
        if settings.get("middlewares") is None:
            settings["middlewares"] = middlewares
        check = settings.pop("raise_for_status", None)
        check = session.raise_for_status if check is None else check
        response = (await run_async(AiohttpCall(session, engine, method.upper(), url, origin, settings).run())).response
        if callable(check):
            try:
                await check(response)
            except BaseException:
                response.close()
                raise
        elif check:
            response.raise_for_status()
        return response

    def request(method: str, url: Any, **settings: Any) -> _PendingResponse:
        return _PendingResponse(call(method, url, settings))

    # A middleware alone would see each redirect as a call of its own.
    methods = {name: partial(request, name) for name in ("get", "options", "post", "put", "patch", "delete")}
    vars(session).update(methods, request=request, head=partial(request, "head", allow_redirects=False))
    return session


class _PendingResponse(Coroutine[Any, Any, Any]):
    """What aiohttp's request methods return: a coroutine that also serves in `async with`."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine.__await__()

    async def __aenter__(self) -> Any:
        self._response = await self._coroutine
        return await self._response.__aenter__()

    async def __aexit__(self, *exc_info: Any) -> None:
        await self._response.__aexit__(*exc_info)
