from urllib.request import getproxies

import pytest

from pytest_runs import run_pytest

USER_TESTS = """
import pathlib, sys, threading

import pytest


def test_the_plugin_loads_no_server_and_no_client():
    assert not {"braintrust._session.state", "braintrust._local.backend"} & set(sys.modules)


@pytest.mark.parametrize("text", ["first", "second"])
def test_each_test_starts_afresh(braintrust_local, text):
    import braintrust

    assert braintrust.current_logger() is None
    assert pathlib.Path.home().name.startswith("braintrust-home")
    assert braintrust.current_span() is braintrust.NOOP_SPAN
    span = braintrust.init_logger("app").start_span(input=text)
    span.set_current()
    assert [row["input"] for row in braintrust_local.rows(project="app")] == [text]


def test_no_thread_is_left():
    assert [thread.name for thread in threading.enumerate()] == ["MainThread"]
"""


def test_the_fixture_isolates_a_users_tests(tmp_path):
    dead, outbox = "http://127.0.0.1:1", tmp_path / "real-outbox"
    settings = {"BRAINTRUST_API_URL": dead, "BRAINTRUST_ORG_NAME": "real", "BRAINTRUST_OUTBOX_DIR": str(outbox)}
    result = run_pytest(tmp_path, {**settings, "HTTP_PROXY": dead}, USER_TESTS)
    assert result.returncode == 0 and "4 passed" in result.stdout, result.stdout
    assert not outbox.exists()


IMPORT_TIME_TESTS = """
import braintrust
import pytest

braintrust.set_masking_function(lambda value: "masked" if value == "secret" else value)
audit = braintrust.init_logger("audit", set_current=False)
braintrust.init_logger("app")


@braintrust.traced
def reveal():
    return "secret"


@pytest.mark.parametrize("number", [1, 2])
def test_rows_stay_local(braintrust_local, number):
    reveal()
    audit.log(input=number)
    assert [row["output"] for row in braintrust_local.rows(project="app")] == ["masked"]
    assert [row["input"] for row in braintrust_local.rows(project="audit")] == [number]
"""


def test_loggers_made_at_import_do_not_reach_the_developers_account(tmp_path, local):
    result = run_pytest(tmp_path, local.env, IMPORT_TIME_TESTS)
    assert result.returncode == 0 and "2 passed" in result.stdout, result.stdout
    assert local.requests() == []


@pytest.mark.parametrize(("given", "kept"), [("*", "*"), ("example.com", "example.com,127.0.0.1")])
def test_the_proxy_keeps_its_other_exceptions(request, monkeypatch, given, kept):
    monkeypatch.setenv("NO_PROXY", given)
    request.getfixturevalue("braintrust_local")
    assert getproxies()["no"] == kept
