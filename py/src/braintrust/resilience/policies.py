"""What may be sent again, how often and for how long."""

import enum
import math
from collections.abc import Set
from dataclasses import dataclass, replace

from braintrust._runtime import env

from .failures import FailureKind, checked_kinds

DEFAULT_RETRYABLE_STATUSES = frozenset({408, 429, 500, 502, 503, 504})


class RetryMode(str, enum.Enum):
    """An operation's replay safety. It is declared for each operation and never guessed from the verb."""

    #: Reaches the server at most once. Tried again only when the request provably never left.
    NONE = "none"
    SAFE_READ = "safe_read"
    IDEMPOTENT_WRITE = "idempotent_write"
    #: Never retried by the transport: the background writer owns the only loop.
    LOG_INGESTION = "log_ingestion"


@dataclass(frozen=True)
class RetryPolicy:
    """`timeout` bounds one attempt and `max_elapsed_time` the whole call, both in wall-clock seconds."""

    max_attempts: int = 4
    max_elapsed_time: float = 60.0
    timeout: float = 20.0
    retryable_statuses: Set[int] = DEFAULT_RETRYABLE_STATUSES
    backoff_factor: float = 0.5
    max_backoff: float = 10.0
    #: Each wait's ceiling is this many times the last one's, from `backoff_factor` to `max_backoff` seconds.
    backoff_multiplier: float = 2.0
    #: The share of a wait's ceiling that is left to chance, from 0 to 1.
    jitter: float = 0.5
    #: The kinds of failure to retry, or None for every failure that may pass. It makes no unsafe call repeatable.
    retry_on: Set[FailureKind | str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "retryable_statuses", frozenset(self.retryable_statuses))
        require_count("max_attempts", self.max_attempts)
        require_seconds("timeout", self.timeout)
        require_seconds("max_elapsed_time", self.max_elapsed_time)
        require_seconds("backoff_factor", self.backoff_factor, allow_zero=True)
        require_seconds("max_backoff", self.max_backoff, allow_zero=True)
        object.__setattr__(self, "retry_on", checked_kinds("retry_on", self.retry_on))
        if not (isinstance(self.backoff_multiplier, int | float) and 1 <= self.backoff_multiplier <= 1000):
            raise ValueError(f"backoff_multiplier must be from 1 to 1000, got {self.backoff_multiplier!r}")
        if not (isinstance(self.jitter, int | float) and 0 <= self.jitter <= 1):
            raise ValueError(f"jitter must be from 0 to 1, got {self.jitter!r}")
        if not all(isinstance(status, int) and 400 <= status < 600 for status in self.retryable_statuses):
            raise ValueError(f"retryable_statuses must be from 400 to 599, got {set(self.retryable_statuses)}")
        if self.max_attempts > 1 and self.max_elapsed_time <= self.timeout:
            raise ValueError(
                f"max_elapsed_time ({self.max_elapsed_time}) must exceed timeout ({self.timeout}), "
                "or one timed-out attempt leaves no room for a retry"
            )

    @classmethod
    def for_mode(cls, mode: RetryMode, *, slow: bool = False) -> "RetryPolicy":
        """The default policy. `slow` is for reads that run a query. `BRAINTRUST_HTTP_TIMEOUT` replaces the timeout."""
        if mode in (RetryMode.NONE, RetryMode.LOG_INGESTION):
            policy = cls(max_attempts=1, timeout=60.0)
        else:
            policy = cls(max_elapsed_time=180.0, timeout=60.0) if slow else cls()
        timeout = env.number("HTTP_TIMEOUT", 0)
        return policy.with_timeout(timeout) if timeout else policy

    def with_timeout(self, timeout: float) -> "RetryPolicy":
        """A copy with another attempt timeout. A longer one stretches the whole budget in proportion."""
        budget = self.max_elapsed_time * max(1.0, timeout / self.timeout)
        if self.max_attempts > 1:
            budget = max(budget, math.nextafter(timeout, math.inf))  # Rounding can close a narrow gap.
        return replace(self, timeout=timeout, max_elapsed_time=budget)


def require_seconds(name: str, value: float, *, allow_zero: bool = False) -> None:
    if not (isinstance(value, int | float) and math.isfinite(value) and (value > 0 or (allow_zero and value == 0))):
        raise ValueError(f"{name} must be a finite number {'from' if allow_zero else 'above'} 0, got {value!r}")


def require_count(name: str, value: int) -> None:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"{name} must be a whole number from 1, got {value!r}")
