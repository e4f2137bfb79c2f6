"""Overrides for the calls made in a `with` block."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from .headers import checked_headers
from .policies import require_seconds


class CallOptions(NamedTuple):
    #: A reading of `time.monotonic()`.
    deadline: float | None = None
    timeout: float | None = None
    idempotent: bool | None = None
    headers: Mapping[str, str] | None = None
    #: The caller is the background writer, which owns the retry loop.
    delivering: bool = False
    route: str | None = None


_NO_OPTIONS = CallOptions()
current_options: ContextVar[CallOptions] = ContextVar("braintrust_call_options", default=_NO_OPTIONS)


@contextmanager
def call_options(
    *,
    deadline: float | None = None,
    timeout: float | None = None,
    idempotent: bool | None = None,
    headers: Mapping[str, str] | None = None,
    route: str | None = None,
) -> Iterator[None]:
    """Override every call in the block, high-level ones included. Background delivery is not affected.

    `deadline` is the seconds, from entering the block, by which all its calls end; a nested one only shrinks it.
    `timeout` bounds each attempt. `idempotent=True` vouches that a write is safe to send again, and
    `idempotent=False` stops all retries, even of a read. `headers` never go to object storage or another origin.
    `route` is a template such as `/users/{id}`. It names the calls of native clients and of `client.request`, in
    telemetry and for the breaker.
    """
    options = current_options.get()
    if deadline is not None:
        require_seconds("deadline", deadline)
        end = time.monotonic() + deadline
        options = options._replace(deadline=end if options.deadline is None else min(end, options.deadline))
    if timeout is not None:
        require_seconds("timeout", timeout)
        options = options._replace(timeout=timeout)
    if idempotent is not None:
        options = options._replace(idempotent=idempotent)
    if headers:
        options = options._replace(headers={**(options.headers or {}), **checked_headers(headers)})
    if route is not None:
        if not isinstance(route, str) or not route:
            raise ValueError(f"route must be a template such as '/users/{{id}}', got {route!r}")
        options = options._replace(route=route)
    with _applied(options):
        yield


def delivery_options() -> AbstractContextManager[None]:
    """Calls in the block get one attempt, pass the breaker, and ignore the options around the block."""
    return _applied(CallOptions(delivering=True))


def time_left() -> float | None:
    """The seconds until the current deadline, if there is one."""
    deadline = current_options.get().deadline
    return None if deadline is None else deadline - time.monotonic()


@contextmanager
def _applied(options: CallOptions) -> Iterator[None]:
    token = current_options.set(options)
    try:
        yield
    finally:
        current_options.reset(token)
