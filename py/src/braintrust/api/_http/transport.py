"""The object that every request goes through: one connection pool and its resilience settings."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from braintrust.resilience.config import ClientConfig
from braintrust.resilience.drivers import run
from braintrust.resilience.engine import Engine
from braintrust.resilience.retry import system_draw

from .call import RestCall
from .messages import Request, Response
from .wire.selection import Wires

if TYPE_CHECKING:
    import requests
    from requests.adapters import BaseAdapter


class Transport(Engine):
    """One connection pool and its resilience settings. Safe to share between threads, clients and forks."""

    def __init__(
        self,
        *,
        session: "requests.Session | None" = None,
        adapter: "BaseAdapter | None" = None,
        enable_sdk_retries: bool | None = None,
        config: ClientConfig | None = None,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], object] | None = None,
        draw: Callable[[], float] = system_draw,
    ) -> None:
        super().__init__(config, clock=clock, sleep=sleep, draw=draw)
        self.wires = Wires(self.config, session, adapter, enable_sdk_retries)

    def send(self, request: Request) -> Response:
        """Return a 2xx response or raise a BraintrustAPIError."""
        return run(RestCall(self, self.wires, request).run())

    def close(self) -> None:
        """Close the pooled connections; a later call opens new ones. An injected session or adapter stays open."""
        self.wires.close()

    def __enter__(self) -> "Transport":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
