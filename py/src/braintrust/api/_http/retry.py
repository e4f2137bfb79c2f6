"""The retry decision. It is pure: the clock's reading and the random draw come in, and only the transport sleeps."""

import enum
import math
import random
from datetime import timezone
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from braintrust.api.policies import RetryMode, RetryPolicy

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


def is_repeatable(mode: RetryMode, failure: Failure) -> bool:
    return failure.transient and (mode is not RetryMode.NONE or not failure.sent)


def decide(
    mode: RetryMode, policy: RetryPolicy, failure: Failure, attempts: int, time_left: float, draw: float
) -> float | Stop:
    """The seconds to wait before the next attempt, or why there is none. `draw` is uniform in [0, 1)."""
    if not failure.transient:
        return Stop.PERMANENT
    if not is_repeatable(mode, failure):
        return Stop.UNSAFE
    if mode is RetryMode.LOG_INGESTION:
        return Stop.DISABLED
    if attempts >= policy.max_attempts:
        return Stop.ATTEMPTS
    if failure.retry_after is not None:
        return failure.retry_after if failure.retry_after < time_left else Stop.RETRY_AFTER
    delay = backoff(attempts, policy.backoff_factor, policy.max_backoff, draw)
    return delay if delay < time_left else Stop.DEADLINE


def backoff(failures: int, first: float, longest: float, draw: float) -> float:
    """A delay in the upper half of a ceiling that doubles. The ceiling is clamped first, so late delays differ too."""
    ceiling = min(longest, first * 2.0 ** min(failures - 1, 60))
    return ceiling * (1 + draw) / 2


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
