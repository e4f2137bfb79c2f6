"""Requests, responses and refusals, as the server and the routes exchange them."""

import difflib
import json
import math
import uuid
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from email.message import Message
from http.client import responses
from typing import Any

Json = dict[str, Any]

encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode

END_OF_STREAM = b"event: done\ndata: \n\n"


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"the number {text[:40]} is out of range")
    return number


decode = json.JSONDecoder(parse_constant=_finite, parse_float=_finite).decode


@dataclass(eq=False)
class Request:
    """One request that the backend received."""

    method: str
    path: str
    """As sent, without the query."""
    query: dict[str, list[str]]
    headers: Message = field(repr=False)
    """Looked up without regard to case."""
    body: bytes = field(repr=False)
    time: float
    """`time.monotonic()` on arrival."""
    connection: int
    """The client's port, which tells connections apart."""
    operation: str = "unknown"
    status: int | None = None
    """None until there is an answer, and after a `Reset`."""

    def json(self) -> Any:
        return decode(self.body.decode())


@dataclass
class Response:
    body: bytes | Generator[bytes, None, None] = b""
    content_type: str = "application/json"
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, value: Any, headers: dict[str, str] | None = None) -> "Response":
        return cls(encode(value).encode(), headers=headers or {})

    @classmethod
    def text(cls, text: str, content_type: str = "text/plain") -> "Response":
        return cls(text.encode(errors="backslashreplace"), f"{content_type}; charset=utf-8")


class Refusal(Exception):
    """An error answer. The service's API host words them as JSON, and its web app as plain text."""

    def __init__(self, status: int, message: str, *, text: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.text = text

    def response(self, path: str) -> Response:
        if self.text:
            response = Response.text(str(self))
        else:
            code = responses.get(self.status, "Unknown").removesuffix(" Error").replace(" ", "") + "Error"
            trace = uuid.uuid4().hex
            error = {"Code": code, "Message": str(self), "InternalTraceId": trace, "Path": path, "Service": "api"}
            response = Response.json(error, {"x-bt-internal-trace-id": trace})
        response.status = self.status
        return response


def unknown_name(what: str, name: str, known: Iterable[str]) -> Refusal:
    """A name that is nearly a known one is a typo. Any other may be one that the real service has."""
    for near in difflib.get_close_matches(name, known, n=1, cutoff=0.8):
        return Refusal(400, f"Syntax error: there is no {what} {name}. Did you mean {near}?")
    return unsupported(f"the {what} {name}")


def unsupported(what: str) -> Refusal:
    return Refusal(501, f"The local backend does not implement {what}")
