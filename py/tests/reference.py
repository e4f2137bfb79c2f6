"""Where the optional reference material is: recordings of the service, its OpenAPI document and the official SDK."""

import os
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]


def _existing(path, what):
    if not path.exists():
        # CI sets the variable, so that these tests cannot drop out of it unnoticed.
        report = pytest.fail if os.environ.get("BRAINTRUST_REQUIRE_REFERENCE") else pytest.skip
        report(f"needs {what} at {path}")
    return path


def recordings():
    return _existing(REPO.parent / "shared" / "recordings", "the recordings of the hosted service")


def provider_recordings():
    return _existing(REPO.parent / "shared" / "provider-recordings", "the recordings of model providers")


def spec_path():
    fetched = REPO / "openapi" / "spec.json"
    root = os.environ.get("BRAINTRUST_OPENAPI_ROOT")
    if not root and fetched.exists():
        return fetched
    checkout = REPO / root if root else REPO.parent / "shared" / "braintrust-openapi"
    return _existing(checkout / "openapi" / "spec.json", "the OpenAPI document")


def official_python(environment=".venv-official"):
    python = REPO / "py" / environment / "bin" / "python"
    _existing(python.parents[1] / ".installed", f"the official SDK (make -C py {environment}/.installed)")
    return python
