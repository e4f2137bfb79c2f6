"""What the wires share: one request with its limits, and the interface that sends it."""

from dataclasses import dataclass
from typing import Any, Protocol

from braintrust._runtime import env
from braintrust.resilience.config import ClientConfig
from braintrust.resilience.limits import Limits

from .unpacking import gunzip_within


@dataclass(slots=True, eq=False, repr=False)
class Exchange(Limits):
    """One request and its limits. The body travels beside it, because idle connections still refer to this."""

    method: str
    origin: str
    url: str
    headers: dict[str, str]
    max_bytes: int
    stream: bool

    @property
    def has_key(self) -> bool:
        """Without the key, the target is not Braintrust and the URL's query may be a credential."""
        return "authorization" in self.headers


class Wire(Protocol):
    def send(self, exchange: Exchange, body: bytes | None) -> Any:
        """A `Response`, or an awaitable of one. Raises AttemptError, as does a streamed body."""

    def gunzip(self, packed: bytes, limit: int) -> Any:
        """The unpacked bytes, or an awaitable of them."""
        return gunzip_within(packed, limit)


class WireChoice:
    """Picks the wire for each call of one transport."""

    def __init__(self, config: ClientConfig) -> None:
        if config.base_url is not None:
            raise ValueError("ClientConfig.base_url is for native clients. Give a Braintrust client api_url instead.")
        if config.idempotent_methods:
            raise ValueError(
                "ClientConfig.idempotent_methods is for native clients: each Braintrust operation declares whether "
                "it is safe to repeat. Use call_options(idempotent=True) to vouch for one."
            )
        self._config = config
        #: Replaces the idle timeouts of operations, as it does the timeouts of the default policies.
        self.idle_timeout = env.number("HTTP_TIMEOUT", 0)

    def choose(self, origin: str) -> tuple[Wire, bool]:
        """The wire for a call, and whether the transport may retry on it."""
        raise NotImplementedError
