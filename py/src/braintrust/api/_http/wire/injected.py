"""The wire for a caller's `requests` session or adapter."""

import contextlib
import math
import ssl
from collections.abc import Iterator

import requests
from requests.adapters import BaseAdapter, HTTPAdapter
from urllib3 import HTTPResponse
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError

from braintrust._runtime.process import reset_after_fork
from braintrust.api._http.messages import Response
from braintrust.api.config import ClientConfig

from . import bodies, network
from .classify import LIBRARY_ERRORS, causes, classify
from .exchange import Exchange, run_within
from .pooled import inherited_pools

_BEFORE_SENDING = (ConnectTimeoutError, NewConnectionError, ssl.SSLCertVerificationError, network.TLSSetupError)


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
        reset_after_fork(self)

    def _after_fork(self) -> None:
        # The adapters keep their settings and start with no connections. `close` would take the parent's locks.
        for adapter in self._session.adapters.values():
            if isinstance(adapter, HTTPAdapter):
                for manager in (adapter.poolmanager, *adapter.proxy_manager.values()):
                    inherited_pools.append(manager.pools)
                    manager.pools = type(manager.pools)()

    def send(self, exchange: Exchange, body: bytes | None) -> Response:
        try:
            if exchange.deadline == math.inf:
                return self._send(exchange, body)
            # The adapter's sockets are not ours to time, so the deadline is kept from outside.
            return run_within(exchange.patience(), lambda: self._send(exchange, body), _discard)
        except LIBRARY_ERRORS as error:
            raise classify(error, not self._never_left(error, exchange.url)) from error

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
            timeout=(exchange.patience(exchange.connect_timeout), exchange.patience(exchange.idle_timeout)),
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

    def _never_left(self, error: BaseException, url: str) -> bool:
        # A refused connection proves nothing about the earlier tries of an adapter that retries.
        retries = getattr(self._session.get_adapter(url), "max_retries", None)
        single_try = getattr(retries, "total", None) == 0
        return single_try and any(map(_came_before_sending, causes(error)))


def _came_before_sending(error: BaseException) -> bool:
    # urllib3's ProxyError is no proof: it also wraps a connection that was reset after the request.
    is_refused_tunnel = type(error) is OSError and str(error).startswith("Tunnel connection failed")
    return is_refused_tunnel or isinstance(error, _BEFORE_SENDING)


def _leave_alone(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Any `auth` stops `requests` from putting `.netrc` credentials in place of the key."""
    return request


def _content(reply: requests.Response) -> Iterator[bytes]:
    if reply.raw is None:
        yield reply.content or b""
    else:
        yield from filter(None, reply.iter_content(bodies.READ_SIZE))


def _discard(response: Response) -> None:
    if response.stream:
        response.stream.close()
