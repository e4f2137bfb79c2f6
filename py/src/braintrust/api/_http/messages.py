"""Requests and responses as the transport sees them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from braintrust.api.errors import KEPT_HEADERS, BraintrustJSONDecodeError

from .json_bodies import decode_json
from .operation import Operation

# Shorter keys exist only in tests, where replacing them would mangle ordinary words.
_SHORTEST_REDACTED = 8


class Request:
    """One logical call. Without `api_key` it goes to a signed URL, and carries only its own headers."""

    __slots__ = ("api_key", "body", "headers", "operation", "stream", "url")

    def __init__(
        self,
        operation: Operation,
        url: str,
        headers: dict[str, str],
        body: bytes | None,
        api_key: str | None,
        stream: bool = False,
    ) -> None:
        self.operation = operation
        self.url = url
        self.headers = headers
        self.body = body
        self.api_key = api_key
        self.stream = stream

    @property
    def shown_url(self) -> str:
        """The URL for errors. The query of a signed URL is a credential."""
        return self.url if self.api_key else self.url.partition("?")[0]

    def redact(self, text: str) -> str:
        """Servers and proxies sometimes echo the key back."""
        key = self.api_key or ""
        return text.replace(key, "[API key]") if len(key) >= _SHORTEST_REDACTED else text


class Stream(NamedTuple):
    """A body that is still arriving. `close` may be called from any thread, and more than once."""

    #: An iterator of bytes, which is async in an async client.
    chunks: Any
    close: Callable[[], None]


class Response:
    """A status, headers, and either the whole `body` or, for a streamed success, `stream`."""

    __slots__ = ("attempts", "body", "headers", "request", "status", "stream")
    request: Request

    def __init__(self, status: int, headers: Mapping[str, str], body: bytes = b"", stream: Stream | None = None):
        self.status = status
        self.headers = headers
        self.body = body
        self.stream = stream
        self.attempts = 1

    def json(self) -> Any:
        try:
            return decode_json(self.body)
        except ValueError as error:
            # The parser's frames hold the body before redaction.
            raise self.unexpected("JSON") from error.with_traceback(None)

    def unexpected(self, expected: str) -> BraintrustJSONDecodeError:
        """The error for a success whose body is not `expected`."""
        return BraintrustJSONDecodeError(**self.error_fields(), expected=expected)

    def error_fields(self) -> dict[str, Any]:
        request = self.request
        kept = {name: value for name in KEPT_HEADERS if (value := self.headers.get(name)) is not None}
        return {
            "method": request.operation.method,
            "url": request.shown_url,
            "status_code": self.status,
            "response_body": request.redact(self.body.decode(errors="replace")),
            "response_headers": {name: request.redact(value) for name, value in kept.items()},
            "attempts": self.attempts,
        }
