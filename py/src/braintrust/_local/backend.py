"""`LocalBraintrust`: starts the servers, and lets a test arrange and inspect what they hold."""

import difflib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

from .fault_queue import FaultQueue, Step
from .http_types import Json, Refusal, Request, Response
from .pages import routes as page_routes  # noqa: F401
from .server import HOST, Server
from .service import (
    accounts,
    environments,
    functions,
    invoke,
    object_store,
    resources,
    routes,  # noqa: F401
    routing,
)
from .service.call import Call, Service
from .service.database import Store
from .service.resource_kinds import KINDS
from .service.rows import current_rows

_GIT_FIELDS = ["commit", "branch", "tag", "dirty", "author_name", "author_email", "commit_message", "commit_time"]
_OTHER_KINDS = ("prompt", "function", "attachment", "bundle", "environment_object")


class StoredAttachment(NamedTuple):
    data: bytes | None
    """None until the upload has arrived."""
    status: Json


_Value = TypeVar("_Value")


class _Setting(Generic[_Value]):
    """An attribute that the routes read, so that setting it takes effect at once."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, backend: "LocalBraintrust", owner: type) -> _Value:
        return cast(_Value, getattr(backend._service, self._name))

    def __set__(self, backend: "LocalBraintrust", value: _Value) -> None:
        setattr(backend._service, self._name, value)


class LocalBraintrust:
    """A Braintrust backend on loopback. Use it as a context manager, or call `start()` and `stop()`.

    Args:
        port: Where to listen. 0 picks a free port.
        db: An SQLite file that keeps the data between runs. By default it is kept in memory.
        api_key: The key to accept. By default, a random one.
        org_name: The name of that key's organization.
        record_requests: Whether `requests()` works. Turn it off for a long run, as it keeps every body in memory.
    """

    def __init__(
        self,
        *,
        port: int = 0,
        db: str | os.PathLike[str] | None = None,
        api_key: str | None = None,
        org_name: str = "local",
        record_requests: bool = True,
    ) -> None:
        self.org_name = org_name
        #: Called by `rows()` and `attachment()`. The pytest fixture sets it to `braintrust.flush`.
        self.before_read: Callable[[], object] | None = None
        self._ports = {"api": port, "store": 0}
        self._servers: list[Server] = []
        self._faults = FaultQueue()
        self._requests: list[Request] | None = [] if record_requests else None
        self._service = Service(Store(db))
        self.logs3_payload_max_bytes = 5 * 1024 * 1024
        self.git_metadata = {"collect": "some", "fields": list(_GIT_FIELDS)}
        self.api_key = self.add_api_key(api_key)
        self._caller = self._service.keys[self.api_key]

    def start(self) -> "LocalBraintrust":
        """Start listening. After `stop()`, come back on the same ports with the same data."""
        if self._servers:
            return self
        try:
            for origin, port in self._ports.items():
                self._servers.append(Server(port, partial(self._receive, origin), self._faults))
                self._ports[origin] = self._servers[-1].port
        except OSError:
            self.stop()
            raise
        self._service.url, self._service.store_url = (f"http://{HOST}:{port}" for port in self._ports.values())
        return self

    def stop(self) -> None:
        """Stop listening and close every connection. What was stored can still be inspected."""
        for server in self._servers:
            server.stopped = True  # On both origins first, so that a delayed request is dropped and not served.
        while self._servers:
            self._servers.pop().stop()
        self._service.store.close()

    def __enter__(self) -> "LocalBraintrust":
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _receive(self, origin: str, request: Request) -> Callable[[], Response]:
        route, values = routing.resolve(origin, request)
        request.operation = route.operation
        if self._requests is not None:
            self._requests.append(request)
        return partial(routing.serve, self._service, route, request, values)

    @contextmanager
    def _call(self) -> Iterator[Call]:
        try:
            with self._service.store.transaction():
                yield Call(self._service, self._caller)
        except Refusal as refusal:
            raise ValueError(str(refusal)) from None

    def _started(self) -> Service:
        if not self._service.url:
            raise RuntimeError("The local backend has no URL yet: call start(), or use it in a with statement")
        return self._service

    @property
    def url(self) -> str:
        """The app, API and proxy URL."""
        return self._started().url

    @property
    def store_url(self) -> str:
        """The origin of signed upload and download URLs."""
        return self._started().store_url

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that point an SDK here."""
        return {"BRAINTRUST_APP_URL": self.url, "BRAINTRUST_API_KEY": self.api_key}

    logs3_payload_max_bytes = _Setting[int | None]()
    """Larger `/logs3` bodies get 413. None means no limit and no overflow uploads."""
    overflow_method = _Setting[Literal["PUT", "POST"]]()
    """How clients are told to upload an overflow."""
    git_metadata = _Setting[Json | None]()
    """The organization's git metadata setting, as login reports it."""

    def add_api_key(self, key: str | None = None, org_name: str | None = None) -> str:
        """Accept another key. With a new `org_name` it gets its own organization, which shares no data."""
        key = key or accounts.new_key()
        with self._service.store.transaction():
            accounts.add_api_key(self._service, key, org_name or self.org_name)
        return key

    def revoke_api_key(self, key: str) -> None:
        if self._service.keys.pop(key, None) is None:
            raise LookupError("The local backend has no such API key")

    def forbid(self, project_id: str) -> None:
        """Answer 403 to reads and writes of the rows in a project's logs, experiments and datasets."""
        self._service.forbidden.add(self._find("project", project_id)["id"])

    def allow(self, project_id: str) -> None:
        """Undo `forbid`."""
        self._service.forbidden.discard(self._find("project", project_id)["id"])

    def register_function(self, project: str | None, slug: str, handler: Callable[..., Any]) -> str:
        """Run `handler(input)` when this function is invoked, and return the function's id.

        A generator streams what it yields. With `project=None`, `slug` names a global function.
        """
        if project is None:
            self._service.handlers[slug] = handler
            return slug
        with self._call() as call:
            return str(invoke.register(call, project, slug, handler)["id"])

    def register_sandbox(self, snapshot_ref: str, evals: Iterable[str] | Mapping[str, Json]) -> None:
        """Say which evals a sandbox snapshot holds: their names, or a map from name to `{parameters, scores}`."""
        listed = evals if isinstance(evals, Mapping) else {name: {} for name in evals}
        empty: Json = {"parameters": {}, "scores": []}
        self._service.sandboxes[snapshot_ref] = {name: {**empty, **entry} for name, entry in listed.items()}

    def assign_environment(self, object_type: str, object_id: str, slug: str, version: str | int) -> None:
        """Point an environment, created if need be, at a version of a "prompt" (or any function) or a "dataset"."""
        object_type = "prompt" if object_type in ("function", "parameters") else object_type
        with self._call() as call:
            resources.get_or_create(call, KINDS["environment"], {"name": slug, "slug": slug})
            environments.assign(call, object_type, object_id, slug, str(version))

    def objects(self, kind: str) -> list[Json]:
        """The stored objects of a kind such as "experiment", oldest first, in every organization."""
        _check_name("kind of object", kind, [*KINDS, *_OTHER_KINDS])
        view = {"prompt": functions.PROMPT, "function": functions.FUNCTION}.get(kind)
        with self._call() as call:
            found = list(call.store.newer(view.name if view else kind, None))
        return [functions.as_read(view, each) for each in found if functions.is_shown(view, each)] if view else found

    def _find(self, kind: str, name_or_id: str, project: str | None = None) -> Json:
        candidates = self.objects(kind)
        if project is not None:
            project_id = self._find("project", project)["id"]
            candidates = [each for each in candidates if each["project_id"] == project_id]
        found = [each for each in candidates if name_or_id in (each["id"], each["name"])]
        if not found:
            names = [each["name"] for each in candidates]
            raise LookupError(f"The local backend has no {kind} {name_or_id!r}. It has: {names}")
        if len(found) > 1:
            raise LookupError(f"More than one {kind} is named {name_or_id!r}: give its id")
        return found[0]

    def rows(
        self,
        *,
        project: str | None = None,
        experiment: str | None = None,
        dataset: str | None = None,
        flush: bool = True,
    ) -> list[Json]:
        """Current rows, oldest first: of an experiment, a dataset or a project's logs (by name or id), or all.

        In the pytest fixture, pending writes are flushed first unless `flush` is false.
        """
        if flush and self.before_read:
            self.before_read()
        if experiment is not None and dataset is not None:
            raise ValueError("Give either experiment or dataset, not both")
        container = None
        if experiment is not None:
            container = self._find("experiment", experiment, project)["id"]
        elif dataset is not None:
            container = self._find("dataset", dataset, project)["id"]
        elif project is not None:
            container = self._find("project", project)["id"]
        with self._call() as call:
            return list(current_rows(call.store, container))

    def attachment(self, key: str) -> StoredAttachment:
        """An attachment's bytes and upload status."""
        if self.before_read:
            self.before_read()
        found = next((each for each in self.objects("attachment") if each["key"] == key), None)
        if found is None:
            raise LookupError(f"The local backend has no attachment {key!r}")
        with self._call() as call:
            return StoredAttachment(
                object_store.read_file(call.store, object_store.attachment_file(found)), found["status"]
            )

    def requests(self, operation: str | None = None) -> list[Request]:
        """The requests received so far, in order of arrival."""
        if self._requests is None:
            raise RuntimeError("This backend was started with record_requests=False")
        if operation in (None, "*"):
            return list(self._requests)
        _check_name("operation", str(operation), routing.OPERATIONS)
        return [request for request in self._requests if request.operation == operation]

    def fault(self, operation: str, *faults: Step, times: int | None = 1) -> None:
        """Give the next requests for an operation ("*" for any) one of these faults each, in order.

        The sequence runs `times` times, or for ever if that is None. An item may also be None, to let one request
        through, or a function from the request to a fault or None.
        """
        _check_name("operation", operation, [*routing.OPERATIONS, "*"])
        self._faults.add(operation, faults, times)

    def clear_faults(self) -> None:
        """Drop the faults that are still queued, and end the delays and drips in progress."""
        self._faults.clear()


def _check_name(what: str, name: str, known: Iterable[str]) -> None:
    if name not in known:
        close = difflib.get_close_matches(name, known)
        raise ValueError(f"Unknown {what} {name!r}" + (f". Did you mean {' or '.join(close)}?" if close else ""))
