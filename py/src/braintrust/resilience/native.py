"""Builds an HTTP library's own client, with the engine beneath it."""

from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from .capabilities import Capabilities, check_config, describe
from .config import ClientConfig
from .engine import Engine

#: The module under `adapters` for each library.
_ASYNC = {"httpx": "httpx_async", "httpx2": "httpx_async", "aiohttp": "aiohttp_session"}
_SYNC = {"httpx": "httpx_sync", "httpx2": "httpx_sync", "requests": "requests_session", "urllib3": "urllib3_manager"}
_built: "WeakKeyDictionary[Any, Capabilities]" = WeakKeyDictionary()


def build(library: str, config: ClientConfig | None = None, **arguments: Any) -> Any:
    """An `httpx.AsyncClient`, `httpx2.AsyncClient` or `aiohttp.ClientSession`. `arguments` go to its constructor."""
    from .async_engine import AsyncEngine

    return _build(library, True, AsyncEngine(config), arguments)


def build_sync(library: str, config: ClientConfig | None = None, **arguments: Any) -> Any:
    """An `httpx.Client`, `httpx2.Client`, `requests.Session` or `urllib3.PoolManager`.

    `arguments` go to its constructor. A session's takes none, so they set its attributes.
    """
    return _build(library, False, Engine(config), arguments)


def inspect(client: object) -> Capabilities:
    """What is native, emulated or absent in a client from `build` or `build_sync`."""
    try:
        return _built[client]
    except (KeyError, TypeError):
        raise TypeError(f"inspect takes a client from build or build_sync, got {type(client).__name__}") from None


def _build(library: str, is_async: bool, engine: Engine, arguments: dict[str, Any]) -> Any:
    if library not in (_ASYNC if is_async else _SYNC):
        raise ValueError(
            f"There is no {'async' if is_async else 'sync'} client for {library!r}. "
            f"build takes {', '.join(_ASYNC)}; build_sync takes {', '.join(_SYNC)}."
        )
    try:
        module = import_module(library)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}. Run: pip install {library}", name=error.name) from error
    adapter = import_module(f"{__package__}.adapters.{(_ASYNC if is_async else _SYNC)[library]}")
    for name in arguments.keys() & adapter.OWNED_ARGUMENTS.keys():
        raise ValueError(f"The engine owns the {name} argument of {library}. Use {adapter.OWNED_ARGUMENTS[name]}.")
    capabilities = describe(library, is_async, adapter.FEATURES)
    check_config(engine.config, capabilities)
    client = adapter.build(module, engine, arguments)
    _built[client] = capabilities
    return client
