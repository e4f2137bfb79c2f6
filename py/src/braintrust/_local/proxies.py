"""Keeps requests to the local backend away from a configured proxy, which could not reach it."""

from urllib.request import getproxies

from .server import HOST


def bypass_variables() -> dict[str, str]:
    """Environment variables that exempt the backend's host, and leave the proxy in place for all others."""
    proxies = getproxies()
    exempt = proxies.get("no")
    # Once any such variable is set, Python no longer reads the proxy settings of macOS and Windows.
    kept = {f"{scheme}_proxy": proxies[scheme] for scheme in ("http", "https") if scheme in proxies}
    return {**kept, "no_proxy": HOST if not exempt else exempt if exempt == "*" else f"{exempt},{HOST}"}
