"""Proxy and TLS settings, read from the environment by the same rules as `requests`."""

import os
import ssl
import sys

from braintrust.api.config import ClientConfig


class TLSSetupError(ssl.SSLError):
    """A CA bundle or a client certificate cannot be loaded."""

    def __str__(self) -> str:
        return str(self.args[0])


def proxy_for(origin: str, config: ClientConfig) -> str | None:
    proxy = config.proxy
    # macOS and Windows also have system-wide settings. Elsewhere, importing `requests` is mostly avoidable.
    if proxy is None and (sys.platform in ("darwin", "win32") or any(n.lower().endswith("_proxy") for n in os.environ)):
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


def tls_context(config: ClientConfig) -> ssl.SSLContext:
    """Built once for all connections, because loading the roots takes longer than a handshake."""
    import certifi
    from urllib3.util import create_urllib3_context

    roots = trusted_roots(config)
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if roots else ssl.CERT_NONE)
    try:
        if roots:
            path = certifi.where() if roots is True else roots
            context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
        if files := config.cert_files:
            context.load_cert_chain(*files)
    except OSError as error:
        raise TLSSetupError(f"cannot load the CA bundle {roots} or the client certificate: {error}") from None
    return context
