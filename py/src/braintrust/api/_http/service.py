"""The base of resource classes: turns an operation and its arguments into a request."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from braintrust.resilience.headers import checked_headers

from .json_bodies import encode_json
from .messages import Request, Response
from .operation import Operation
from .routing import EndpointRouter

__all__ = ["AsyncService", "BaseService", "Channel", "Operation", "Response", "Service"]

_NEEDS_NO_ESCAPE = re.compile(r"[\w-]+", re.ASCII).fullmatch
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Channel:
    """What the services of one client share."""

    __slots__ = ("api_key", "router", "transport")

    def __init__(self, transport: Any, router: EndpointRouter, api_key: str) -> None:
        #: A `Transport` or an `AsyncTransport`.
        self.transport = transport
        self.router = router
        self.api_key = api_key


class BaseService:
    """A service whose methods are flows, so that the blocking and the async client share them."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def _request(
        self,
        operation: Operation,
        *,
        path: Sequence[object] = (),
        query: Mapping[str, object] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        stream: bool = False,
    ) -> Request:
        filled = _fill(operation.path, path) if path else operation.path
        return build_request(self._channel, operation, filled, query, body, headers, stream)

    def _step(self, operation: Operation, **parts: Any) -> Callable[[], Any]:
        """What a flow yields to send the operation and get its `Response`."""
        return partial(self._channel.transport.send, self._request(operation, **parts))


class Service(BaseService):
    def _call(self, operation: Operation, **parts: Any) -> Any:
        """Send the operation and decode its JSON answer."""
        return self._channel.transport.send(self._request(operation, **parts)).json()

    def _send(self, operation: Operation, **parts: Any) -> Response:
        response: Response = self._step(operation, **parts)()
        return response


class AsyncService(BaseService):
    async def _call(self, operation: Operation, **parts: Any) -> Any:
        return (await self._channel.transport.send(self._request(operation, **parts))).json()


def build_request(
    channel: Channel,
    operation: Operation,
    path: str,
    query: Mapping[str, object] | None,
    body: object,
    headers: Mapping[str, str] | None,
    stream: bool = False,
) -> Request:
    """`body` is a JSON value, or bytes that already hold one."""
    url = channel.router.base_url(operation.target) + path
    if query and (pairs := _query_string(query)):
        url += ("&" if "?" in path else "?") + pairs
    sent_headers = {"accept": "application/json"}
    payload = None
    if body is not None:
        payload = body if isinstance(body, bytes) else encode_json(body)
        sent_headers["content-type"] = "application/json"
    if headers:
        sent_headers.update(checked_headers(headers))
    return Request(operation, url, sent_headers, payload, channel.api_key, stream)


def _fill(template: str, values: Sequence[object]) -> str:
    names, pattern = _parsed(template)
    return pattern.format(*map(_segment, names, values))


@cache
def _parsed(template: str) -> tuple[list[str], str]:
    return _PLACEHOLDER.findall(template), _PLACEHOLDER.sub("{}", template)


def _segment(name: str, value: object) -> str:
    if type(value) is str and _NEEDS_NO_ESCAPE(value):
        return value
    text = "" if value is None or isinstance(value, Mapping | list | bytes) else _scalar(value)
    # Gateways decode an escaped slash and then resolve dots, so escaping alone would not hold the route.
    if not text.strip() or not {"", ".", ".."}.isdisjoint(text.replace("\\", "/").split("/")):
        raise ValueError(f"{name} must identify one object, got {value!r}")
    return quote(text, safe="")


def _query_string(query: Mapping[str, object]) -> str:
    pairs = []
    for name, value in query.items():
        if value is None:
            continue
        if type(value) in (str, int) and _NEEDS_NO_ESCAPE(f"{name}{value}"):
            pairs.append(f"{name}={value}")
            continue
        items = value if not isinstance(value, str) and isinstance(value, Sequence | set | frozenset) else (value,)
        if not items:
            # An empty list would vanish from the URL, and the filter for nothing would match everything.
            raise ValueError(f"{name} is empty. Pass at least one value, or None for no filter.")
        pairs += [f"{quote(name)}={quote(_scalar(item), safe='')}" for item in items]
    return "&".join(pairs)


def _scalar(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return value if isinstance(value, str) else str(value)
