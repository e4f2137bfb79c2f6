"""Origins, and URLs that are safe to show."""

import re
from functools import lru_cache
from urllib.parse import urlsplit

HIDDEN = "[hidden]"
_QUERY = re.compile(r"\?\S+")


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


_origin_of_prefix = lru_cache(maxsize=256)(origin_of)


def request_origin(url: str) -> str | None:
    """`origin_of`, at a fraction of the cost for a server that was called before."""
    path = url.find("/", len("https://"))
    return _origin_of_prefix(url if path < 0 else url[:path])


def checked_base_url(name: str, url: str) -> str:
    url = url.strip().rstrip("/")
    if "@" in url:
        raise ValueError(f"{name} must not hold a user name or password. Use ClientConfig(headers=...) instead.")
    if origin_of(url) is None or any(character in url for character in "?# \t\r\n"):
        raise ValueError(f"{name} must look like https://host[:port][/path], got {url!r}")
    return url


def redacted_url(url: str) -> str:
    """`url` without its user, password and fragment, and without the values of its query."""
    parts = urlsplit(url)
    pairs = (pair.partition("=") for pair in parts.query.split("&") if pair)
    query = "&".join(f"{name}=REDACTED" if equals else "REDACTED" for name, equals, _ in pairs)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query, fragment="").geturl()


def hide_queries(text: str) -> str:
    """`text` without the query of any URL in it, which may be a credential."""
    return _QUERY.sub("?" + HIDDEN, text)
