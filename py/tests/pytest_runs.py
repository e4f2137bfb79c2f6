"""Runs a user's test file in a pytest of its own."""

import os
import subprocess
import sys

PASSING = """
import pytest

@pytest.mark.braintrust
@pytest.mark.parametrize("number", range(4))
def test_marked(number, braintrust_span):
    braintrust_span.log(output=number)

def test_unmarked(braintrust_span):
    import braintrust

    assert braintrust_span is braintrust.current_span() is braintrust.NOOP_SPAN
    assert braintrust.current_experiment() is None
"""


def run_pytest(folder, settings, source, *options):
    (folder / "test_app.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "-p", "no:hypothesispytest", *options]
    return subprocess.run(command, cwd=folder, env={**os.environ, **settings}, capture_output=True, text=True)
