"""The wire for a caller's `requests` session or adapter."""

import contextlib
from collections.abc import Iterator

import requests
from requests.adapters import BaseAdapter
from urllib3 import HTTPResponse

from braintrust._runtime.process import reset_after_fork
from braintrust.api._http.messages import Response
from braintrust.resilience import network
from braintrust.resilience.adapters import urllib3_pools as pools
from braintrust.resilience.adapters.requests_state import forget_connections, never_left
from braintrust.resilience.adapters.urllib3_failures import LIBRARY_ERRORS, classify
from braintrust.resilience.config import ClientConfig

from . import bodies
from .exchange import Exchange, Wire


class RequestsWire(Wire):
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
        reset_after_fork(self)

    def _after_fork(self) -> None:
        forget_connections(self._session)

    def send(self, exchange: Exchange, body: bytes | None) -> Response:
        try:
            return pools.send_within(exchange, False, lambda: self._send(exchange, body), bodies.discard)
        except LIBRARY_ERRORS as error:
            raise classify(error, sent=not never_left(self._session, exchange.url, error)) from error

    def close(self) -> None:
        if self._owns_pool:
            self._session.close()

    def _send(self, exchange: Exchange, body: bytes | None) -> Response:
        config, session = self._config, self._session
        # None removes a header of the session's, which may be a credential meant for Braintrust or its gateway.
        withheld = () if exchange.has_key else {name.lower() for name in session.headers} - {"proxy-authorization"}
        reply = session.request(
            exchange.method,
            exchange.url,
            data=body,
            headers={**dict.fromkeys(withheld), **exchange.headers},
            auth=_leave_alone,
            timeout=pools.timeouts(exchange),
            allow_redirects=False,
            stream=True,
            verify=self._verify() if exchange.origin.startswith("https:") else None,
            cert=(cert[0], cert[-1]) if (cert := config.cert_files) else None,
            proxies=dict.fromkeys(("http", "https"), config.proxy) if config.proxy else None,
        )
        for cookie in reply.cookies:
            with contextlib.suppress(KeyError):
                session.cookies.clear(cookie.domain, cookie.path, cookie.name)
        raw = reply.raw
        # An adapter may have built the response itself, or read it already.
        is_unread = isinstance(raw, HTTPResponse) and not raw.closed
        chunks = bodies.decoded_chunks(raw, exchange) if is_unread else _content(reply)
        return bodies.finish(reply.status_code, reply.headers, chunks, raw, exchange)

    def _verify(self) -> bool | str | None:
        session = self._session
        # Left to `requests`, the environment's bundle would replace the one that the session names.
        if self._config.verify is True and (session.verify is not True or not session.trust_env):
            return session.verify
        return network.trusted_roots(self._config)


def _leave_alone(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Any `auth` stops `requests` from putting `.netrc` credentials in place of the key."""
    return request


def _content(reply: requests.Response) -> Iterator[bytes]:
    if reply.raw is None:
        yield reply.content or b""
    else:
        yield from filter(None, reply.iter_content(bodies.READ_SIZE))
