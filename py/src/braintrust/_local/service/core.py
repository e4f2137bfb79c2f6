"""The route table, the state that routes share, and what a route is given: one authenticated call."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import unquote

from braintrust._local.messages import Json, Refusal, Request, Response, decode, encode, unsupported

from .store import XACT_PREFIX, Store

Handler = TypeVar("Handler", bound=Callable[..., Any])

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_TYPE_NAMES = {str: "a string", int: "an integer", bool: "true or false", list: "an array", dict: "an object"}


@dataclass(frozen=True)
class Caller:
    org_id: str
    user_id: str
    key_id: str
    key_kind: str = "api_key"


@dataclass
class Service:
    """Everything here but the store lasts only as long as the process."""

    store: Store
    url: str = ""
    store_url: str = ""
    logs3_payload_max_bytes: int | None = None
    overflow_method: str = "PUT"
    git_metadata: Json | None = None
    keys: dict[str, Caller] = field(default_factory=dict, repr=False)
    forbidden: set[str] = field(default_factory=set)
    handlers: dict[str, Callable[..., Any]] = field(default_factory=dict)
    sandboxes: dict[str, Json] = field(default_factory=dict)
    signing_key: bytes = field(default_factory=secrets.token_bytes, repr=False)


def optional(source: Json, name: str, kind: type = str) -> Any:
    value = source.get(name)
    if value is not None and type(value) is not kind:
        raise Refusal(400, f"{name} must be {_TYPE_NAMES[kind]}, not {encode(value)[:80]}")
    return value


def required(source: Json, name: str, kind: type = str) -> Any:
    value = optional(source, name, kind)
    if value is None or value == "":
        raise Refusal(400, f"{name} is required")
    return value


def items(source: Json, name: str, kind: type = dict) -> list[Any]:
    """An optional array whose items all have one type."""
    values: list[Any] = optional(source, name, list) or []
    if any(type(value) is not kind for value in values):
        raise Refusal(400, f"Each item of {name} must be {_TYPE_NAMES[kind]}")
    return values


def parse_object(data: bytes) -> Json:
    try:
        body = decode(data.decode() or "{}")
    except ValueError as error:
        raise Refusal(400, f"The body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise Refusal(400, "The body must be a JSON object")
    return body


def parse_count(value: Any, name: str, default: int | None) -> int | None:
    if value is None:
        return default
    if not re.fullmatch("[0-9]{1,18}", str(value)):
        raise Refusal(400, f"{name} must be a whole number, 0 or more, not {value!r}")
    return int(value)


def parse_version(version: Any) -> int:
    """A transaction id, from its decimal or its 16-digit hexadecimal form."""
    text = str(version)
    if re.fullmatch("[0-9a-fA-F]{16}", text):
        return min(int(text, 16) * 1522336535492693385 % 2**64 | XACT_PREFIX, 2**63 - 1)
    if not re.fullmatch("[0-9]{1,20}", text):
        raise Refusal(400, f"Invalid version {text!r}: expected a transaction id")
    return min(int(text), 2**63 - 1)


def missing(kind: str, id: str, status: int = 400, *, text: bool = True) -> Refusal:
    """The service never says 404, and does not tell absence from lack of permission."""
    return Refusal(status, f"Missing read access to {kind} id {id}, or the {kind} does not exist", text=text)


class Call:
    """A request, or a method of `LocalBraintrust`, acting for one API key."""

    def __init__(self, service: Service, caller: Caller, request: Request | None = None) -> None:
        if request:
            self.request = request
        self.service = service
        self.store = service.store
        self.caller = caller
        self.org_id = caller.org_id

    @cached_property
    def body(self) -> Json:
        return parse_object(self.request.body)

    @cached_property
    def query(self) -> Json:
        """The last value of each query parameter."""
        return {name: values[-1] for name, values in self.request.query.items()}

    @cached_property
    def org(self) -> Json:
        return self.find("organization", self.org_id)

    def check_org(self, source: Json) -> None:
        for name, own in (("org_name", "name"), ("org_id", "id")):
            if source.get(name) and source[name] != self.org[own]:
                raise Refusal(400, f"This API key has no access to the organization {source[name]}", text=True)

    def find(self, kind: str, id: str, status: int = 400, *, text: bool = True) -> Json:
        if not _UUID.fullmatch(id):
            raise Refusal(400, f"Invalid uuid for {kind} id: {id!r}", text=True)
        found = self.store.get(kind, id, self.org_id)
        if found is None:
            raise missing(kind, id, status, text=text)
        return found


@dataclass(frozen=True)
class Route:
    operation: str
    segments: tuple[str, ...]
    handler: Callable[..., Any]
    keyless: bool


_ROUTES: dict[tuple[str, str, int], list[Route]] = {}
OPERATIONS = {"unknown"}


def spelt_in_operation(name: str) -> str:
    """`project_logs` is `ProjectLogs` in an operation id."""
    return name.title().replace("_", "")


def route(operation: str, line: str, *, origin: str = "api", keyless: bool = False) -> Callable[[Handler], Handler]:
    """Add a route such as "GET /v1/project/{}" to the table.

    The handler is given a `Call` (if keyless, the service and the request) and the path's values, and runs in a
    transaction. It returns a JSON object or array, a `Response`, or a function to run after the transaction.
    """

    def add(handler: Handler) -> Handler:
        methods, path = line.split()
        segments = tuple(path.split("/"))
        for method in methods.split(","):
            routes = _ROUTES.setdefault((origin, method, len(segments)), [])
            routes.append(Route(operation, segments, handler, keyless))
            routes.sort(key=lambda each: each.segments.count("{}"))
        OPERATIONS.add(operation)
        return handler

    return add


def resolve(origin: str, request: Request) -> tuple[Route, list[str]]:
    given = request.path.split("/")
    for candidate in _ROUTES.get((origin, request.method, len(given)), ()):
        if all(wanted in (part, "{}") for wanted, part in zip(candidate.segments, given, strict=True)):
            pairs = zip(candidate.segments, given, strict=True)
            return candidate, [unquote(part) for wanted, part in pairs if wanted == "{}"]
    return Route("unknown", (), _unknown, keyless=True), []


def _unknown(service: Service, request: Request) -> None:
    raise unsupported(f"{request.method} {request.path}")


def _authenticate(service: Service, request: Request) -> Call:
    scheme, _, key = request.headers.get("Authorization", "").partition(" ")
    caller = service.keys.get(key) if scheme.lower() == "bearer" else None
    if caller is None or service.store.get(caller.key_kind, caller.key_id) is None:
        raise Refusal(401, "Invalid API key", text=True)
    return Call(service, caller, request)


def serve(service: Service, found: Route, request: Request, values: list[str]) -> Response:
    try:
        with service.store.transaction():
            if found.keyless:
                result = found.handler(service, request, *values)
            else:
                result = found.handler(_authenticate(service, request), *values)
    except RecursionError:
        raise Refusal(400, "The request is nested too deeply") from None
    except UnicodeEncodeError as error:
        raise Refusal(400, f"An id is not valid Unicode: {error}") from None
    if callable(result):
        result = result()
    return result if isinstance(result, Response) else Response.json(result)
