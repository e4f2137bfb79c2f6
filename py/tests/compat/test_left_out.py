"""Asking for a part of the official SDK that is left out says so, and why."""

import pytest

import both_sdks
import braintrust
import programs
from braintrust._left_out import _REASONS


@pytest.mark.parametrize(
    ("statement", "kind", "advice"),
    [
        ("braintrust.wrap_openai", AttributeError, "@braintrust.traced"),
        ("braintrust.api_conn()", AttributeError, "BraintrustClient"),
        ("braintrust.oai.wrap_openai", AttributeError, "@braintrust.traced"),
        ("from braintrust import wrap_openai", ImportError, "@braintrust.traced"),
        ("from braintrust import init, HTTPConnection", ImportError, "BraintrustClient"),
        ("from braintrust import RetryRequestExceptionsAdapter", ImportError, "ClientConfig"),
        ("from braintrust import BraintrustHTTPError", ImportError, "braintrust.api"),
        ("import braintrust.oai", ImportError, "model providers"),
        ("from braintrust.wrappers.litellm import patch_litellm", ImportError, "model providers"),
        ("from braintrust.logger import Span", ImportError, "from braintrust itself"),
        ("from braintrust.functions.invoke import invoke", ImportError, "from braintrust itself"),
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
