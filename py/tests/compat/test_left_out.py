"""Asking for a part of the official SDK that is left out says so, and why."""

import importlib.util

import pytest

import both_sdks
import braintrust
from braintrust._runtime.left_out import _REASONS


@pytest.mark.parametrize(
    ("statement", "kind", "advice"),
    [
        ("braintrust.wrap_instructor", AttributeError, "@braintrust.traced"),
        ("braintrust.api_conn()", AttributeError, "BraintrustClient"),
    ],
)
def test_the_error_says_what_to_use(statement, kind, advice):
    with pytest.raises(kind, match=f"is left out of braintrust-resilient.*{advice}"):
        exec(statement, {"braintrust": braintrust})


@pytest.mark.parametrize("statement", ["braintrust.nonsense", "from braintrust import nonsense", "import json.oai"])
def test_other_mistakes_get_the_usual_error(statement):
    with pytest.raises((AttributeError, ImportError)) as raised:
        exec(statement, {"braintrust": braintrust})
    assert "left out" not in str(raised.value)


def test_probing_for_a_name_works():
    assert importlib.util.find_spec("braintrust.devserver") is None
    assert not hasattr(braintrust, "wrap_instructor")
    assert getattr(braintrust, "api_conn", None) is None
    assert "wrap_instructor" not in dir(braintrust)


def test_each_explained_name_is_one_that_only_the_official_sdk_has():
    names = [name for names in _REASONS.values() for name in names.split()]
    assert both_sdks.run("official", "has_names", *names)["found"] == names
    assert both_sdks.run("ours", "has_names", *names)["found"] == []
