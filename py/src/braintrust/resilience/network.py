"""Socket, proxy and TLS settings. The last two are read from the environment by the same rules as `requests`."""

import os
import socket
import ssl
import sys
from typing import Any

from .config import ClientConfig

_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
SOCKET_OPTIONS = (
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *((socket.IPPROTO_TCP, getattr(socket, name), n) for name, n in _KEEP_ALIVE.items() if hasattr(socket, name)),
)


def new_socket(address: tuple[Any, ...]) -> "socket.socket":
    """A socket with keep-alive on, for one result of `getaddrinfo`."""
    sock = socket.socket(*address[:3])
    for option in SOCKET_OPTIONS:
        sock.setsockopt(*option)
    return sock


class TLSSetupError(ssl.SSLError):
    """A CA bundle or a client certificate cannot be loaded."""

    def __str__(self) -> str:
        return str(self.args[0])


def proxy_for(origin: str, config: ClientConfig) -> str | None:
    proxy = config.proxy
    # macOS and Windows also have system-wide settings. Elsewhere, importing `requests` is mostly avoidable.
    names = (name for name in map(str.lower, os.environ) if name.endswith("_proxy") and name != "no_proxy")
    if proxy is None and (sys.platform in ("darwin", "win32") or any(names)):
        # The package, not `requests.utils`: that would deadlock with a program that is importing `requests` just now.
        import requests

        proxy = requests.utils.select_proxy(origin, requests.utils.get_environ_proxies(origin))
    if not proxy:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def trusted_roots(config: ClientConfig) -> bool | str:
    """A CA file or folder, True for certifi's bundle, or False for no verification."""
    if config.verify is not True:
        return config.verify is not False and os.fspath(config.verify)
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        if path := os.environ.get(name):
            if not os.path.exists(path):
                raise TLSSetupError(f"{name} names no file or folder: {path}")
            return path
    return True


def tls_context(config: ClientConfig) -> "ssl.SSLContext":
    """Built once for all connections, because loading the roots takes longer than a handshake."""
    import certifi

    roots = trusted_roots(config)
    path = roots if isinstance(roots, str) else certifi.where()
    try:
        # Not urllib3's helper: it keeps the class that `ssl` had at import, which fails once gevent replaces it.
        is_folder = os.path.isdir(path)
        context = ssl.create_default_context(cafile=None if is_folder else path, capath=path if is_folder else None)
        if not roots:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if files := config.cert_files:
            context.load_cert_chain(*files)
    except OSError as error:
        raise TLSSetupError(f"cannot load the CA bundle {roots} or the client certificate: {error}") from None
    return context
