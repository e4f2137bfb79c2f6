"""Asking for a part of the official SDK that is left out says so, and why."""

import importlib.util

import pytest

import both_sdks
import braintrust
import programs
from braintrust._runtime.left_out import _REASONS


@pytest.mark.parametrize(
    ("statement", "kind", "advice"),
    [
        ("braintrust.wrap_openai", AttributeError, "@braintrust.traced"),
        ("braintrust.api_conn()", AttributeError, "BraintrustClient"),
        ("braintrust.oai.wrap_openai", AttributeError, "@braintrust.traced"),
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
    assert not hasattr(braintrust, "wrap_openai")
    assert getattr(braintrust, "api_conn", None) is None
    assert "wrap_openai" not in dir(braintrust)


def test_autoevals_carries_on_without_the_wrapper():
    code = """
        from autoevals import Levenshtein
        from autoevals.oai import get_openai_wrappers

        client = object()
        print(get_openai_wrappers()[1](client) is client, Levenshtein()("a", "a").score)
    """
    assert programs.run(code).stdout.split() == ["True", "1.0"]


def test_each_explained_name_is_one_that_only_the_official_sdk_has():
    names = [name for names in _REASONS.values() for name in names.split()]
    assert both_sdks.run("official", "has_names", *names)["found"] == names
    assert both_sdks.run("ours", "has_names", *names)["found"] == []
