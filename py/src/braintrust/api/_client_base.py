"""What the blocking and the async clients share."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from braintrust.api._http.routing import EndpointRouter, RequestTarget
from braintrust.api._http.service import Channel, Operation, build_request
from braintrust.resilience.drivers import Flow
from braintrust.resilience.options import current_options
from braintrust.resilience.policies import RetryMode

_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
_PATH = re.compile(r"/(?!/)[!-\"$-\[\]-~]*")


class ClientBase:
    _channel: Channel
    #: Finds the API URL, in a client that can.
    _log_in: Callable[[], Any] | None = None

    @property
    def api_key(self) -> str:
        return self._channel.api_key

    @property
    def router(self) -> EndpointRouter:
        return self._channel.router

    def _request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        retry_mode: RetryMode = RetryMode.NONE,
        target: RequestTarget = RequestTarget.API,
    ) -> Flow[Any]:
        """Call any endpoint with the client's key, and return its decoded JSON, or None if it sends no body.

        The request reaches the server at most once, unless `retry_mode` says that it is safe to repeat.
        """
        if not isinstance(method, str) or method.upper() not in _METHODS:
            raise ValueError(f"method must be one of {', '.join(_METHODS)}, got {method!r}")
        if not isinstance(path, str) or not _PATH.fullmatch(path):
            raise ValueError(f"path must be a percent-encoded path that starts with one slash, got {path!r}")
        method, route, target = method.upper(), current_options.get().route, RequestTarget(target)
        # The path may hold ids, so only the caller's route names the call in telemetry.
        operation = Operation(route or f"request {method}", method, route or "", RetryMode(retry_mode), target=target)
        if self._channel.router.api_url is None and target is not RequestTarget.APP and self._log_in is not None:
            yield self._log_in
        request = build_request(self._channel, operation, path, query, body, headers)
        response = yield partial(self._channel.transport.send, request)
        return response.json() if response.body else None
