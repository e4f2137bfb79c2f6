"""The state that routes share, and what a route is given: one authenticated call."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from braintrust._local.http_types import Json, Refusal, Request

from .database import Store
from .validation import parse_object

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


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
