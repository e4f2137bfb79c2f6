"""What holds for any `requests` session, be it ours or a caller's."""

import requests
from requests.adapters import HTTPAdapter

from . import urllib3_pools
from .urllib3_failures import came_before_sending


def never_left(session: requests.Session, url: str, error: BaseException) -> bool:
    # A refused connection proves nothing about the earlier tries of an adapter that retries.
    retries = getattr(session.get_adapter(url), "max_retries", None)
    return getattr(retries, "total", None) == 0 and came_before_sending(error)


def forget_connections(session: requests.Session) -> None:
    """For a forked child. `close` would take the parent's locks."""
    for adapter in session.adapters.values():
        if isinstance(adapter, HTTPAdapter):
            for manager in (adapter.poolmanager, *adapter.proxy_manager.values()):
                urllib3_pools.forget_connections(manager)
