import pytest


@pytest.fixture
def backend(braintrust_local):
    """Reading its rows does not flush, so a test sees only what its own steps delivered."""
    braintrust_local.before_read = None
    return braintrust_local


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("braintrust._delivery.health.FIRST_BACKOFF", 0.005)
    monkeypatch.setattr("braintrust._delivery.health.LONGEST_BACKOFF", 0.02)
