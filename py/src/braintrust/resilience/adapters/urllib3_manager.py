"""The adapter for `urllib3.PoolManager`."""

from typing import Any

import urllib3
from urllib3 import exceptions

from braintrust.resilience import network
from braintrust.resilience.capabilities import Support
from braintrust.resilience.config import DEFAULT_POOL_SIZE
from braintrust.resilience.drivers import run
from braintrust.resilience.engine import Engine
from braintrust.resilience.redirects import private_headers, redirect_target

from . import urllib3_pools as pools
from .base import ErrorTypes, Reply, absolute_url, origin_for, rewinder, unless_set
from .urllib3_call import Urllib3Call, own_timeouts
from .urllib3_failures import came_before_sending

FEATURES: dict[str, Support] = {}
OWNED_ARGUMENTS = {
    **dict.fromkeys(("retries", "timeout"), "a RetryPolicy or call_options"),
    **dict.fromkeys(("maxsize", "block"), "ClientConfig.pool_size and max_concurrency"),
    **dict.fromkeys(("ssl_context", "cert_reqs", "ca_certs", "ca_cert_dir"), "ClientConfig.verify"),
    **dict.fromkeys(("cert_file", "key_file"), "ClientConfig.cert"),
}


def build(_: Any, engine: Engine, arguments: dict[str, Any]) -> urllib3.PoolManager:
    config = engine.config
    tls = network.tls_context(config)
    manager = pools.pool_manager(
        config.proxy,
        **{"socket_options": network.SOCKET_OPTIONS, **arguments},
        maxsize=config.pool_size or DEFAULT_POOL_SIZE,
        ssl_context=tls,
        cert_reqs=tls.verify_mode,
    )

    def urlopen(method: str, url: str, redirect: bool = True, **settings: Any) -> Any:
        url = absolute_url(engine, url)
        if (origin := origin_for(url)) is None:
            raise exceptions.LocationValueError("The URL must start with http:// or https:// and name a host")
        return run(_Call(manager, engine, method.upper(), url, origin, redirect, settings).run()).response

    vars(manager)["urlopen"] = urlopen
    return manager


class _Call(Urllib3Call):
    _errors = ErrorTypes(
        exceptions.HTTPError,
        exceptions.ProtocolError,
        exceptions.ConnectTimeoutError,
        exceptions.ReadTimeoutError,
        exceptions.MaxRetryError,
        wrappers=(exceptions.MaxRetryError,),
    )

    def __init__(
        self, manager: Any, engine: Engine, method: str, url: str, origin: str, redirect: bool, settings: dict[str, Any]
    ) -> None:
        retries = settings.pop("retries", None)
        if getattr(retries, "total", retries):
            raise ValueError(
                "The engine owns the retries of this client. Use a RetryPolicy, or retries=False for none."
            )
        self._may_retry = retries is None
        # To urllib3, a redirect is one of the retries.
        self._follows = redirect and (retries is None or bool(getattr(retries, "redirect", None)))
        self._manager, self._settings = manager, settings
        self._stream = not settings.pop("preload_content", True)
        headers = settings.pop("headers", None)
        self._own_headers = manager.headers if headers is None else headers
        self._own_body = body = settings.pop("body", None)
        super().__init__(engine, method, url, origin, rewinder(body), own_timeouts(settings.pop("timeout", None)))

    def _start(self, headers: dict[str, str]) -> None:
        self._next_method, self._next_url, self._body = self._method, self._url, self._own_body
        self._headers = self._own_headers
        static = self._engine.config.headers
        if headers or static:
            merged = self._headers = urllib3.HTTPHeaderDict(self._own_headers)
            merged.update(unless_set(headers, merged, urllib3.HTTPHeaderDict(self._manager.headers)))
            for name, value in static.items():
                merged.setdefault(name, value)

    def _send_and_read(self) -> Reply:
        response = type(self._manager).urlopen(
            self._manager,
            self._next_method,
            self._next_url,
            redirect=False,
            body=self._body,
            headers=self._headers,
            retries=pools.NO_RETRIES,
            timeout=pools.urllib3_timeout(self._limits, self._is_timed),
            preload_content=False,
            **self._settings,
        )
        if not self._stream:
            self._in_body = True
            _ = response.data
        return Reply(response.status, response.headers, response, self._stream)

    def _was_sent(self, error: BaseException) -> bool:
        return self._limits.sent and not came_before_sending(error)

    def _redirect(self, reply: Reply) -> bool:
        target = redirect_target(self._next_url, reply.headers.get("location"))
        # Like browsers and the other libraries. urllib3 would send a POST again after a 301 or 302.
        becomes_get = (
            self._next_method != "HEAD" if reply.status == 303 else reply.status < 303 and self._next_method == "POST"
        )
        if target is None or not self._may_follow(target[0], keeps_body=not becomes_get and self._body is not None):
            return False
        self._next_url = target[0]
        headers = self._headers = urllib3.HTTPHeaderDict(self._headers)
        dropped = private_headers(headers) | {"host"} if self._left_origin else set()
        if becomes_get:
            self._next_method, self._body = "GET", None
            self._settings = {**self._settings, "chunked": False}
            dropped |= {"content-type", "content-length", "content-encoding", "transfer-encoding"}
        elif self._rewind:
            self._rewind()
        for name in dropped:
            headers.discard(name)
        return True

    def _close(self, reply: Reply) -> None:
        reply.response.close()
        reply.response.release_conn()

    def _watch(self, reply: Reply) -> None:
        self._watch_raw(reply.response)

    def _decorate(self, error: Any) -> None:
        vars(error).setdefault("pool", None)
        vars(error)["reason"] = error.__cause__
