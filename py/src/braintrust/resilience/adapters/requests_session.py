"""The adapter for `requests.Session`."""

from typing import Any

import requests
from requests.adapters import HTTPAdapter

from braintrust.resilience import network
from braintrust.resilience.capabilities import Support
from braintrust.resilience.config import DEFAULT_POOL_SIZE
from braintrust.resilience.drivers import run
from braintrust.resilience.engine import Engine
from braintrust.resilience.redirects import private_headers

from . import urllib3_pools as pools
from .base import ErrorTypes, Reply, absolute_url, origin_for, rewinder, unless_set
from .requests_state import never_left
from .urllib3_call import Urllib3Call, own_timeouts

FEATURES: dict[str, Support] = {}
OWNED_ARGUMENTS = {
    **{name: f"ClientConfig.{name}" for name in ("base_url", "max_redirects", "verify", "cert")},
    **dict.fromkeys(("timeout", "max_retries"), "a RetryPolicy or call_options"),
    "proxies": "ClientConfig.proxy",
    "adapters": "ClientConfig.pool_size",
}


def build(_: Any, engine: Engine, arguments: dict[str, Any]) -> requests.Session:
    config, session = engine.config, requests.Session()
    session.headers.update(config.headers)
    for name, value in arguments.items():
        if name not in session.__attrs__:
            raise TypeError(f"A requests.Session has no setting named {name}")
        if name in ("headers", "cookies", "hooks"):
            getattr(session, name).update(value)
        else:
            setattr(session, name, value)
    for scheme in ("http://", "https://"):
        session.mount(scheme, _TimedAdapter(pool_maxsize=config.pool_size or DEFAULT_POOL_SIZE))
    session.verify = network.trusted_roots(config)
    if files := config.cert_files:
        session.cert = (files[0], files[-1])
    if config.proxy:
        session.proxies = dict.fromkeys(("http", "https"), config.proxy)

    def request(method: str, url: Any, *args: Any, **settings: Any) -> Any:
        # Given only on the session, these two would lose to the environment's.
        if config.verify is not True:
            settings.setdefault("verify", session.verify)
        if config.proxy:
            settings.setdefault("proxies", dict(session.proxies))
        return requests.Session.request(session, method, absolute_url(engine, url), *args, **settings)

    def send(request: Any, **settings: Any) -> Any:
        if (origin := origin_for(request.url)) is None:
            return requests.Session.send(session, request, **settings)
        return run(_Call(session, engine, request, origin, settings).run()).response

    vars(session).update(request=request, send=send)
    return session


class _TimedAdapter(HTTPAdapter):
    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, socket_options=network.SOCKET_OPTIONS, **kwargs)
        pools.use_timed_pools(self.poolmanager)

    def proxy_manager_for(self, proxy: str, **kwargs: Any) -> Any:
        manager = super().proxy_manager_for(proxy, **kwargs)
        if not _is_socks(proxy):
            pools.use_timed_pools(manager)
        return manager


def _is_socks(proxy: str | None) -> bool:
    return (proxy or "").lower().startswith("socks")


class _Call(Urllib3Call):
    _errors = ErrorTypes(
        requests.RequestException,
        requests.ConnectionError,
        requests.ConnectTimeout,
        requests.ReadTimeout,
        requests.TooManyRedirects,
    )

    def __init__(self, session: Any, engine: Engine, request: Any, origin: str, settings: dict[str, Any]) -> None:
        self._session, self._original, self._own_settings = session, request, settings
        self._stream = bool(settings.pop("stream", session.stream))
        self._follows = settings.pop("allow_redirects", True)
        timeouts = own_timeouts(settings.pop("timeout", None))
        super().__init__(engine, request.method, request.url, origin, rewinder(request.body), timeouts)

    def _start(self, headers: dict[str, str]) -> None:
        request, self._settings = self._original, self._own_settings
        self._history: list[Any] = []
        if headers:
            request = request.copy()
            request.headers.update(unless_set(headers, request.headers, self._session.headers))
        self._request = request

    def _keeps_time(self) -> bool:
        url, proxies = self._request.url, self._settings.get("proxies", self._session.proxies)
        if proxies and any(map(_is_socks, proxies.values())):
            return False
        return type(self._session.get_adapter(url)) is _TimedAdapter and pools.pools_keep_time()

    def _send_and_read(self) -> Reply:
        error = None
        # Another adapter may understand only a pair of numbers.
        timeout: Any = pools.urllib3_timeout(self._limits, True) if self._is_timed else pools.timeouts(self._limits)
        try:
            response = requests.Session.send(
                self._session,
                self._request,
                stream=True,
                allow_redirects=False,
                timeout=timeout,
                **self._settings,
            )
        except requests.HTTPError as raised:
            if raised.response is None:
                raise
            response, error = raised.response, raised
        if not self._stream:
            self._in_body = True
            _ = response.content
        if self._history:
            response.history = [*self._history, *response.history]
        return Reply(response.status_code, response.headers, response, self._stream, error)

    def _was_sent(self, error: BaseException) -> bool:
        # A hook may fail in a request of its own, after ours was answered.
        if getattr(error, "request", None) not in (None, self._request):
            return True
        return self._limits.sent and not never_left(self._session, self._request.url, error)

    def _redirect(self, reply: Reply) -> bool:
        following = reply.response.next
        if following is None or not self._may_follow(following.url, keeps_body=following.body is not None):
            return False
        proxies = self._session.rebuild_proxies(following, self._settings.get("proxies"))
        self._settings = {**self._settings, "proxies": proxies}
        if self._left_origin:
            for name in private_headers(following.headers):
                del following.headers[name]
            # Digest authentication answers a challenge from a hook, whoever sends it.
            following.hooks = self._session.hooks
        self._request = following
        self._history.append(reply.response)
        return True

    def _watch(self, reply: Reply) -> None:
        self._watch_raw(reply.response.raw)

    def _decorate(self, error: Any) -> None:
        error.request, error.response = self._original, None
