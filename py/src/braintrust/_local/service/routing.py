"""The route table, and how a request reaches its handler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

from braintrust._local.http_types import Refusal, Request, Response, unsupported

from .call import Call, Service

Handler = TypeVar("Handler", bound=Callable[..., Any])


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
    def handle() -> Any:
        caller = (service, request) if found.keyless else (_authenticate(service, request),)
        return found.handler(*caller, *values)

    try:
        result = service.store.in_turns(handle)
    except RecursionError:
        raise Refusal(400, "The request is nested too deeply") from None
    except UnicodeEncodeError as error:
        raise Refusal(400, f"An id is not valid Unicode: {error}") from None
    if callable(result):
        result = result()
    return result if isinstance(result, Response) else Response.json(result)
