"""A REST call on the resilience engine: its headers, its redirects and its errors."""

import weakref
from collections.abc import Callable, Set
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from braintrust._runtime.about import NAME, VERSION
from braintrust.resilience.call import Call
from braintrust.resilience.drivers import Flow
from braintrust.resilience.engine import Engine
from braintrust.resilience.errors import BraintrustTransportError, unsent_error
from braintrust.resilience.failures import AttemptError, FailureKind
from braintrust.resilience.options import current_options
from braintrust.resilience.policies import RetryMode
from braintrust.resilience.retry import Failure, Stop
from braintrust.resilience.urls import request_origin

from . import failures
from .messages import Request, Response, Stream
from .redirects import send_following
from .wire.exchange import Exchange, WireChoice

if TYPE_CHECKING:
    from braintrust.resilience.observers import CallInfo

_BASE_HEADERS = {"user-agent": f"{NAME}/{VERSION}", "accept-encoding": "gzip"}


class RestCall(Call[Response]):
    _successes = range(200, 300)

    def __init__(self, engine: Engine, wires: WireChoice, request: Request) -> None:
        self._request = request
        operation, options = request.operation, current_options.get()
        origin = request_origin(request.url)
        if origin is None:
            kind = FailureKind.INVALID_REQUEST
            raise self._unsent(BraintrustTransportError, "the URL is not an HTTP URL", retryable=False, kind=kind)
        mode = operation.retry_mode
        if options.idempotent and mode is RetryMode.NONE:
            mode = RetryMode.IDEMPOTENT_WRITE
        policy = engine.slow_read_policy if operation.slow else engine.policies[mode]
        super().__init__(engine, options, operation.id, operation.method, origin, mode, policy)
        self._wire, self._may_retry = wires.choose(origin)
        if operation.idle_timeout is not None:
            self._idle_timeout = options.timeout or wires.idle_timeout or operation.idle_timeout

    def _exchange(self) -> Flow[Response]:
        request, config = self._request, self._engine.config
        limits = self._attempt_limits()
        if request.api_key is None:
            headers = {**_BASE_HEADERS, **request.headers}
        else:
            headers = {**_BASE_HEADERS, **config.headers} if config.headers else dict(_BASE_HEADERS)
            headers.update(self._attempt_headers(limits[0]))
            headers.update(request.headers)
            headers["authorization"] = "Bearer " + request.api_key
        exchange = Exchange(
            *limits, True, self._method, self._origin, request.url, headers, config.max_response_bytes, request.stream
        )
        is_read = request.operation.retry_mode is RetryMode.SAFE_READ or self._method == "GET"
        return send_following(self._wire, exchange, request.body, is_read, config.max_redirects, self._count_redirect)

    def _count_redirect(self) -> None:
        self._redirects += 1

    def _retryable_statuses(self) -> Set[int]:
        operation = self._request.operation
        statuses = operation.retryable_statuses
        statuses = self._policy.retryable_statuses if statuses is None else statuses
        return statuses - {500} if operation.runs_user_code else statuses

    def _accept(self, reply: Response) -> Response:
        reply.request, reply.attempts = self._request, self._attempts
        if reply.stream is not None:
            reply.stream = self._hand_over(reply.stream)
        self._finish()
        return reply

    def _hand_over(self, stream: Stream) -> Stream:
        """The stream with the client's own errors. It keeps the slot until it ends, fails, is closed or is dropped."""
        close_source, free_slot = stream.close, self._take_slot()
        held = [free_slot] if free_slot else []

        def close() -> None:
            close_source()
            with suppress(IndexError):
                held.pop()()

        chunks = self._guarded(stream.chunks, close, self._request, self._attempts)
        weakref.finalize(chunks, close).atexit = False
        return Stream(chunks, close)

    @staticmethod
    def _guarded(source: Any, close: Callable[[], None], request: Request, attempts: int) -> Any:
        try:
            yield from source
        except AttemptError as broken:
            error = failures.stream_error(request, broken, attempts)
            raise error from error.__cause__
        finally:
            close()

    def _give_up(self, outcome: Response | AttemptError, failure: Failure, stop: Stop) -> Response:
        if isinstance(outcome, Response):
            outcome.request, outcome.attempts = self._request, self._attempts
        error = failures.to_error(self._request, outcome, failure, self._attempts, stop)
        self._finish(error)
        raise error from error.__cause__

    def _unsent(self, error_type: type[BraintrustTransportError], reason: str, **fields: Any) -> BaseException:
        return unsent_error(error_type, self._request.operation.method, self._request.shown_url, reason, **fields)

    def _describe(self) -> "CallInfo":
        from braintrust.resilience.observers import CallInfo

        service, route = self._engine.config.service or "braintrust", self._request.operation.path
        return CallInfo(self._operation, self._method, self._origin, service, route or None, self._origin + route)
