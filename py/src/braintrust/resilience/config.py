"""A client's settings."""

import os
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal

from .breaker import CircuitBreaker
from .budget import RetryBudget
from .headers import checked_headers
from .policies import RetryPolicy, require_count, require_seconds
from .urls import checked_base_url

if TYPE_CHECKING:
    from .observers import CallInfo, Observer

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
    #: The name of the service that is called, for telemetry.
    service: str | None = None
    #: Native clients only: what a relative URL is appended to.
    base_url: str | None = None
    #: Native clients only: the methods, besides GET, HEAD and OPTIONS, that are safe to send again.
    idempotent_methods: Set[str] = frozenset()
    max_redirects: int = 10
    #: What has a circuit of its own: each operation or route of an origin, each origin, or each result of a function.
    breaker_key: 'Literal["operation", "origin"] | Callable[[CallInfo], str]' = "operation"
    #: Gives the seconds that are left of an outer deadline, such as an incoming request's, or None.
    deadline_source: Callable[[], float | None] | None = None
    #: The name of a header that tells the server how many milliseconds the attempt has left.
    deadline_header: str | None = None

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
        self._check_call_settings()

    def _check_call_settings(self) -> None:
        if self.service is not None and not (isinstance(self.service, str) and self.service):
            raise ValueError(f"service must be a name or None, got {self.service!r}")
        if self.base_url is not None:
            object.__setattr__(self, "base_url", checked_base_url("base_url", self.base_url))
        methods = self.idempotent_methods
        if isinstance(methods, str) or not all(isinstance(method, str) for method in methods):
            raise TypeError(f"idempotent_methods must be a set such as {{'PUT', 'DELETE'}}, got {methods!r}")
        object.__setattr__(self, "idempotent_methods", frozenset(method.upper() for method in methods))
        if not isinstance(self.max_redirects, int) or self.max_redirects < 0:
            raise ValueError(f"max_redirects must be a whole number from 0, got {self.max_redirects!r}")
        if not callable(self.breaker_key) and self.breaker_key not in ("operation", "origin"):
            raise ValueError(f"breaker_key must be 'operation', 'origin' or a function, got {self.breaker_key!r}")
        if self.deadline_source is not None and not callable(self.deadline_source):
            raise TypeError("deadline_source must be a function that returns the seconds left, or None")
        if self.deadline_header is not None:
            object.__setattr__(self, "deadline_header", *checked_headers({self.deadline_header: ""}))

    @property
    def cert_files(self) -> list[str]:
        """The client certificate's file, then its key's if that is separate."""
        paths = (self.cert,) if isinstance(self.cert, str | os.PathLike) else self.cert or ()
        return [os.fspath(path) for path in paths]
