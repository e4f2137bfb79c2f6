"""One call from start to end. This is the only retry loop, and it does no I/O: a driver runs its steps."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Set
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from .breaker import BreakerState, CircuitKey, Refusal, Ticket
from .drivers import Flow
from .engine import Engine
from .errors import BraintrustCircuitOpenError, BraintrustTransportError
from .failures import ATTEMPT_TIMEOUTS, AttemptError, FailureKind
from .headers import checked_headers
from .options import CallOptions
from .policies import RetryMode, RetryPolicy
from .retry import Failure, Stop, decide, parse_retry_after

if TYPE_CHECKING:
    from .observers import Audience, CallInfo

_log = logging.getLogger("braintrust.api")
# A request that cannot be repeated only takes a connection that has just proved itself. Servers commonly
# close idle ones after 5 s, and load balancers after 60 s.
MAX_IDLE_AGE = 50.0
MAX_IDLE_AGE_UNSAFE = 2.0
_CLOCK_SLACK = 0.02


class Reply(Protocol):
    @property
    def status(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...


R = TypeVar("R", bound=Reply)


class Call(Generic[R]):
    """A call's admission by the breaker, its attempts, and what the observers hear of both.

    A subclass says how one attempt is sent (`_exchange`), and what the caller gets in the end (`_accept`, `_give_up`).
    """

    _successes = range(100, 400)
    #: If set, an attempt may last as long as it is never silent for that many seconds.
    _idle_timeout: float | None = None
    _may_retry = True
    _attempts = _redirects = 0
    _may_have_arrived = _finished = _is_cut_short = False
    _status: int | None = None
    _failure: Failure | None = None
    _stop: Stop | None = None
    _ticket: Ticket | None = None
    _free_slot: Callable[[], None] | None = None
    _audience: "Audience | None" = None

    def __init__(
        self,
        engine: Engine,
        options: CallOptions,
        operation: str,
        method: str,
        origin: str,
        mode: RetryMode,
        policy: RetryPolicy,
    ) -> None:
        self._engine = engine
        self._options = options
        self._operation = operation
        self._method = method
        self._origin = origin
        self._mode = mode
        self._policy = policy = policy if options.timeout is None else policy.with_timeout(options.timeout)
        self._started = self._attempt_started = now = engine.clock()
        # A caller's deadline is on the real clock, which tests may have replaced in the engine.
        left = math.inf if options.deadline is None else options.deadline - time.monotonic()
        source = engine.config.deadline_source
        if source is not None and not options.delivering and (ambient := source()) is not None:
            left = min(left, ambient)
        self._caller_deadline = now + left
        self._deadline = now + (left if left < policy.max_elapsed_time else policy.max_elapsed_time)

    def _exchange(self) -> Flow[R]:
        """Send the request and follow its redirects. Raises AttemptError."""
        raise NotImplementedError

    def _accept(self, reply: R) -> R:
        """Hand over a success, and call `_finish` now or when its body ends."""
        raise NotImplementedError

    def _give_up(self, outcome: R | AttemptError, failure: Failure, stop: Stop) -> R:
        """Call `_finish` with the caller's error, and raise it or return the failing reply."""
        raise NotImplementedError

    def _unsent(self, error_type: type[BraintrustTransportError], reason: str, **fields: Any) -> BaseException:
        """The error for a call that makes no attempt."""
        raise NotImplementedError

    def _describe(self) -> "CallInfo":
        raise NotImplementedError

    def _discard(self, reply: R) -> Flow[None]:
        """Let go of a failing reply before the next attempt."""
        yield from ()

    def _retryable_statuses(self) -> Set[int]:
        return self._policy.retryable_statuses

    def run(self, attempt: Flow[R] | None = None) -> Flow[R]:
        """The whole call, or the rest of it, given the rest of an `attempt` that is under way."""
        engine = self._engine
        try:
            if attempt is None:
                self._admit()
            while True:
                outcome: R | AttemptError
                try:
                    if attempt is None:
                        self._attempts += 1
                        self._attempt_started = now = engine.clock()
                        if engine.slots is not None:
                            self._free_slot = yield partial(engine.slots.acquire, self._origin, self._deadline - now)
                    outcome = yield from attempt or self._exchange()
                except AttemptError as error:
                    outcome = error
                else:
                    if outcome.status in self._successes:
                        self._status, self._failure = outcome.status, None
                        return self._accept(outcome)
                attempt = None
                failure = self._note_failure(outcome)
                delay = self._next_delay(failure)
                self._log_decision(failure, delay)
                if isinstance(delay, Stop):
                    self._stop = delay
                    return self._give_up(outcome, failure._replace(sent=self._may_have_arrived), delay)
                self._report("attempt_finished", self._outcome(), self._attempt_started, delay)
                if not isinstance(outcome, AttemptError):
                    yield from self._discard(outcome)
                self._release_slot()
                yield partial(engine.sleep, delay)
        except BaseException:
            self._abandon()
            raise

    def _admit(self) -> None:
        config = self._engine.config
        if config.observers:
            from .observers import Audience

            self._audience = Audience(config.observers, self._describe())
            self._audience.tell("call_started")
        if self._deadline <= self._started:
            self._failure = Failure(True, False, kind=FailureKind.DEADLINE)
            self._abandon("transport_error")
            raise self._unsent(BraintrustTransportError, "the deadline had already passed", kind=FailureKind.DEADLINE)
        if config.breaker is not None and not self._options.delivering and self._mode is not RetryMode.LOG_INGESTION:
            ticket = config.breaker.admit(self._circuit(), self._started)
            if isinstance(ticket, Refusal):
                probe = f"the next probe is in {ticket.wait:.1f} s" if ticket.wait else "a probe is under way"
                reason = f"not sent, because recent calls failed; {probe}"
                note = f"The last failure: {ticket.last_failure}".rstrip(".")
                self._abandon("circuit_open")
                raise self._unsent(BraintrustCircuitOpenError, reason, note=note) from ticket.last_failure
            self._ticket = ticket
            if ticket.is_probe:
                self._announce("half_open")
        if config.retry_budget is not None:
            config.retry_budget.earn(self._origin)

    def _circuit(self) -> CircuitKey:
        key = self._engine.config.breaker_key
        if callable(key):
            return "", key(self._describe())
        return self._origin, self._operation if key == "operation" else ""

    def _attempt_limits(self) -> tuple[float, float, float, float]:
        """The fields of `Limits` for an attempt that starts now."""
        now, idle = self._engine.clock(), self._idle_timeout
        if idle is None:
            idle, left = self._policy.timeout, self._deadline - now
            allowed = idle if idle < left else left
        else:
            allowed = left = self._caller_deadline - now
        self._is_cut_short = left < idle - _CLOCK_SLACK
        max_idle_age = MAX_IDLE_AGE_UNSAFE if self._mode is RetryMode.NONE else MAX_IDLE_AGE
        if self._failure is not None and self._status is None:
            max_idle_age = 0  # What broke one pooled connection has usually broken the others.
        return time.monotonic() + allowed, self._engine.config.connect_timeout, idle, max_idle_age

    def _attempt_headers(self, deadline: float, allow_authorization: bool = False) -> dict[str, str]:
        """The headers that may differ between calls and attempts."""
        config, headers = self._engine.config, {}
        for provider in config.header_providers:
            headers.update(checked_headers(provider(), allow_authorization))
        if self._audience is not None:
            headers.update(self._audience.headers())
        if self._options.headers:
            headers.update(self._options.headers)
        if config.deadline_header and deadline != math.inf:
            headers[config.deadline_header] = str(max(1, int((deadline - time.monotonic()) * 1000)))
        return headers

    def _note_failure(self, outcome: R | AttemptError) -> Failure:
        if isinstance(outcome, AttemptError):
            is_late = self._is_cut_short and self._engine.clock() >= self._deadline - _CLOCK_SLACK
            if is_late and outcome.kind in ATTEMPT_TIMEOUTS:
                outcome.kind = FailureKind.DEADLINE
            self._status, failure = None, Failure(outcome.transient, outcome.sent, kind=outcome.kind)
        else:
            retry_after = parse_retry_after(outcome.headers.get("retry-after"), time.time())
            self._status, failure = (
                outcome.status,
                Failure(outcome.status in self._retryable_statuses(), True, retry_after),
            )
        self._failure = failure
        self._may_have_arrived |= failure.sent
        return failure

    def _next_delay(self, failure: Failure) -> float | Stop:
        engine, options = self._engine, self._options
        now = engine.clock()
        if self._idle_timeout is not None:
            # A transfer may take any time, so only the waits between its attempts use up the policy's.
            self._deadline = min(self._caller_deadline, self._deadline + now - self._attempt_started)
        enabled = self._may_retry and not options.delivering and options.idempotent is not False
        delay = decide(self._mode, self._policy, failure, self._attempts, self._deadline - now, engine.draw(), enabled)
        budget = engine.config.retry_budget
        # A server that paces its clients is alive, and has asked for this retry.
        paced = self._status == 429 and bool(failure.retry_after)
        if isinstance(delay, Stop) or budget is None or paced or budget.spend(self._origin):
            return delay
        return Stop.BUDGET

    def _log_decision(self, failure: Failure, delay: float | Stop) -> None:
        if _log.isEnabledFor(logging.DEBUG) and not (self._audience and self._audience.writes_to(_log)):
            why = f"HTTP {self._status}" if self._status else failure.kind.value
            then = f"no retry ({delay.value})" if isinstance(delay, Stop) else f"retrying in {delay:.2f} s"
            _log.debug("%s at %s: attempt %d failed (%s); %s", self._operation, self._origin, self._attempts, why, then)

    def _finish(self, error: BaseException | None = None) -> None:
        """End the call with its last attempt. `error` stands for that attempt's failure, if it had one."""
        if self._finished:
            return
        self._finished = True
        if self._free_slot is not None:
            self._release_slot()
        if self._audience is None:
            return self._tell_breaker(error)
        self._report("attempt_finished", self._outcome(), self._attempt_started)
        self._tell_breaker(error)
        self._report("call_finished", self._outcome(), self._started)

    def _abandon(self, outcome: str = "interrupted") -> None:
        """End the call without having learned anything about the server."""
        if self._finished:
            return
        self._finished = True
        self._release_slot()
        if self._ticket is not None and (breaker := self._engine.config.breaker):
            breaker.abandon(self._ticket)
        self._report("call_finished", outcome, self._started)

    def _tell_breaker(self, error: BaseException | None) -> None:
        breaker, ticket, failure = self._engine.config.breaker, self._ticket, self._failure
        if breaker is None or ticket is None:
            return
        self._ticket = None
        if failure is not None and error is not None and breaker.counts(failure, self._status):
            self._announce(breaker.fail(ticket, error, self._engine.clock()))
        elif self._status is not None:
            if state := breaker.succeed(ticket):
                self._announce(state)
        else:
            breaker.abandon(ticket)

    def _take_slot(self) -> Callable[[], None] | None:
        """The function that frees the slot. It is taken in one step, because two threads may close a stream at once."""
        return vars(self).pop("_free_slot", None) if self._free_slot else None

    def _release_slot(self) -> None:
        if free := self._take_slot():
            free()

    def _outcome(self) -> str:
        return "success" if self._failure is None else "http_error" if self._status else "transport_error"

    def _report(self, event: str, outcome: str, since: float, retry_in: float | None = None) -> None:
        if self._audience is not None:
            duration = self._engine.clock() - since
            skipped = self._stop.value if self._stop else None
            kind = self._failure.kind if self._failure else None
            fields = (outcome, self._status, duration, self._attempts, retry_in, skipped, kind, self._redirects)
            self._audience.tell_result(event, *fields)

    def _announce(self, state: BreakerState | None) -> None:
        if state is not None and self._audience is not None:
            self._audience.tell("breaker_changed", state)
