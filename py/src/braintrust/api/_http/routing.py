"""Which base URL serves a request."""

import enum
from urllib.parse import urlsplit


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


def checked_base_url(name: str, url: str) -> str:
    url = url.strip().rstrip("/")
    if "@" in url:
        raise ValueError(f"{name} must not hold a user name or password. Use ClientConfig(headers=...) instead.")
    if origin_of(url) is None or any(character in url for character in "?# \t\r\n"):
        raise ValueError(f"{name} must look like https://host[:port][/path], got {url!r}")
    return url


def origin_of(url: str) -> str | None:
    """`scheme://host[:port]` in one spelling, or None if `url` is no HTTP URL."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    default_port = {"http": 80, "https": 443}.get(parts.scheme)
    # Parsers disagree on which host `http://a\@b` names, so the key could go to one that was never checked.
    if not host or default_port is None or "@" in parts.netloc or "\\" in parts.netloc:
        return None
    host = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{host}" if port in (None, default_port) else f"{parts.scheme}://{host}:{port}"
