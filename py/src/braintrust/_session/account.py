"""One credential, with its client, its login and its writer."""

import contextlib
import hashlib
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from braintrust._runtime import env
from braintrust._runtime.process import ForkSafeLock
from braintrust.api._http.routing import checked_base_url
from braintrust.api._keys import NO_KEY, find_api_key
from braintrust.api.auth import OrganizationInfo
from braintrust.api.client import BraintrustClient, BraintrustOpenApiClient
from braintrust.api.config import ClientConfig

from .once import Once

if TYPE_CHECKING:
    from braintrust._delivery.protocols import Destination
    from braintrust._delivery.writer import Writer


@dataclass(frozen=True)
class Credential:
    #: None until a key turns up, since `init_logger()` may run before the program has loaded its secrets.
    api_key: str | None = field(repr=False)
    app_url: str
    org_name: str | None
    api_url: str | None
    #: The URL and the organization that the program named itself. The rest of them may turn up with the key.
    named: tuple[str | None, str | None] = field(default=(None, None), compare=False)

    @classmethod
    def of(cls, api_key: str | None, app_url: str | None, org_name: str | None) -> "Credential":
        """The URL and the organization come from the environment unless they are given."""
        url = checked_base_url("app_url", app_url or env.text("APP_URL") or env.DEFAULT_APP_URL)
        named = (url if app_url else None, org_name)
        return cls(api_key, url, org_name or env.text("ORG_NAME"), env.text("API_URL"), named)

    @cached_property
    def scope(self) -> str:
        """A name for files that belong to this credential. The key cannot be recovered from it."""
        parts = (self.api_key, self.app_url, self.org_name, self.api_url)
        return hashlib.sha256("\n".join(part or "" for part in parts).encode()).hexdigest()[:32]


class _Login(NamedTuple):
    client: BraintrustClient
    org: OrganizationInfo


_all: "weakref.WeakSet[Account]" = weakref.WeakSet()


class Account:
    """`client`, `api` and `org` log in on first use."""

    def __init__(self, credential: Credential, recover: "Callable[[Account, dict[str, Any]], Destination]") -> None:
        self.credential = credential
        self._recover = recover
        self._config: ClientConfig | None = None
        self._client: BraintrustClient | None = None
        self._login: Once[_Login] = Once("login")
        self._logged_in_at = 0.0
        self._writer: Writer | None = None
        self._lock = ForkSafeLock()
        _all.add(self)

    @property
    def client(self) -> BraintrustClient:
        return self._login.get(self._log_in).client

    @property
    def otlp_client(self) -> BraintrustClient:
        """OpenTelemetry spans need only the key and the API's URL, so it logs in only to find that."""
        return self._bare_client() if self.credential.api_url else self.client

    @property
    def api(self) -> BraintrustOpenApiClient:
        return self.client.openapi

    @property
    def org(self) -> OrganizationInfo:
        return self._login.get(self._log_in).org

    @property
    def known_org_name(self) -> str | None:
        """The organization's name, if it is known without a request."""
        login = self._login.value
        return login.org.name if login else self.credential.org_name

    @property
    def is_logged_in(self) -> bool:
        return self._login.value is not None

    @property
    def writer(self) -> "Writer":
        if self._writer is None:
            from braintrust._delivery.writer import Writer

            with self._lock:
                if self._writer is None:
                    self._writer = Writer(self)
        return self._writer

    @property
    def has_writer(self) -> bool:
        return self._writer is not None

    @property
    def app_public_url(self) -> str:
        return (env.text("APP_PUBLIC_URL") or self.credential.app_url).rstrip("/")

    def project(self, name: str | None, id: str | None = None, **fields: Any) -> dict[str, Any]:
        """The project with that id, else the one with that name, which is created if need be."""
        if id is not None:
            return dict(self.api.projects.get_project_id(id))
        body: Any = {"name": name, "org_name": self.org.name, **fields}
        return dict(self.api.projects.post_project(body=body))

    def project_url(self, project_name: str, *below: str) -> str:
        return web_url(self.app_public_url, self.org.name, "p", project_name, *below)

    def forget_login(self) -> None:
        self._login = Once("login")

    def use_config(self, config: ClientConfig) -> None:
        """If `config` is new, the next call logs in again on a new client."""
        if config is not self._config:
            self.forget_login()
            # The old client is not closed, because other threads may be in the middle of a call on it.
            self._config, self._client = config, None

    def close(self) -> None:
        _all.discard(self)
        if self._writer is not None:
            self._writer.close()
        if self._client is not None:
            self._client.close()

    def close_connections(self) -> None:
        if self._client is not None:
            self._client.transport.wires.drop_connections()

    def identity(self) -> tuple[str, dict[str, Any]] | None:
        """The name of its files in the outbox, and its server and organization. None while it has no key."""
        with contextlib.suppress(ValueError):
            self.find_key()
        credential, login = self.credential, self._login.value
        about = {"app_url": credential.app_url, "api_url": credential.api_url, "org_name": self.known_org_name}
        about = {name: value for name, value in {**about, "org_id": login and login.org.id}.items() if value}
        return (credential.scope, about) if credential.api_key else None

    def recover(self, description: dict[str, Any]) -> "Destination":
        return self._recover(self, description)

    def substitute(self) -> "Account | None":
        """The latest account to have logged in to the same organization and server, for when this key is revoked."""
        from braintrust._delivery.outbox import is_same_organization

        ours = self.identity()
        others = (other for other in list(_all) if other is not self and other.is_logged_in)
        same = [each for each in others if (its := each.identity()) and ours and is_same_organization(its[1], ours[1])]
        return max(same, key=lambda other: other._logged_in_at, default=None)

    def find_key(self) -> None:
        """Look again for a key that was missing."""
        if self.credential.api_key is None and (api_key := find_api_key(None)):
            self.credential = Credential.of(api_key, *self.credential.named)

    def _log_in(self) -> _Login:
        client = self._bare_client()
        organization = client.auth.login(org_name=self.credential.org_name).organization
        self._logged_in_at = time.monotonic()
        return _Login(client, organization)

    def _bare_client(self) -> BraintrustClient:
        self.find_key()
        credential = self.credential
        if credential.api_key is None:
            raise ValueError(NO_KEY)
        # Kept across failed logins, so that they share one budget and one breaker.
        client = self._client
        if client is None or client.api_key != credential.api_key:
            client = self._client = BraintrustClient(
                api_key=credential.api_key, app_url=credential.app_url, api_url=credential.api_url, config=self._config
            )
        return client


def web_url(app_url: str, org_name: str, *segments: str) -> str:
    return "/".join((app_url.rstrip("/"), "app", *(quote(part, safe="") for part in (org_name, *segments))))
