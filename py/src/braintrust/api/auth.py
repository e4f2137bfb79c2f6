"""Login."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from braintrust._runtime import env
from braintrust.resilience.drivers import Flow, awaited, blocking

from ._http.routing import RequestTarget
from ._http.service import BaseService, Channel, Operation
from .errors import BraintrustHTTPError, BraintrustLoginError, BraintrustOrganizationError
from .policies import RetryMode

LOGIN = Operation("login", "POST", "/api/apikey/login", RetryMode.SAFE_READ, target=RequestTarget.APP)
PING = Operation("ping", "GET", "/ping", RetryMode.SAFE_READ)


@dataclass(frozen=True)
class OrganizationInfo:
    id: str
    name: str
    api_url: str | None
    proxy_url: str | None
    realtime_url: str | None
    is_universal_api: bool
    git_metadata: Mapping[str, Any] | None
    raw: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True)
class LoginResult:
    organization: OrganizationInfo
    api_url: str
    proxy_url: str | None
    response: Mapping[str, Any] = field(repr=False)


class _Auth(BaseService):
    def __init__(self, channel: Channel, api_url: str | None, proxy_url: str | None) -> None:
        super().__init__(channel)
        self._api_url = api_url
        self._proxy_url = proxy_url

    def _login(
        self, *, org_name: str | None = None, api_url: str | None = None, proxy_url: str | None = None
    ) -> Flow[LoginResult]:
        """Find the key's organization and route later calls to it.

        A URL is taken from the argument, the constructor, the environment or the response, in that order.
        """
        try:
            response = yield self._step(LOGIN)
        except BraintrustHTTPError as error:
            if error.status_code in (401, 403):
                raise _refused(error) from None
            raise
        body = response.json()
        entries = body.get("org_info") if isinstance(body, dict) else None
        if not isinstance(entries, list) or not all(isinstance(e, dict) and {"id", "name"} <= set(e) for e in entries):
            raise response.unexpected("a list of organizations")
        organization = _choose(entries, org_name or env.text("ORG_NAME"))
        api_url = api_url or self._api_url or organization.api_url
        proxy_url = proxy_url or self._proxy_url or organization.proxy_url
        if not api_url:
            raise BraintrustOrganizationError(
                f"Login gave no API URL for the organization {organization.name!r}. Set BRAINTRUST_API_URL."
            )
        self._channel.router.configure(
            api_url=api_url, proxy_url=proxy_url, is_universal_api=organization.is_universal_api
        )
        return LoginResult(organization, api_url, proxy_url, body)

    def _ping(self) -> Flow[dict[str, Any]]:
        """What the API host knows about the key's user."""
        user: dict[str, Any] = (yield self._step(PING)).json()
        return user


class AuthAPI(_Auth):
    login = blocking(_Auth._login)
    ping = blocking(_Auth._ping)


class AsyncAuthAPI(_Auth):
    login = awaited(_Auth._login)
    ping = awaited(_Auth._ping)


def _refused(error: BraintrustHTTPError) -> BraintrustLoginError:
    return BraintrustLoginError(
        method=error.method,
        url=error.url,
        status_code=error.status_code,
        response_body=error.response_body,
        response_headers=error.response_headers,
        attempts=error.attempts,
        retryable=False,
        note="The API key was refused. Check BRAINTRUST_API_KEY, or create a key in the organization's settings",
    )


def _choose(entries: list[dict[str, Any]], name: str | None) -> OrganizationInfo:
    if not entries:
        raise BraintrustOrganizationError("The API key belongs to no organization. Join one, or use another key.")
    entry = next((entry for entry in entries if name in (None, entry["name"])), None)
    if entry is None:
        known = ", ".join(repr(entry["name"]) for entry in entries)
        raise BraintrustOrganizationError(
            f"The API key has no organization named {name!r}. Set org_name or BRAINTRUST_ORG_NAME to one of: {known}."
        )
    return OrganizationInfo(
        id=entry["id"],
        name=entry["name"],
        api_url=entry.get("api_url"),
        proxy_url=entry.get("proxy_url"),
        realtime_url=entry.get("realtime_url"),
        is_universal_api=bool(entry.get("is_universal_api")),
        git_metadata=entry.get("git_metadata"),
        raw=entry,
    )
