"""What a flush reports."""

import contextlib
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from braintrust._runtime import env
from braintrust.api.errors import BraintrustAPIError

from .protocols import Destination

log = logging.getLogger("braintrust")


@dataclass(frozen=True)
class FlushResult:
    """Counts of rows since the process started. An attachment counts as a row, and so does an update after a flush."""

    delivered: int = 0
    #: Still being tried.
    pending: int = 0
    #: Refused by the server, and kept in the outbox with the reason.
    rejected: int = 0
    #: Gone: there was no room for them, or their file was damaged.
    dropped: int = 0
    #: The latest reason why a row is not delivered.
    error: BaseException | None = None

    @property
    def ok(self) -> bool:
        return not (self.pending or self.rejected or self.dropped)

    def since(self, earlier: "FlushResult") -> "FlushResult":
        """The counts without those of an earlier result."""
        counts = {name: getattr(self, name) - getattr(earlier, name) for name in ("delivered", "rejected", "dropped")}
        return replace(self, **counts)

    def raise_unless_ok(self, subject: str) -> "FlushResult":
        if not self.ok:
            raise BraintrustDeliveryError(subject, self) from self.error
        return self


def total(results: Iterable[FlushResult]) -> FlushResult:
    delivered = pending = rejected = dropped = 0
    error = None
    for result in results:
        delivered += result.delivered
        pending += result.pending
        rejected += result.rejected
        dropped += result.dropped
        error = result.error or error
    return FlushResult(delivered, pending, rejected, dropped, error)


class Tallies:
    """What became of each destination's rows. Only the loop changes it, and any thread may read it."""

    def __init__(self) -> None:
        self._results: dict[object, FlushResult] = {}
        self._counted: set[int] = set()

    def add(self, destination: Destination | None, **counts: Any) -> None:
        key = destination.keys[0] if destination else None
        self._results[key] = total((self._results.get(key, FlushResult()), FlushResult(**counts)))

    def delivered(self, destination: Destination, rows: Iterable[int]) -> None:
        """A span's start and end may be sent apart, by chance, and still count as one row."""
        salt = hash(destination.keys[0])
        new = {row ^ salt for row in rows} - self._counted
        if len(self._counted) > 20_000:
            self.count_anew()
        self._counted |= new
        self.add(destination, delivered=len(new))

    def count_anew(self) -> None:
        self._counted = set()

    def result(self, keys: Iterable[object] | None) -> FlushResult:
        results = self._results
        return total(results[key] for key in (list(results) if keys is None else keys) if key in results)


class RegistrationError(BraintrustAPIError, ValueError):
    """An experiment cannot be registered, and trying again would not help or would not be safe."""


class BraintrustDeliveryError(BraintrustAPIError):
    """Logged rows did not arrive. The attributes are the counts of a `FlushResult`, and the cause is its error."""

    def __init__(self, subject: str, result: FlushResult) -> None:
        self.delivered = result.delivered
        self.pending = result.pending
        self.rejected = result.rejected
        self.dropped = result.dropped
        self.transient = not (result.rejected or result.dropped)
        counts = ", ".join(f"{n} {name}" for name in ("pending", "rejected", "dropped") if (n := getattr(self, name)))
        cause = result.error or "the wait ended before the server answered"
        super().__init__(f"Rows for {subject} did not arrive ({counts}; {self.delivered} delivered): {cause}")


class Warnings:
    """Warns about each topic at most once a period, so that an outage does not flood the host's log."""

    def __init__(self) -> None:
        self._period = env.number("QUEUE_DROP_LOGGING_PERIOD", 60)
        self._quiet_until: dict[object, float] = {}

    def warn(self, topic: object, message: str, *details: object) -> None:
        now = time.monotonic()
        if now >= self._quiet_until.get(topic, 0):
            self._quiet_until[topic] = now + self._period
            # The program's own handlers run here, on a thread that has to go on.
            with contextlib.suppress(Exception):
                log.warning(message, *details)
