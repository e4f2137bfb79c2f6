"""What delivery needs of the layer above it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from braintrust.api.auth import OrganizationInfo
    from braintrust.api.client import BraintrustClient


class Destination(Protocol):
    """Where writes go: an experiment, a dataset or a log, which may have to be registered first."""

    #: 16 characters that name it in the outbox.
    token: str
    known_id: str | None
    #: Two destinations of a kind whose names differ are different objects. None if it was given by its id.
    name: str | None

    @property
    def kind(self) -> str: ...

    @property
    def id(self) -> str:
        """Registers it if need be."""

    @property
    def keys(self) -> tuple[object, ...]:
        """What its rows are counted under, best first. Two destinations that turn out to be one share the first."""

    @property
    def routing(self) -> Mapping[str, str]:
        """The fields or headers that name it in a request."""

    def describe(self) -> dict[str, Any]:
        """What another process needs to recover it."""


class Account(Protocol):
    """One credential. `client` and `org` log in on first use."""

    @property
    def client(self) -> "BraintrustClient": ...

    @property
    def otlp_client(self) -> "BraintrustClient": ...

    @property
    def org(self) -> "OrganizationInfo": ...

    @property
    def is_logged_in(self) -> bool: ...

    def identity(self) -> tuple[str, dict[str, Any]] | None:
        """The name of its files, and what is known of its server and organization. None while it has no key."""

    def recover(self, description: dict[str, Any]) -> Destination: ...

    def substitute(self) -> "Account | None":
        """An account with another key for the same organization and server."""

    def close_connections(self) -> None: ...
