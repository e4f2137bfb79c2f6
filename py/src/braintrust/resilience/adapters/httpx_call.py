"""What the sync and async adapters of httpx and httpx2 share. The two libraries have one interface."""

from functools import cache
from typing import Any

from braintrust.resilience import network
from braintrust.resilience.capabilities import Support
from braintrust.resilience.classify import classify, undecodable
from braintrust.resilience.config import DEFAULT_POOL_SIZE
from braintrust.resilience.engine import Engine
from braintrust.resilience.failures import AttemptError, FailureKind
from braintrust.resilience.limits import LONGEST_WAIT
from braintrust.resilience.redirects import private_headers

from .base import ErrorTypes, NativeCall, Reply, nothing_to_rewind, unless_set

FEATURES: dict[str, Support] = {"base_url": "native", "write_timeout": "native", "file_replay": "absent"}
OWNED_ARGUMENTS = {
    **{name: f"ClientConfig.{name}" for name in ("base_url", "max_redirects", "verify", "cert", "proxy")},
    **dict.fromkeys(("transport", "mounts"), "ClientConfig.proxy, verify and pool_size"),
    "limits": "ClientConfig.pool_size and max_concurrency",
    "timeout": "a RetryPolicy, call_options, or the timeout of a single request",
}
# httpx's default timeout, told by identity from a caller's own five seconds. The OpenAI and Anthropic clients
# use their longer timeouts only if the client that they are given has the default.
_UNSET = float("5")


def new_client(httpx: Any, client_type: Any, engine: Engine, arguments: dict[str, Any]) -> Any:
    config = engine.config
    headers = httpx.Headers({name: value.encode("latin-1") for name, value in config.headers.items()})
    headers.update(arguments.get("headers"))
    return client_type(
        **{"follow_redirects": True, **arguments, "headers": headers},
        base_url=config.base_url or "",
        verify=network.tls_context(config),
        proxy=config.proxy,
        timeout=httpx.Timeout(_UNSET),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=config.pool_size or DEFAULT_POOL_SIZE),
    )


@cache
def _error_types(httpx: Any) -> ErrorTypes:
    return ErrorTypes(
        httpx.RequestError, httpx.ConnectError, httpx.ConnectTimeout, httpx.ReadTimeout, httpx.TooManyRedirects
    )


class HttpxCall(NativeCall):
    def __init__(
        self, httpx: Any, client: Any, engine: Engine, request: Any, url: str, origin: str, settings: dict[str, Any]
    ) -> None:
        self._httpx, self._client, self._original, self._errors = httpx, client, request, _error_types(httpx)
        self._stream = settings.pop("stream", False)
        follows = settings.pop("follow_redirects", None)
        self._follows = follows if isinstance(follows, bool) else client.follow_redirects
        self._settings = settings
        given = request.extensions.get("timeout") or client.timeout.as_dict()
        connect, read, write = given.get("connect"), given.get("read", _UNSET), given.get("write")
        if read is None:  # How httpx says "however long it takes".
            read = LONGEST_WAIT
        self._write_timeout = None if write is _UNSET else write
        own = None if connect is _UNSET else connect, None if read is _UNSET else read
        rewind = nothing_to_rewind if isinstance(request.stream, httpx.ByteStream) else None
        super().__init__(engine, request.method, url, origin, rewind, own)

    def _start(self, headers: dict[str, str]) -> None:
        # A shallow copy, so that the caller's request can be sent again. `copy.copy` would leave its body out.
        request = object.__new__(type(self._original))
        vars(request).update(vars(self._original))
        if self._attempts > 1 and self._rewind is None:
            # A hook or an auth flow may have read the body, and then only the last attempt's copy has it.
            vars(request).update(vars(self._request), headers=request.headers)
        self._request: Any = request
        self._history: list[Any] = []
        if headers:
            added = unless_set(headers, request.headers, self._client.headers)
            request.headers = request.headers.copy()
            request.headers.update({name: value.encode("latin-1") for name, value in added.items()})

    def _begin_send(self, **extensions: Any) -> Any:
        """Call the library's own `send`, for one request and without reading the body."""
        limits, request = self._limits, self._request
        idle = limits.idle_timeout
        connect = limits.patience(limits.connect_timeout)
        timeout = {"connect": connect, "pool": connect, "read": idle, "write": self._write_timeout or idle}
        request.extensions = {**self._original.extensions, "timeout": timeout, **extensions}
        settings = {**self._settings, "auth": None} if self._left_origin else self._settings
        return type(self._client).send(self._client, request, stream=True, follow_redirects=False, **settings)

    def _reply(self, response: Any, error: BaseException | None = None) -> Reply:
        for request in (response.request, response.next_request):
            if request is not None:
                request.extensions = self._original.extensions
        if self._history:
            response.history = [*self._history, *response.history]
        return Reply(response.status_code, response.headers, response, not response.is_closed, error)

    def _redirect(self, reply: Reply) -> bool:
        following = reply.response.next_request
        if following is None or not self._may_follow(str(following.url), following.stream is self._original.stream):
            return False
        if self._left_origin:
            following.headers = _harmless_headers(self._httpx.Headers)(following.headers)
        self._request = following
        self._history.append(reply.response)
        return True

    def classify(self, error: BaseException, in_body: bool) -> AttemptError:
        httpx, hint = self._httpx, None
        if isinstance(error, httpx.DecodingError):
            return undecodable(error)
        if isinstance(error, httpx.WriteTimeout):
            hint = FailureKind.WRITE_TIMEOUT
        elif isinstance(error, httpx.TimeoutException):
            hint = FailureKind.READ_TIMEOUT
        elif isinstance(error, httpx.LocalProtocolError | httpx.UnsupportedProtocol):
            hint = FailureKind.INVALID_REQUEST
        elif isinstance(error, httpx.RemoteProtocolError) and "disconnected" not in str(error):
            hint = FailureKind.PROTOCOL
        never_left = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout | httpx.ProxyError)
        # A hook or an auth flow may fail in a request of its own, after ours was answered.
        is_foreign = isinstance(error, httpx.RequestError) and _request_of(error) is not self._request
        return classify(error, hint, sent=is_foreign or (self._limits.sent and not never_left), in_body=in_body)

    def _decorate(self, error: Any) -> None:
        error.request = self._original


@cache
def _harmless_headers(library_type: Any) -> Any:
    class HarmlessHeaders(library_type):  # type: ignore[misc]
        """The library's headers, read without the private ones, which a request hook may add again."""

        def __init__(self, headers: Any) -> None:
            super().__init__(headers)
            for name in private_headers(self):
                del self[name]

        @property
        def raw(self) -> Any:
            return [pair for pair in super().raw if not private_headers([pair[0].decode("latin-1")])]

    return HarmlessHeaders


def _request_of(error: Any) -> Any:
    try:
        return error.request
    except RuntimeError:  # How httpx says that there is none.
        return None


class WatchedBody:
    """Stands in for a response's byte stream, and ends the call when the stream is closed."""

    def __init__(self, call: Any, source: Any) -> None:
        self._call, self._source = call, source

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def __del__(self) -> None:
        self._call.end_stream()


@cache
def as_byte_stream(body_type: type, library_base: type) -> Any:
    """httpx checks a stream's class, and each library has its own."""
    return type(body_type.__name__, (body_type, library_base), {})
