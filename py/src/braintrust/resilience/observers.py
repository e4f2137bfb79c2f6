"""Hooks that see every call and attempt, and the one that writes them to `logging`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .breaker import BreakerState
from .failures import FailureKind
from .headers import checked_headers

Outcome = Literal["success", "http_error", "transport_error", "circuit_open", "interrupted"]
_log = logging.getLogger("braintrust.api")


@dataclass(frozen=True, eq=False)
class CallInfo:
    """One logical call. Only `url` can hold user data, so every other field can label a metric."""

    #: A REST operation's id. For a native client, the route if there is one, else the method.
    operation: str
    method: str
    origin: str
    service: str = ""
    route: str | None = None
    #: Without credentials and query values. The REST clients give the path's template.
    url: str = field(default="", repr=False)
    #: Headers added here in `call_started` go with every attempt, except to object storage.
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    #: Where an observer keeps its own state for the call, with itself as the key.
    state: dict[object, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Result:
    """How an attempt or a whole call ended."""

    outcome: Outcome
    status: int | None
    #: Seconds.
    duration: float
    #: Attempts made so far.
    attempts: int
    #: The seconds until the next attempt, if there is one.
    retry_in: float | None = None
    #: Why there is none: permanent, unsafe, disabled, attempts, deadline, retry_after or budget.
    retry_skipped: str | None = None
    failure: FailureKind | None = None
    #: Redirects followed so far.
    redirects: int = 0


class Observer:
    """Override what you need. Methods run on the calling thread, and an exception in one never fails the call."""

    def call_started(self, call: CallInfo) -> None:
        pass

    def attempt_finished(self, call: CallInfo, result: Result) -> None:
        pass

    def call_finished(self, call: CallInfo, result: Result) -> None:
        pass

    def breaker_changed(self, call: CallInfo, state: BreakerState) -> None:
        pass


class LoggingObserver(Observer):
    """Writes each attempt, call and breaker change at debug level, by default to the `braintrust.api` logger."""

    def __init__(self, logger: logging.Logger = _log) -> None:
        self.logger = logger

    def attempt_finished(self, call: CallInfo, result: Result) -> None:
        self.logger.debug("%s at %s: attempt finished: %s", call.operation, call.origin, result)

    def call_finished(self, call: CallInfo, result: Result) -> None:
        self.logger.debug("%s at %s: call finished: %s", call.operation, call.origin, result)

    def breaker_changed(self, call: CallInfo, state: BreakerState) -> None:
        self.logger.debug("%s at %s: circuit is now %s", call.operation, call.origin, state)


class Audience:
    """Tells the observers about one call."""

    def __init__(self, observers: Sequence[Observer], call: CallInfo) -> None:
        self._observers = observers
        self.call = call

    def writes_to(self, logger: logging.Logger) -> bool:
        return any(isinstance(each, LoggingObserver) and each.logger is logger for each in self._observers)

    def tell(self, event: str, *details: object) -> None:
        for observer in self._observers:
            try:
                getattr(observer, event)(self.call, *details)
            except Exception:
                _log.warning("%s.%s failed", type(observer).__name__, event, exc_info=True)

    def tell_result(self, event: str, *fields: Any) -> None:
        self.tell(event, Result(*fields))

    def headers(self) -> dict[str, str]:
        try:
            return checked_headers(self.call.headers)
        except ValueError as error:
            _log.warning("Headers from an observer were left out: %s", error)
            return {}
