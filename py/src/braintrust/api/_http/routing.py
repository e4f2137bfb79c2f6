"""Which base URL serves a request."""

import enum

from braintrust._runtime import env
from braintrust.resilience.urls import checked_base_url as checked_base_url


class RequestTarget(str, enum.Enum):
    APP = "app"
    API = "api"
    PROXY = "proxy"


class EndpointRouter:
    """The base URLs of one deployment. `is_universal_api` is recorded and changes no host."""

    def __init__(
        self, app_url: str, api_url: str | None = None, proxy_url: str | None = None, is_universal_api: bool = False
    ) -> None:
        self.app_url = checked_base_url("app_url", app_url)
        self.configure(api_url=api_url, proxy_url=proxy_url, is_universal_api=is_universal_api)

    def configure(self, *, api_url: str | None, proxy_url: str | None = None, is_universal_api: bool = False) -> None:
        self.api_url = checked_base_url("api_url", api_url) if api_url else None
        self.proxy_url = checked_base_url("proxy_url", proxy_url) if proxy_url else None
        self.is_universal_api = is_universal_api

    def base_url(self, target: RequestTarget) -> str:
        if target is RequestTarget.APP:
            return self.app_url
        if target is RequestTarget.PROXY and self.proxy_url:
            return self.proxy_url.removesuffix("/v1/proxy")
        if self.api_url is None:
            raise RuntimeError(
                "The API URL is not known yet. Call client.auth.login(), pass api_url= or set BRAINTRUST_API_URL."
            )
        return self.api_url

    def resolve(self, target: RequestTarget, path: str) -> str:
        return f"{self.base_url(target)}/{path.lstrip('/')}"


def router_from_settings(app_url: str | None, api_url: str | None, proxy_url: str | None) -> EndpointRouter:
    return EndpointRouter(
        app_url or env.text("APP_URL") or env.DEFAULT_APP_URL,
        api_url or env.text("API_URL"),
        proxy_url or env.text("PROXY_URL"),
    )


def router_for_api(api_url: str | None, proxy_url: str | None) -> EndpointRouter:
    """For a client that has no login to learn the API URL from."""
    router = router_from_settings(None, api_url, proxy_url)
    if router.api_url is None:
        raise ValueError(
            "No API URL. Pass api_url= or set BRAINTRUST_API_URL, or use BraintrustClient and auth.login()."
        )
    return router
