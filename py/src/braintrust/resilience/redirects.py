"""Where a redirect leads, and what may travel with it."""

from collections.abc import Iterable
from urllib.parse import urldefrag, urljoin

from .failures import AttemptError, FailureKind
from .urls import origin_of

KEEP_METHOD = (307, 308)
REDIRECT_STATUSES = (301, 302, 303, *KEEP_METHOD)
# Any other header may be a credential: APIs name theirs `x-api-key`, `api-key` and much else.
_HARMLESS = frozenset(
    {"accept", "accept-encoding", "accept-language", "connection", "host", "range", "transfer-encoding", "user-agent"}
    | {"content-encoding", "content-length", "content-type"}
)


def redirect_target(url: str, location: str | None) -> tuple[str, str] | None:
    """The URL that `location` names and its origin, or None if it is no HTTP URL."""
    try:
        target = urldefrag(urljoin(url, location)).url if location else ""
    except ValueError:
        return None
    origin = origin_of(target)
    return None if origin is None else (target, origin)


def is_downgrade(origin: str, target: str) -> bool:
    """Whether a redirect from `origin` to the origin `target` gives up TLS."""
    return origin.startswith("https:") and not target.startswith("https:")


def private_headers(names: Iterable[str]) -> set[str]:
    """Those of `names` that must not go to another origin."""
    return {name for name in names if name.lower() not in _HARMLESS}


def too_many_redirects(limit: int) -> AttemptError:
    return AttemptError(FailureKind.TOO_MANY_REDIRECTS, f"redirected in a loop or more than {limit} times")
