"""The circuit breaker, which fails calls at once while an operation is known to be down."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Literal, NamedTuple

from braintrust._runtime.process import ForkSafeLock, reset_after_fork

from .failures import FailureKind, checked_kinds
from .policies import require_count, require_seconds
from .retry import Failure

BreakerState = Literal["closed", "open", "half_open"]
#: An origin and an operation id.
CircuitKey = tuple[str, str]


class Ticket:
    """Admission of one call. A result counts only in the period that admitted it, so a straggler is no probe."""

    __slots__ = ("is_probe", "key", "period")

    def __init__(self, key: CircuitKey, period: int, is_probe: bool) -> None:
        self.key, self.period, self.is_probe = key, period, is_probe


class Refusal(NamedTuple):
    wait: float
    last_failure: BaseException | None


@dataclass
class _Circuit:
    period: int = 0
    failures: int = 0
    #: Zero while closed.
    open_for: float = 0.0
    open_until: float = 0.0
    probing: bool = False
    last_failure: BaseException | None = None


class CircuitBreaker:
    """Opens after `failures` failed calls in a row, for `open_for` seconds doubling to `max_open_for`.

    After the wait, one call probes. `trip_on` names the kinds of failure that count; None is every failure that may
    pass. A 4xx never counts. Give one instance to several clients to share it.
    """

    def __init__(
        self,
        failures: int = 5,
        open_for: float = 5.0,
        max_open_for: float = 30.0,
        *,
        trip_on: Set[FailureKind | str] | None = None,
    ) -> None:
        self.trip_on = checked_kinds("trip_on", trip_on)
        require_count("failures", failures)
        require_seconds("open_for", open_for)
        require_seconds("max_open_for", max_open_for)
        if max_open_for < open_for:
            raise ValueError(f"max_open_for ({max_open_for}) must not be below open_for ({open_for})")
        self._failures = failures
        self._open_for = open_for
        self._max_open_for = max_open_for
        self._circuits: dict[CircuitKey, _Circuit] = {}
        # Reentrant, because the collector may end a dropped stream's call at any moment.
        self._lock = ForkSafeLock()
        reset_after_fork(self)

    def _after_fork(self) -> None:
        for circuit in self._circuits.values():
            circuit.probing = False

    def counts(self, failure: Failure, status: int | None) -> bool:
        """Whether a call that ended in `failure` is a sign that the server is down."""
        if status is not None and (status < 500 or not failure.transient):
            return False
        if self.trip_on is not None:
            return failure.kind in self.trip_on
        # A wait in our own queue says nothing about the server.
        return failure.transient and failure.kind is not FailureKind.POOL_TIMEOUT

    def admit(self, key: CircuitKey, now: float) -> Ticket | Refusal:
        if key not in self._circuits:
            return Ticket(key, 0, False)
        with self._lock:
            circuit = self._circuits[key]
            if not circuit.open_for:
                return Ticket(key, circuit.period, False)
            if circuit.probing or now < circuit.open_until:
                return Refusal(max(0.0, circuit.open_until - now), circuit.last_failure)
            circuit.probing = True
            return Ticket(key, circuit.period, True)

    def succeed(self, ticket: Ticket) -> BreakerState | None:
        """Record that the server answered. Returns the new state, if it changed."""
        if ticket.key not in self._circuits:
            return None
        with self._lock:
            circuit = self._circuits[ticket.key]
            if circuit.period != ticket.period:
                return None
            circuit.failures = 0
            if not ticket.is_probe:
                return None
            self._circuits[ticket.key] = _Circuit(circuit.period + 1)
            return "closed"

    def fail(self, ticket: Ticket, error: BaseException, now: float) -> BreakerState | None:
        """Record that the call failed for good. Returns the new state, if it changed."""
        with self._lock:
            circuit = self._circuits.setdefault(ticket.key, _Circuit())
            if circuit.period != ticket.period:
                return None
            circuit.failures += 1
            if not ticket.is_probe and circuit.failures < self._failures:
                return None
            wait = min(self._max_open_for, circuit.open_for * 2 or self._open_for)
            self._circuits[ticket.key] = _Circuit(circuit.period + 1, 0, wait, now + wait, last_failure=error)
            return "open"

    def abandon(self, ticket: Ticket) -> None:
        """Record that the call ended without saying anything about the server, so another may probe."""
        if not ticket.is_probe:
            return
        with self._lock:
            if self._circuits[ticket.key].period == ticket.period:
                self._circuits[ticket.key].probing = False
