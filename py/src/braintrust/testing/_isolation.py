"""Keeps a test's tracing apart from what is around it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pytest

from braintrust._session.state import flush, isolated
from braintrust.tracing import current
from braintrust.tracing.context import outside_any_trace
from braintrust.tracing.span import Span

from ._early_setup import EarlySetup

if TYPE_CHECKING:
    from braintrust._local.backend import LocalBraintrust

# Settings that would send a test's rows elsewhere, or let it see the developer's outbox or caches.
_CLEARED = ("_URL", "_DIR", "_ORG_NAME", "_PARENT", "_PROJECT", "_PROJECT_ID")


@contextmanager
def made_current(span: Span) -> Iterator[None]:
    """Unlike `with span`, it does not end the span, and `NOOP_SPAN` hides the current one."""
    block = current.enter(span)
    try:
        yield
    finally:
        current.leave(block)


@contextmanager
def local_backend(monkeypatch: pytest.MonkeyPatch, home: str, early: EarlySetup | None) -> Iterator["LocalBraintrust"]:
    from braintrust._local.backend import LocalBraintrust
    from braintrust._local.proxies import bypass_variables

    for name in list(os.environ):
        if name.startswith("BRAINTRUST_") and name.endswith(_CLEARED):
            monkeypatch.delenv(name)
    with LocalBraintrust() as backend:
        for name, value in {**backend.env, **bypass_variables(), "HOME": home, "USERPROFILE": home}.items():
            monkeypatch.setenv(name, value)
        backend.before_read = flush
        # Under a span from outside, such as the one of `--braintrust`, the test's spans would go to the real service.
        with isolated() as state, outside_any_trace():
            if early:
                early.carry_into(state, monkeypatch)
            yield backend
            backend.clear_faults()  # Or stopping the writer would wait out a scripted outage.
