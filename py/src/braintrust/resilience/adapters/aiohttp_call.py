"""One call of an `aiohttp.ClientSession`. aiohttp follows the redirects, and a middleware sees each of them."""

import asyncio
import math
from collections.abc import AsyncIterable, Mapping
from functools import partial
from typing import Any

import aiohttp
from multidict import CIMultiDict

from braintrust.resilience.async_engine import GRACE, Timer
from braintrust.resilience.drivers import Flow, run_async
from braintrust.resilience.engine import Engine
from braintrust.resilience.failures import AttemptError, FailureKind
from braintrust.resilience.headers import as_utf8
from braintrust.resilience.redirects import private_headers

from .aiohttp_failures import LIBRARY_ERRORS, classify, send_once, timeouts
from .base import IN_MEMORY, ErrorTypes, NativeCall, Reply, nothing_to_rewind

#: A body that is fetched again must agree in these with the headers that the caller already has.
_SAME_BODY = ("content-type", "content-encoding", "content-length", "etag")


class AiohttpCall(NativeCall):
    _errors = ErrorTypes(
        aiohttp.ClientError,
        aiohttp.ClientConnectionError,
        aiohttp.ConnectionTimeoutError,
        aiohttp.SocketTimeoutError,
        aiohttp.TooManyRedirects,
    )
    _follows = False
    _total: float | None = None
    #: The response that the caller is reading whole.
    _reading: Any = None
    _expiry: asyncio.TimerHandle | None = None

    def __init__(
        self, session: Any, engine: Engine, method: str, url: Any, origin: str, settings: dict[str, Any]
    ) -> None:
        self._session, self._target, self._own_settings = session, url, settings
        theirs = settings.pop("middlewares")
        has_hooks = theirs or session.trace_configs
        self._middlewares = (self._on_request, *theirs, self._after_hooks) if has_hooks else (self._on_request,)
        own: tuple[float | None, float | None] = (None, None)
        if (timeout := settings.pop("timeout", None)) is not None:
            timeout = timeout if isinstance(timeout, aiohttp.ClientTimeout) else aiohttp.ClientTimeout(timeout)
            self._total = timeout.total or None
            own = (timeout.connect or timeout.sock_connect or None, timeout.sock_read or self._total)
        body = settings.get("data")
        is_replayable = _is_in_memory(body)
        # aiohttp closes a file after any attempt, even one that never left.
        self._may_retry = is_replayable or isinstance(body, AsyncIterable)
        super().__init__(engine, method, str(url), origin, nothing_to_rewind if is_replayable else None, own)

    def _start(self, headers: dict[str, str]) -> None:
        self._settings, self._is_first, self._was_answered = self._own_settings, True, False
        if headers:
            merged: CIMultiDict[str] = CIMultiDict(self._settings.get("headers") or ())
            merged.extend({name: value for name, value in as_utf8(headers).items() if name not in merged})
            self._settings = {**self._settings, "headers": merged}

    async def _send(self) -> Reply:
        try:
            response = await self._request()
        except AttemptError as error:
            # A middleware or a trace callback may fail in a request of its own, after ours was answered.
            error.sent |= self._was_answered
            raise
        if self._reading is not None and response.ok:
            return await self._read_again(response)
        return Reply(response.status, response.headers, response, not response.content.is_eof())

    async def _request(self) -> Any:
        try:
            with Timer(self._limits.time_left() + GRACE):
                return await aiohttp.ClientSession.request(
                    self._session,
                    self._method,
                    self._target,
                    **{"max_redirects": 0, **self._settings},
                    timeout=timeouts(self._limits, self._total),
                    middlewares=self._middlewares,
                    raise_for_status=False,
                )
        except aiohttp.TooManyRedirects as error:  # The request's own limit.
            raise AttemptError(FailureKind.TOO_MANY_REDIRECTS, "redirected too often") from error
        except aiohttp.ClientPayloadError as error:
            raise AttemptError(FailureKind.INVALID_REQUEST, str(error)) from error
        except LIBRARY_ERRORS as error:
            if isinstance(error, aiohttp.InvalidURL):
                raise
            raise classify(error) from error

    def _on_request(self, request: Any, handler: Any) -> Any:
        if self._is_first:
            self._is_first = False
            return send_once(request, handler)
        if not self._may_follow(str(request.url), keeps_body=False):
            self._left_origin = True
        return self._withhold(request, partial(send_once, handler=handler))

    async def _after_hooks(self, request: Any, handler: Any) -> Any:
        response = await self._withhold(request, handler)
        self._was_answered = True
        return response

    def _withhold(self, request: Any, handler: Any) -> Any:
        if self._left_origin:
            for name in private_headers(request.headers):
                request.headers.popall(name, None)
        return handler(request)

    async def _close(self, reply: Reply) -> None:
        reply.response.close()

    def _watch(self, reply: Reply) -> None:
        """aiohttp cannot know yet whether the body is a stream. It is one unless the caller asks for all of it."""
        response = reply.response
        if self._reading is not None:
            return response.close()  # type: ignore[no-any-return]
        response.read = partial(self._read_whole, response)
        if (left := self._limits.time_left()) != math.inf:
            self._expiry = asyncio.get_running_loop().call_later(left, self._expire, response)
        if response.connection is None:
            self._on_release(response.content)
        else:
            response.connection.add_callback(partial(self._on_release, response.content))

    def _expire(self, response: Any) -> None:
        if self._reading is None:
            late = AttemptError(FailureKind.DEADLINE, "timed out", transient=True)
            response.content.set_exception(self.fail_stream(late, None))
            response.close()

    def _on_release(self, content: aiohttp.StreamReader) -> None:
        if self._expiry is not None:
            self._expiry.cancel()
        if self._reading is None:
            error = content.exception()
            # A plain ClientConnectionError is how aiohttp marks a response that its caller has closed.
            if error is not None and type(error) is not aiohttp.ClientConnectionError:
                self.fail_stream(classify(error, in_body=True), error)
            self.end_stream()

    async def _read_whole(self, response: Any) -> bytes:
        """`response.read`, and so `text` and `json`: within the attempt's time, and retried like any other attempt."""
        vars(response).pop("read", None)
        attempts = self._attempts
        self._reading, self._limits.deadline = response, self._attempt_deadline
        if self._finished:
            try:
                await self._read(response)
            except AttemptError as broken:
                raise self.fail_stream(broken, broken.__cause__) from broken.__cause__
            self.end_stream()
        elif (last := await run_async(self.run(self._first_read(response)))).response is not response:
            reason = f"the body broke off, and asking again gave HTTP {last.status}"
            raise self.fail_stream(AttemptError(FailureKind.CUT_BODY, reason, transient=True), None)
        if self._attempts > attempts:
            # The failed read closed the response, after which aiohttp refuses to give its body a second time.
            response.read = partial(asyncio.sleep, 0, self._body)
        return self._body

    def _first_read(self, response: Any) -> Flow[Reply]:
        reply: Reply = yield partial(self._read, response)
        return reply

    async def _read(self, response: Any) -> Reply:
        try:
            with Timer(math.inf if response.content.is_eof() else self._limits.time_left()):
                self._body: bytes = await response.read()
        except LIBRARY_ERRORS as error:
            response.close()
            raise classify(error, in_body=True) from error
        return Reply(response.status, response.headers, response)

    async def _read_again(self, fresh: Any) -> Reply:
        """Give the caller's response the body of a later attempt."""
        first = self._reading
        try:
            if fresh.status != first.status or any(fresh.headers.get(n) != first.headers.get(n) for n in _SAME_BODY):
                raise AttemptError(FailureKind.CUT_BODY, "the body broke off, and asking again gave another response")
            first.content = fresh.content
            return await self._read(first)
        finally:
            fresh.close()

    def _decorate(self, error: Any) -> None:
        if isinstance(error, aiohttp.ClientResponseError):
            vars(error).update(
                {"request_info": None, "history": (), "status": 0, "message": "", "headers": None} | vars(error)
            )


def _is_in_memory(body: Any) -> bool:
    """Whether a body, or a field of a form, is free of files and generators."""
    if isinstance(body, (*IN_MEMORY, int, float)):
        return True
    if isinstance(body, Mapping | list | tuple):
        return all(map(_is_in_memory, body.values() if isinstance(body, Mapping) else body))
    return isinstance(body, aiohttp.FormData) and not body.is_multipart
