import os
import subprocess
import sys

USER_TESTS = """
import pathlib, sys, threading

import pytest


def test_the_plugin_loads_no_server_and_no_client():
    assert not {"braintrust._state", "braintrust.testing._backend"} & set(sys.modules)


@pytest.mark.parametrize("text", ["first", "second"])
def test_each_test_starts_afresh(braintrust_local, text):
    import braintrust

    assert braintrust.current_logger() is None
    assert pathlib.Path.home().name.startswith("braintrust-home")
    braintrust.init_logger("app").log(input=text)
    assert [row["input"] for row in braintrust_local.rows(project="app")] == [text]


def test_no_thread_is_left():
    assert [thread.name for thread in threading.enumerate()] == ["MainThread"]
"""


def test_the_fixture_isolates_a_users_tests(tmp_path):
    (tmp_path / "test_app.py").write_text(USER_TESTS)
    dead, outbox = "http://127.0.0.1:1", tmp_path / "real-outbox"
    settings = {"BRAINTRUST_API_URL": dead, "BRAINTRUST_ORG_NAME": "real", "BRAINTRUST_OUTBOX_DIR": str(outbox)}
    command = [sys.executable, "-m", "pytest", "-q"]
    env = {**os.environ, **settings, "HTTP_PROXY": dead}
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "4 passed" in result.stdout, result.stdout + result.stderr
    assert not outbox.exists()
