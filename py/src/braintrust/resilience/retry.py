"""The retry decision. It is pure: the clock's reading and the random draw come in, and only a driver sleeps."""

import enum
import math
import random
from datetime import timezone
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from .failures import FailureKind
from .policies import RetryMode, RetryPolicy

# Not `random.random`: programs that seed it would all retry in step.
system_draw = random.SystemRandom().random


class Stop(str, enum.Enum):
    """Why a failed attempt is not followed by another."""

    PERMANENT = "permanent"
    UNSAFE = "unsafe"
    DISABLED = "disabled"
    ATTEMPTS = "attempts"
    DEADLINE = "deadline"
    RETRY_AFTER = "retry_after"
    BUDGET = "budget"


class Failure(NamedTuple):
    transient: bool
    #: False only when the request provably never left.
    sent: bool
    retry_after: float | None = None
    kind: FailureKind = FailureKind.STATUS


def decide(
    mode: RetryMode,
    policy: RetryPolicy,
    failure: Failure,
    attempts: int,
    time_left: float,
    draw: float,
    enabled: bool = True,
) -> float | Stop:
    """The seconds to wait before the next attempt, or why there is none. `draw` is uniform in [0, 1)."""
    is_chosen = policy.retry_on is not None and failure.kind in policy.retry_on
    if not failure.transient and (not is_chosen or failure.kind is FailureKind.STATUS):
        return Stop.PERMANENT
    if mode is RetryMode.NONE and failure.sent:
        return Stop.UNSAFE
    if not enabled or mode is RetryMode.LOG_INGESTION or not (is_chosen or policy.retry_on is None):
        return Stop.DISABLED
    if attempts >= policy.max_attempts:
        return Stop.ATTEMPTS
    if failure.retry_after is not None:
        return failure.retry_after if failure.retry_after < time_left else Stop.RETRY_AFTER
    delay = backoff(attempts, policy.backoff_factor, policy.max_backoff, draw, policy.backoff_multiplier, policy.jitter)
    return delay if delay < time_left else Stop.DEADLINE


def backoff(
    failures: int, first: float, longest: float, draw: float, multiplier: float = 2.0, jitter: float = 0.5
) -> float:
    """A delay just under a ceiling that grows. The ceiling is clamped first, so late delays differ too."""
    ceiling: float = min(longest, first * float(multiplier) ** min(failures - 1, 60))
    return ceiling * (1 - jitter * (1 - draw))


def parse_retry_after(header: str | None, now: float) -> float | None:
    """The seconds that a `Retry-After` header asks for, or None if it is absent or malformed. `now` is Unix time."""
    if not header:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            date = parsedate_to_datetime(header)
            return max(0.0, date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp() - now)
        except (ValueError, OverflowError):
            return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
