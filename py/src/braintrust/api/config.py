"""A client's settings."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING

from ._http.headers import checked_headers
from .breaker import CircuitBreaker
from .budget import RetryBudget
from .policies import RetryPolicy, require_count, require_seconds

if TYPE_CHECKING:
    from .observers import Observer

FilePath = str | os.PathLike[str]
DEFAULT_POOL_SIZE = 128
POLICY_FIELDS = ("read_policy", "slow_read_policy", "idempotent_write_policy", "unsafe_policy", "ingestion_policy")


@dataclass(frozen=True, kw_only=True, eq=False)
class ClientConfig:
    """Settings for a client, checked when built. A policy left as None keeps its default."""

    read_policy: RetryPolicy | None = None
    #: For BTQL, fetches and summaries.
    slow_read_policy: RetryPolicy | None = None
    idempotent_write_policy: RetryPolicy | None = None
    #: Whatever its attempts, a request that may have arrived is never sent again.
    unsafe_policy: RetryPolicy | None = None
    ingestion_policy: RetryPolicy | None = None
    #: None turns it off. Clients built from one config share its budget and its breaker.
    retry_budget: RetryBudget | None = field(default_factory=RetryBudget)
    breaker: CircuitBreaker | None = field(default_factory=CircuitBreaker)
    #: For each address of a host, and for the TLS handshake.
    connect_timeout: float = 10.0
    #: Idle connections kept for each origin; `DEFAULT_POOL_SIZE` if None.
    pool_size: int | None = None
    #: Requests in flight to each origin.
    max_concurrency: int | None = None
    #: Counted after decompression.
    max_response_bytes: int = 512 * 2**20
    #: A CA file or folder, False to skip verification, or True for the environment's or certifi's bundle.
    verify: bool | FilePath = True
    #: A client certificate: one file, or the certificate and its key.
    cert: FilePath | tuple[FilePath, FilePath] | None = None
    #: Replaces the proxy environment variables.
    proxy: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: Called before each attempt, for headers that change.
    header_providers: Sequence[Callable[[], Mapping[str, str]]] = field(default=(), repr=False)
    observers: Sequence["Observer"] = ()

    def __post_init__(self) -> None:
        kinds = {**dict.fromkeys(POLICY_FIELDS, RetryPolicy), "retry_budget": RetryBudget, "breaker": CircuitBreaker}
        for name, kind in kinds.items():
            value = getattr(self, name)
            if value is not None and not isinstance(value, kind):
                raise TypeError(f"{name} must be a {kind.__name__} or None, got {value!r}")
        if self.ingestion_policy and self.ingestion_policy.max_attempts != 1:
            raise ValueError("ingestion_policy must have max_attempts=1: the background writer does the retrying")
        require_seconds("connect_timeout", self.connect_timeout)
        require_count("max_response_bytes", self.max_response_bytes)
        for name in ("pool_size", "max_concurrency"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        if not isinstance(self.verify, bool) and not os.path.exists(self.verify):
            raise ValueError(f"verify names no file or folder: {self.verify}")
        for path in self.cert_files:
            if not os.path.isfile(path):
                raise ValueError(f"cert names no file: {path}")
        object.__setattr__(self, "headers", MappingProxyType(checked_headers(self.headers)))
        object.__setattr__(self, "header_providers", tuple(self.header_providers))
        object.__setattr__(self, "observers", tuple(self.observers))
        if not all(map(callable, self.header_providers)):
            raise TypeError("header_providers must be callables that return a mapping of headers")
        if any(isinstance(each, type) or not hasattr(each, "call_finished") for each in self.observers):
            raise TypeError("observers must be instances of Observer, such as LoggingObserver()")

    @property
    def cert_files(self) -> list[str]:
        """The client certificate's file, then its key's if that is separate."""
        paths = (self.cert,) if isinstance(self.cert, str | os.PathLike) else self.cert or ()
        return [os.fspath(path) for path in paths]
