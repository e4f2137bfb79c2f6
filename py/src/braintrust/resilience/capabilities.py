"""What each library can do under the engine, and the check of a config against it."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

from .config import ClientConfig
from .failures import FailureKind

#: The library does it, the engine does it in the library's place, or it cannot be done.
Support = Literal["native", "emulated", "absent"]

_USUAL: dict[str, Support] = {
    "retries": "emulated",
    "deadline": "emulated",
    "redirects": "emulated",
    "base_url": "emulated",
    "max_concurrency": "emulated",
    "connect_timeout": "native",
    "read_timeout": "native",
    "write_timeout": "emulated",
    "streaming": "native",
    "file_replay": "emulated",
    "pool_size": "native",
    "verify": "native",
    "cert": "native",
    "proxy": "native",
    "max_response_bytes": "absent",
}
#: For each feature that a library may lack: the failure kind that goes with it.
_KIND_OF = {"write_timeout": FailureKind.WRITE_TIMEOUT, "max_response_bytes": FailureKind.TOO_LARGE}
_POLICIES = ("read_policy", "idempotent_write_policy", "unsafe_policy")


@dataclass(frozen=True)
class Capabilities:
    library: str
    is_async: bool
    #: A feature that is a setting has the name of its `ClientConfig` field.
    features: Mapping[str, Support]
    #: The kinds that this client can report.
    failure_kinds: frozenset[FailureKind]


def describe(library: str, is_async: bool, unusual: Mapping[str, Support]) -> Capabilities:
    features = {**_USUAL, **unusual}
    missing = {kind for feature, kind in _KIND_OF.items() if features[feature] == "absent"}
    return Capabilities(library, is_async, MappingProxyType(features), frozenset(FailureKind) - missing)


def check_config(config: ClientConfig, client: Capabilities) -> None:
    """Refuse a setting that would silently do nothing."""
    for name, support in client.features.items():
        if support == "absent" and getattr(config, name, None) != getattr(ClientConfig, name, None):
            raise ValueError(f"The {client.library} client cannot honour ClientConfig.{name}. Leave it unset.")
    chosen = {f"{name}.retry_on": getattr(getattr(config, name), "retry_on", None) for name in _POLICIES}
    chosen["breaker.trip_on"] = config.breaker.trip_on if config.breaker else None
    for name, kinds in chosen.items():
        if never := sorted(set(kinds or ()) - client.failure_kinds):
            raise ValueError(f"ClientConfig.{name} names {', '.join(never)}, which {client.library} never reports")
