"""The object that every request goes through: one connection pool and its resilience settings."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from braintrust._runtime import env
from braintrust.api.config import ClientConfig
from braintrust.api.options import current_options
from braintrust.api.policies import RetryMode, RetryPolicy

from .call import Call
from .messages import Request, Response
from .operation import Operation
from .retry import system_draw
from .slots import Slots
from .wire.selection import Wires

if TYPE_CHECKING:
    import requests
    from requests.adapters import BaseAdapter


class Transport:
    """One connection pool and its resilience settings. Safe to share between threads, clients and forks."""

    def __init__(
        self,
        *,
        session: "requests.Session | None" = None,
        adapter: "BaseAdapter | None" = None,
        enable_sdk_retries: bool | None = None,
        config: ClientConfig | None = None,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
        draw: Callable[[], float] = system_draw,
    ) -> None:
        self.config = config = config or ClientConfig()
        self.clock = clock
        self.sleep = sleep
        self.draw = draw
        self.wires = Wires(config, session, adapter, enable_sdk_retries)
        self.slots = Slots(config.max_concurrency) if config.max_concurrency else None
        #: Replaces the idle timeouts of operations, as it does the timeouts of the default policies.
        self.idle_timeout = env.number("HTTP_TIMEOUT", 0)
        self._slow_read = config.slow_read_policy or RetryPolicy.for_mode(RetryMode.SAFE_READ, slow=True)
        unsafe = RetryPolicy.for_mode(RetryMode.NONE)
        self._policies = {
            RetryMode.SAFE_READ: config.read_policy or RetryPolicy.for_mode(RetryMode.SAFE_READ),
            RetryMode.IDEMPOTENT_WRITE: config.idempotent_write_policy
            or RetryPolicy.for_mode(RetryMode.IDEMPOTENT_WRITE),
            # The further attempts are for requests that never left, and share the one attempt's time.
            RetryMode.NONE: config.unsafe_policy
            or replace(unsafe, max_attempts=4, max_elapsed_time=math.nextafter(unsafe.timeout, math.inf)),
            RetryMode.LOG_INGESTION: config.ingestion_policy or RetryPolicy.for_mode(RetryMode.LOG_INGESTION),
        }

    def policy(self, operation: Operation, mode: RetryMode) -> RetryPolicy:
        return self._slow_read if operation.slow else self._policies[mode]

    def send(self, request: Request) -> Response:
        """Return a 2xx response or raise a BraintrustAPIError."""
        return Call(self, request, current_options.get()).run()

    def close(self) -> None:
        """Close the pooled connections. An injected session or adapter stays the caller's."""
        self.wires.close()

    def __enter__(self) -> "Transport":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
