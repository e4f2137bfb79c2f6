"""The wire for a caller's `requests` session or adapter."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import requests
from requests.adapters import BaseAdapter, HTTPAdapter
from urllib3 import HTTPResponse
from urllib3.exceptions import ConnectTimeoutError

from braintrust._fork import reset_after_fork

from .._messages import Response, Stream
from ..config import ClientConfig
from . import network
from .exchange import LIBRARY_ERRORS, READ_SIZE, Exchange, causes, classify, join_within, run_within
from .pooled import interrupt


class RequestsWire:
    """With neither a session nor an adapter it is plain `requests`, for tools that patch that library."""

    def __init__(
        self, config: ClientConfig, session: requests.Session | None = None, adapter: BaseAdapter | None = None
    ) -> None:
        self.adapter = adapter
        self._config = config
        self._owns_pool = session is None and adapter is None
        self._session = session or requests.Session()
        if adapter is not None:
            self._session.mount("http://", adapter)
            self._session.mount("https://", adapter)
        self._keeps_own_tls = session is not None and config.verify is True
        reset_after_fork(self)

    def _after_fork(self) -> None:
        # The child gives up its copies of the parent's sockets. The adapter stays usable.
        for adapter in self._session.adapters.values():
            if isinstance(adapter, HTTPAdapter):
                HTTPAdapter.close(adapter)

    def send(self, exchange: Exchange) -> Response:
        try:
            # The adapter's sockets are not ours to time, so the deadline is kept from outside.
            return run_within(exchange.deadline - time.monotonic(), lambda: self._send(exchange), _discard)
        except LIBRARY_ERRORS as error:
            raise classify(error, not self._never_left(error, exchange.url)) from error

    def close(self) -> None:
        if self._owns_pool:
            self._session.close()

    def _send(self, exchange: Exchange) -> Response:
        config = self._config
        # None removes a header that the session would add, and the session may hold a key.
        headers: dict[str, Any] = {"authorization": None, **exchange.headers}
        reply = self._session.request(
            exchange.method,
            exchange.url,
            data=exchange.body,
            headers=headers,
            auth=_leave_alone,
            timeout=(exchange.patience(exchange.connect_timeout), exchange.patience(exchange.idle_timeout)),
            allow_redirects=False,
            stream=True,
            verify=None if self._keeps_own_tls else network.trusted_roots(config),
            cert=config.cert,
            proxies=dict.fromkeys(("http", "https"), config.proxy) if config.proxy else None,
        )
        for cookie in reply.cookies:
            with contextlib.suppress(KeyError):
                self._session.cookies.clear(cookie.domain, cookie.path, cookie.name)
        chunks = _chunks(reply, exchange)
        if exchange.stream and 200 <= reply.status_code < 300:
            return Response(reply.status_code, reply.headers, stream=Stream(chunks, lambda: _close(reply)))
        with reply:
            return Response(reply.status_code, reply.headers, join_within(chunks, exchange.max_bytes))

    def _never_left(self, error: BaseException, url: str) -> bool:
        # A refused connection proves nothing about the earlier tries of an adapter that retries.
        retries = getattr(self._session.get_adapter(url), "max_retries", None)
        single_try = getattr(retries, "total", None) == 0
        return single_try and any(isinstance(link, ConnectTimeoutError) for link in causes(error))


def _leave_alone(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Any `auth` stops `requests` from putting `.netrc` credentials in place of the key."""
    return request


def _chunks(reply: requests.Response, exchange: Exchange) -> Iterator[bytes]:
    raw = reply.raw
    try:
        if isinstance(raw, HTTPResponse):
            # Unlike `iter_content`, this returns what has arrived, so the deadline is checked while a body drips.
            while not raw.closed and (chunk := raw.read1(READ_SIZE, decode_content=True)):
                yield chunk
                exchange.patience(0)
        # The rest: what is still buffered, or all of it when an adapter built or already read the response.
        yield from reply.iter_content(READ_SIZE)
    except LIBRARY_ERRORS as error:
        raise classify(error, sent=True) from error


def _close(reply: requests.Response) -> None:
    if isinstance(reply.raw, HTTPResponse):
        interrupt(reply.raw)


def _discard(response: Response) -> None:
    if response.stream:
        response.stream.close()
