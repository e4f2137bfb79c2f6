"""Which wire carries a request."""

import sys
from types import FunctionType
from typing import TYPE_CHECKING

from braintrust.resilience.config import POLICY_FIELDS, ClientConfig

from .exchange import Wire, WireChoice
from .pooled import PooledWire

if TYPE_CHECKING:
    import requests
    from requests.adapters import BaseAdapter

    from .injected import RequestsWire

_OWN_MODULES = ["requests.sessions", "requests.sessions", "requests.adapters"]
_process_adapter: "BaseAdapter | None" = None
_process_retries = False


def set_http_adapter(adapter: "BaseAdapter | None", *, enable_sdk_retries: bool = False) -> None:
    """Send all traffic through a `requests` adapter from now on, also that of existing clients. None undoes it.

    It turns the transport's retries off unless `enable_sdk_retries` is true. Background delivery keeps its own.
    A client that was given a session or an adapter keeps it.
    """
    global _process_adapter, _process_retries
    if adapter is not None and not callable(getattr(adapter, "send", None)):
        raise TypeError(f"adapter must be a requests adapter or None, got {adapter!r}")
    _process_adapter, _process_retries = adapter, enable_sdk_retries


def adapter_setting() -> "tuple[BaseAdapter | None, bool]":
    return _process_adapter, _process_retries


class Wires(WireChoice):
    def __init__(
        self,
        config: ClientConfig,
        session: "requests.Session | None",
        adapter: "BaseAdapter | None",
        enable_sdk_retries: bool | None,
    ) -> None:
        super().__init__(config)
        self._retries = enable_sdk_retries
        self._pooled = PooledWire(config)
        self._injected: RequestsWire | None = None
        self._by_requests: RequestsWire | None = None
        if session is not None and adapter is not None:
            raise ValueError("Pass session or adapter, not both: mount the adapter on your session")
        if session is not None or adapter is not None:
            self._refuse_ineffective_settings(bool(enable_sdk_retries))
            self._injected = _requests_wire(config, session, adapter)

    def choose(self, origin: str) -> tuple[Wire, bool]:
        if self._injected is not None:
            return self._injected, bool(self._retries)
        adapter = _process_adapter
        retries = self._retries is not False
        if adapter is not None:
            retries = _process_retries if self._retries is None else self._retries
            self._refuse_ineffective_settings(retries)
        elif not _requests_is_patched() and self._pooled.can_reach(origin):
            return self._pooled, retries
        wire = self._by_requests
        if wire is None or wire.adapter is not adapter:
            wire = self._by_requests = _requests_wire(self._config, None, adapter)
        return wire, retries

    def drop_connections(self) -> None:
        self._pooled.drop_connections()

    def close(self) -> None:
        self._pooled.close()
        if self._by_requests is not None:
            self._by_requests.close()

    def _refuse_ineffective_settings(self, retries: bool) -> None:
        if self._config.pool_size is not None:
            raise ValueError("ClientConfig.pool_size has no effect on an injected session or adapter: set it there")
        for name in () if retries else POLICY_FIELDS:
            policy = getattr(self._config, name)
            if policy is not None and policy.max_attempts > 1:
                raise ValueError(
                    f"ClientConfig.{name} asks for retries, which an injected session or adapter turns off. "
                    "Pass enable_sdk_retries=True, or set max_attempts=1."
                )


def _requests_wire(
    config: ClientConfig, session: "requests.Session | None", adapter: "BaseAdapter | None"
) -> "RequestsWire":
    from .injected import RequestsWire

    return RequestsWire(config, session, adapter)


def _requests_is_patched() -> bool:
    """`responses` and `requests-mock` replace these methods. Going around them would reach the real network."""
    if (sessions := sys.modules.get("requests.sessions")) is None:
        return False
    try:
        methods = (sessions.Session.request, sessions.Session.send, sessions.HTTPAdapter.send)
    except AttributeError:  # It is still being imported.
        return False
    # A wrapper can copy a function's name and module, or pass for its class, but runs in the globals of its own module.
    return [type(method) is FunctionType and method.__globals__.get("__name__") for method in methods] != _OWN_MODULES
