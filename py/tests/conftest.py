import os

import pytest
from hypothesis import settings

from braintrust.tracing.origin import _HOSTS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

_KEPT = {"BRAINTRUST_OPENAPI_ROOT", "BRAINTRUST_REQUIRE_REFERENCE"}


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch, tmp_path_factory):
    """Keep the developer's key, proxy and home folder out of every test, and the hosted service out of reach."""
    for name in list(os.environ):
        if (name.startswith("BRAINTRUST_") and name not in _KEPT) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # Spans are labelled by these, and no result may depend on where the tests run.
    for name, _, _ in _HOSTS:
        monkeypatch.delenv(name, raising=False)
    home = str(tmp_path_factory.mktemp("home"))
    monkeypatch.setenv("HOME", home)
    monkeypatch.setenv("USERPROFILE", home)
    monkeypatch.setenv("BRAINTRUST_APP_URL", "http://127.0.0.1:1")
