"""Running the Python callables that a test registered as functions."""

import inspect
import json
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any

from braintrust._local.http_types import END_OF_STREAM, Json, Refusal, Response, unsupported

from . import functions, resources
from .call import Call
from .resource_kinds import KINDS
from .routing import route
from .validation import optional, required

_dumps = partial(json.dumps, ensure_ascii=False, allow_nan=False)


def register(call: Call, project: str, slug: str, handler: Callable[..., Any]) -> Json:
    """Attach a callable to the function with this slug, creating the function if there is none."""
    project_id = (call.store.get("project", project, call.org_id) or resources.project_named(call, project))["id"]
    code = {"type": "inline", "runtime_context": {"runtime": "python", "version": "3"}, "code": ""}
    fields = {"project_id": project_id, "slug": slug, "name": slug, "function_data": {"type": "code", "data": code}}
    function = resources.lookup(call, functions.FUNCTION, fields) or functions.put(functions.FUNCTION, call, fields)
    call.service.handlers[function["id"]] = handler
    return function


def _stored_function(call: Call, selector: Json) -> Json:
    if id := optional(selector, "function_id"):
        return call.find("function", id, text=False)
    if not selector.get("slug"):
        raise unsupported("functions that are named other than by id, by project and slug, or as a global function")
    project_id = call.request.headers.get("x-bt-project-id")
    if name := optional(selector, "project_name"):
        project_id = (resources.lookup(call, KINDS["project"], {"name": name}) or {}).get("id")
    function = resources.lookup(call, functions.FUNCTION, {"project_id": project_id, "slug": selector["slug"]})
    if function is None:
        raise Refusal(400, f"The project {name or project_id} has no function with the slug {selector['slug']}")
    return function


def find_handler(call: Call, selector: Json) -> tuple[str, Callable[..., Any]]:
    """The name and the callable of the function that a request selects."""
    key = name = optional(selector, "global_function")
    if not name:
        function = _stored_function(call, selector)
        key, name = function["id"], function["slug"]
        if functions.select_version(call, function, selector) is None:
            raise Refusal(400, f"The function {name} has no such version")
    if key not in call.service.handlers:
        raise unsupported(f"models or uploaded code: give {name} a Python callable with register_function()")
    return name, call.service.handlers[key]


def _start(handler: Callable[..., Any], request: Json) -> Any:
    """Call the handler with the input, and with each other field of the request that it has a parameter for."""
    try:
        wanted = list(inspect.signature(handler).parameters)[1:]
    except ValueError:  # Some built-in callables, such as str, have no signature.
        wanted = []
    return handler(request.get("input"), **{name: request[name] for name in wanted if name in request})


def run(handler: Callable[..., Any], request: Json) -> Any:
    """The handler's whole result: for a generator, what a client would assemble from its stream."""
    result = _start(handler, request)
    if not inspect.isgenerator(result):
        return result
    events = [_as_event(piece) for piece in result]
    if fragments := [data for name, data in events if name == "json_delta"]:
        return json.loads("".join(fragments))
    return "".join(json.loads(data) for name, data in events if name == "text_delta")


def _as_event(piece: Any) -> tuple[str, str]:
    if isinstance(piece, tuple):
        name, data = piece
        return name, data if isinstance(data, str) else _dumps(data)
    return "text_delta" if isinstance(piece, str) else "json_delta", _dumps(piece)


def _frame(name: str, data: str) -> bytes:
    lines = "".join(f"data: {line}\n" for line in data.split("\n"))
    return f"event: {name}\n{lines}\n".encode(errors="backslashreplace")


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _stream(handler: Callable[..., Any], request: Json) -> Generator[bytes, None, None]:
    try:
        result = _start(handler, request)
        if inspect.isgenerator(result):
            with closing(result):
                for piece in result:
                    yield _frame(*_as_event(piece))
        else:
            yield _frame(*_as_event(list(result) if isinstance(result, tuple) else result))
    except Exception as error:
        yield _frame("error", _dumps(describe(error)))
    yield END_OF_STREAM


def _respond(handler: Callable[..., Any], request: Json) -> Response:
    if request.get("stream"):
        return Response(_stream(handler, request), "text/event-stream")
    try:
        return Response.json(run(handler, request))
    except Exception as error:
        raise Refusal(500, describe(error)) from None


@route("invoke", "POST /function/invoke")
def _invoke(call: Call) -> Callable[[], Response]:
    call.check_org({"org_name": call.request.headers.get("x-bt-org-name")})
    return partial(_respond, find_handler(call, call.body)[1], call.body)


@route("postFunctionIdInvoke", "POST /v1/function/{}/invoke")
def _invoke_by_id(call: Call, id: str) -> Callable[[], Response]:
    return partial(_respond, find_handler(call, {"function_id": id, "version": call.body.get("version")})[1], call.body)


@route("listSandboxEvals", "POST /function/sandbox-list")
def _list_sandbox_evals(call: Call) -> Json:
    call.find("project", required(call.body, "project_id"), text=False)
    snapshot = required(required(call.body, "sandbox_spec", dict), "snapshot_ref")
    if snapshot not in call.service.sandboxes:
        raise unsupported(f"sandboxes: list the evals of {snapshot} with register_sandbox()")
    return call.service.sandboxes[snapshot]
