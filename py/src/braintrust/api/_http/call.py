"""One call from start to end. This is the transport's only retry loop."""

import math
import time
from functools import lru_cache
from typing import TYPE_CHECKING

from braintrust._runtime.about import NAME, VERSION
from braintrust.api.breaker import BreakerState, Refusal, Ticket
from braintrust.api.errors import BraintrustAPIError, BraintrustCircuitOpenError, BraintrustTransportError
from braintrust.api.options import CallOptions
from braintrust.api.policies import RetryMode

from . import failures
from .headers import checked_headers
from .messages import Request, Response
from .redirects import send_following
from .retry import Failure, Stop, decide, is_repeatable
from .routing import origin_of
from .slots import NoSlotError
from .wire.exchange import Exchange, Wire, WireError

if TYPE_CHECKING:
    from braintrust.api.observers import Audience

    from .transport import Transport

_BASE_HEADERS = {"user-agent": f"{NAME}/{VERSION}", "accept-encoding": "gzip"}
# A request that cannot be repeated only takes a connection that has just proved itself. Servers commonly
# close idle ones after 5 s, and load balancers after 60 s.
_MAX_IDLE_AGE = 50.0
_MAX_IDLE_AGE_UNSAFE = 2.0


@lru_cache(maxsize=256)
def _origin_of_prefix(prefix: str) -> str | None:
    return origin_of(prefix)


