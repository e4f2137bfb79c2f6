"""The `braintrust_local` fixture. pytest loads this module in every run, so the SDK is imported on first use."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from braintrust._local.backend import LocalBraintrust

    from ._early import EarlySetup

# Settings that would send a test's rows elsewhere, or let it see the developer's outbox or caches.
_CLEARED = ("_URL", "_DIR", "_ORG_NAME", "_PARENT", "_PROJECT", "_PROJECT_ID")
_EARLY: "pytest.StashKey[EarlySetup]" = pytest.StashKey()


def pytest_collection_finish(session: pytest.Session) -> None:
    if "braintrust._session.state" in sys.modules:
        from ._early import EarlySetup

        session.stash[_EARLY] = EarlySetup()


@pytest.fixture
def braintrust_local(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["LocalBraintrust"]:
    """An empty local Braintrust backend that the SDK is pointed at, with fresh SDK state and a temporary home."""
    from braintrust._local.backend import LocalBraintrust
    from braintrust._local.server import HOST
    from braintrust._session.state import flush, isolated
    from braintrust.tracing.context import outside_any_trace

    for name in list(os.environ):
        if name.startswith("BRAINTRUST_") and name.endswith(_CLEARED):
            monkeypatch.delenv(name)
    if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
        monkeypatch.setenv("no_proxy", f"{HOST},{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}")
    home = str(tmp_path_factory.mktemp("braintrust-home"))
    with LocalBraintrust() as backend:
        for name, value in {**backend.env, "HOME": home, "USERPROFILE": home}.items():
            monkeypatch.setenv(name, value)
        backend.before_read = flush
        with isolated() as state, outside_any_trace():
            if early := request.session.stash.get(_EARLY, None):
                early.carry_into(state, monkeypatch)
            yield backend
            backend.clear_faults()  # Or stopping the writer would wait out a scripted outage.
