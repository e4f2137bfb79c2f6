import pytest

from braintrust.prompts import cache
from braintrust.testing.faults import Status
from stored_prompts import Shelf


@pytest.fixture
def shelf(braintrust_local):
    with Shelf(braintrust_local) as shelf:
        yield shelf


@pytest.fixture
def outage(braintrust_local):
    """Makes everything answer 503, with no wait between attempts."""
    return lambda: braintrust_local.fault("*", Status(503, {"Retry-After": "0"}), times=None)


@pytest.fixture
def restart(monkeypatch):
    """Empties the memory caches, as a new process would find them."""

    def restart():
        for kind in list(cache.CACHES):
            monkeypatch.setitem(cache.CACHES, kind, cache.Cache(kind))

    restart()
    return restart