class Call:
    """One logical call: its admission by the breaker, its attempts, and what the observers hear of both."""

    def __init__(self, transport: "Transport", request: Request, options: CallOptions) -> None:
        self._transport = transport
        self._request = request
        self._options = options
        operation = request.operation
        origin = _origin_of_prefix("/".join(request.url.split("/", 3)[:3]))
        if origin is None:
            raise self._unsent(BraintrustTransportError, "the URL is not an HTTP URL", transient=False)
        self._origin = origin
        mode = operation.retry_mode
        if options.idempotent and mode is RetryMode.NONE:
            mode = RetryMode.IDEMPOTENT_WRITE
        self._mode = mode
        policy = transport.policy(operation, mode)
        self._policy = policy if options.timeout is None else policy.with_timeout(options.timeout)
        self._started = now = transport.clock()
        # A caller's deadline is on the real clock, which tests may have replaced in the transport.
        self._caller_deadline = math.inf if options.deadline is None else now + options.deadline - time.monotonic()
        self._deadline = min(self._caller_deadline, now + self._policy.max_elapsed_time)
        self._attempts = 0
        self._may_have_arrived = False
        self._last: Response | WireError | None = None
        self._stop: Stop | None = None
        self._audience: Audience | None = None

    def run(self) -> Response:
        observers = self._transport.config.observers
        if not observers:
            return self._guarded()
        from braintrust.api.observers import Audience

        operation = self._request.operation
        audience = self._audience = Audience(observers, operation.id, operation.method, self._origin)
        audience.tell("call_started")
        outcome = "interrupted"
        try:
            response = self._guarded()
            outcome = "success"
            return response
        except BraintrustAPIError as error:
            outcome = "circuit_open" if isinstance(error, BraintrustCircuitOpenError) else _outcome(self._last)
            raise
        finally:
            self._report("call_finished", outcome, self._started, None)

    def _guarded(self) -> Response:
        """Run the attempts under the breaker, which hears the call's final outcome once."""
        transport = self._transport
        if self._deadline <= self._started:
            raise self._unsent(BraintrustTransportError, "the deadline had already passed")
        breaker = transport.config.breaker
        if breaker is None or self._options.delivering or self._mode is RetryMode.LOG_INGESTION:
            return self._attempt_until_done()
        ticket = breaker.admit((self._origin, self._request.operation.id), self._started)
        if isinstance(ticket, Refusal):
            probe = f"the next probe is in {ticket.wait:.1f} s" if ticket.wait else "a probe is under way"
            reason = f"not sent, because recent calls failed; {probe}"
            note = f"The last failure: {ticket.last_failure}".rstrip(".")
            raise self._unsent(BraintrustCircuitOpenError, reason, note=note) from ticket.last_failure
        try:
            if ticket.is_probe:
                self._announce("half_open")
            response = self._attempt_until_done()
        except BaseException as error:
            self._record_failure(ticket, error)
            raise
        self._announce(breaker.succeed(ticket))
        return response

    def _record_failure(self, ticket: Ticket, error: BaseException) -> None:
        breaker = self._transport.config.breaker
        assert breaker is not None
        last = self._last
        if not isinstance(error, BraintrustAPIError) or isinstance(last, NoSlotError):
            breaker.abandon(ticket)
        elif isinstance(last, Response) and (last.status < 500 or not error.transient):
            self._announce(breaker.succeed(ticket))
        elif error.transient:
            self._announce(breaker.fail(ticket, error, self._transport.clock()))
        else:
            breaker.abandon(ticket)

    def _attempt_until_done(self) -> Response:
        transport, request = self._transport, self._request
        wire, retries = transport.wires.choose(self._origin)
        retries = retries and not self._options.delivering and self._options.idempotent is not False
        if transport.config.retry_budget is not None:
            transport.config.retry_budget.earn(self._origin)
        while True:
            began = transport.clock()
            self._attempts += 1
            outcome = self._last = self._attempt(wire, began)
            if isinstance(outcome, Response) and 200 <= outcome.status < 300:
                self._report("attempt_finished", "success", began, None)
                if outcome.stream is not None:
                    outcome.stream = failures.guard_stream(request, outcome.stream, self._attempts)
                return outcome
            failure = failures.describe(request, outcome, self._policy)
            self._may_have_arrived |= failure.sent
            if request.operation.idle_timeout is not None:
                # A transfer may take any time, so only the waits between its attempts use up the policy's.
                self._deadline = min(self._caller_deadline, self._deadline + transport.clock() - began)
            delay = self._next_delay(outcome, failure, retries)
            if isinstance(delay, Stop):
                self._stop = delay
                self._report("attempt_finished", _outcome(outcome), began, None)
                overall = failure._replace(sent=self._may_have_arrived)
                error = failures.to_error(request, outcome, overall, self._attempts, delay)
                raise error from error.__cause__
            self._report("attempt_finished", _outcome(outcome), began, delay)
            transport.sleep(delay)

    def _next_delay(self, outcome: Response | WireError, failure: Failure, retries: bool) -> float | Stop:
        transport = self._transport
        if not retries and is_repeatable(self._mode, failure):
            return Stop.DISABLED
        left = self._deadline - transport.clock()
        delay = decide(self._mode, self._policy, failure, self._attempts, left, transport.draw())
        budget = transport.config.retry_budget
        # A server that paces its clients is alive, and has asked for this retry.
        paced = isinstance(outcome, Response) and outcome.status == 429 and bool(failure.retry_after)
        if isinstance(delay, Stop) or budget is None or paced or budget.spend(self._origin):
            return delay
        return Stop.BUDGET

    def _attempt(self, wire: Wire, now: float) -> Response | WireError:
        slots = self._transport.slots
        try:
            if slots is None:
                response = self._exchange(wire)
            else:
                response = slots.run(self._origin, self._deadline - now, lambda: self._exchange(wire))
        except WireError as error:
            return error
        response.request = self._request
        response.attempts = self._attempts
        return response

    def _exchange(self, wire: Wire) -> Response:
        request, config = self._request, self._transport.config
        operation = request.operation
        started = time.monotonic()
        max_idle_age = _MAX_IDLE_AGE_UNSAFE if self._mode is RetryMode.NONE else _MAX_IDLE_AGE
        if isinstance(self._last, WireError):
            max_idle_age = 0  # What broke one pooled connection has usually broken the others.
        if operation.idle_timeout is None:
            idle = self._policy.timeout
            allowed = min(idle, self._deadline - self._transport.clock())
        else:
            idle = self._options.timeout or self._transport.idle_timeout or operation.idle_timeout
            allowed = self._caller_deadline - self._transport.clock()
        exchange = Exchange(
            operation.method,
            self._origin,
            request.url,
            self._headers(),
            started + allowed,
            config.connect_timeout,
            idle,
            max_idle_age,
            config.max_response_bytes,
            request.stream,
        )
        return send_following(wire, exchange, request.body, operation.retry_mode is RetryMode.SAFE_READ)

    def _headers(self) -> dict[str, str]:
        request, config = self._request, self._transport.config
        if request.api_key is None:
            return {**_BASE_HEADERS, **request.headers}
        headers = {**_BASE_HEADERS, **config.headers} if config.headers else dict(_BASE_HEADERS)
        for provider in config.header_providers:
            headers.update(checked_headers(provider()))
        if self._audience is not None:
            headers.update(self._audience.headers())
        if self._options.headers:
            headers.update(self._options.headers)
        headers.update(request.headers)
        headers["authorization"] = "Bearer " + request.api_key
        return headers

    def _unsent(
        self, kind: type[BraintrustTransportError], reason: str, *, transient: bool = True, note: str = ""
    ) -> BraintrustTransportError:
        method, url = self._request.operation.method, self._request.shown_url
        return kind(
            method=method, url=url, attempts=0, retryable=transient, request_sent=False, reason=reason, note=note
        )

    def _report(self, event: str, outcome: str, since: float, retry_in: float | None) -> None:
        if self._audience is not None:
            status = self._last.status if isinstance(self._last, Response) else None
            duration = self._transport.clock() - since
            skipped = self._stop.value if self._stop else None
            self._audience.tell_result(event, outcome, status, duration, self._attempts, retry_in, skipped)

    def _announce(self, state: BreakerState | None) -> None:
        if state is not None and self._audience is not None:
            self._audience.tell("breaker_changed", state)


def _outcome(failed: Response | WireError | None) -> str:
    return "http_error" if isinstance(failed, Response) else "transport_error"
