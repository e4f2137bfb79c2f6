"""Reads a web request as its method and path. Its headers, query and body are where credentials travel."""

import sys
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlsplit

from .base import Reader, exact_text, unread, without_json_form


def _request(parts: Callable[[Any], tuple[Any, Any]]) -> Reader:
    def read(request: Any, hide: bool) -> Any:
        method, path = parts(request)
        return without_json_form(request, {"method": method, "path": path})

    return read


_with_path = _request(lambda request: (request.method, request.path))
_with_url = _request(lambda request: (request.method, urlsplit(str(request.url)).path))
# The handshake of a WebSocket is a GET, which its scope does not say.
_with_scope = _request(lambda request: (request.scope.get("method", "GET"), request.scope.get("path")))


def _proxy(proxy: Any, hide: bool) -> Any:
    """Other proxies than the request, such as `current_user`, load what they stand for."""
    is_request = any(proxy is getattr(sys.modules.get(name), "request", None) for name in ("flask", "quart"))
    return _with_path(proxy, hide) if is_request else unread(proxy, hide)


def _headers(headers: Any, hide: bool) -> dict[str, str]:
    """A repeated header is one list of values, as HTTP defines it."""
    found: dict[str, list[str]] = {}
    for name, value in headers.items():
        found.setdefault(name, []).append(str(value))
    return {name: ", ".join(values) for name, values in found.items()}


def _by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A query or a form, in which a name that is repeated has a list of values."""
    found: dict[str, list[Any]] = {}
    for name, value in pairs:
        found.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}


_WITH_PATH = """werkzeug.Request django.HttpRequest rest_framework.Request aiohttp.BaseRequest tornado.HTTPServerRequest
    sanic.Request falcon.Request webob.BaseRequest bottle.BaseRequest"""
_WITH_URL = "requests.Request requests.PreparedRequest httpx.Request httpx2.Request aiohttp.ClientRequest"

READERS: dict[str, Reader] = {
    **dict.fromkeys(_WITH_PATH.split(), _with_path),
    **dict.fromkeys(_WITH_URL.split(), _with_url),
    **dict.fromkeys(("starlette.HTTPConnection", "litestar.ASGIConnection"), _with_scope),
    "urllib.Request": _request(lambda request: (request.get_method(), urlsplit(request.full_url).path)),
    **dict.fromkeys(
        ("starlette.ImmutableMultiDict", "httpx.QueryParams", "httpx2.QueryParams"),
        lambda query, hide: _by_name(query.multi_items()),
    ),
    **dict.fromkeys(
        ("multidict.MultiDict", "multidict.MultiDictProxy", "webob.MultiDict"),
        lambda query, hide: _by_name(query.items()),
    ),
    "bottle.MultiDict": lambda query, hide: _by_name(query.allitems()),
    "werkzeug.MultiDict": lambda query, hide: _by_name(query.items(multi=True)),
    "werkzeug.LocalProxy": _proxy,
    **dict.fromkeys(("werkzeug.Headers", "http.HTTPMessage", "wsgiref.Headers"), _headers),
    **dict.fromkeys(("httpx.URL", "httpx2.URL", "starlette.URL", "urllib3.Url", "yarl.URL"), exact_text),
}
