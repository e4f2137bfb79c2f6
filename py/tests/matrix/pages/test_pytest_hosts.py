"""`pytest --braintrust` beside pytest-xdist and the plugins for async tests."""

import pytest

import braintrust
from braintrust.testing import LocalBraintrust
from braintrust.testing.faults import Status
from pytest_runs import PASSING, run_pytest

ASYNC = """
import asyncio

import pytest
import pytest_asyncio

import braintrust


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@{fixture}
async def client():
    yield


@braintrust.traced
async def answer(question):
    await asyncio.sleep(0)


@pytest.mark.{marker}
@pytest.mark.braintrust
@pytest.mark.parametrize("number", [1, 2])
async def test_marked(client, number, braintrust_span):
    await asyncio.gather(answer(number))
    braintrust_span.log(output=number)
    assert number == 1


@pytest.mark.{marker}
async def test_unmarked(client):
    await answer(3)
"""


@pytest.fixture
def local():
    with LocalBraintrust() as backend:
        yield backend


@pytest.fixture
def run(tmp_path, local):
    settings = {"BRAINTRUST_APP_URL": local.url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = "-pbraintrust", "--braintrust", f"--braintrust-api-key={local.api_key}"
    return lambda source, *more: run_pytest(tmp_path, settings, source, *options, *more)


def test_workers_share_one_new_experiment(run, local):
    taken = braintrust.init(
        "test_app", "nightly", app_url=local.url, api_key=local.api_key, state=braintrust.BraintrustState()
    ).id
    done = run(PASSING, "-pxdist", "-n2", "--braintrust-experiment=nightly")
    assert done.returncode == 0 and done.stdout.count("See results") == 1, done.stdout + done.stderr
    (made,) = (each["id"] for each in local.objects("experiment") if each["id"] != taken)
    assert sorted(row["output"] for row in local.rows(experiment=made)) == [0, 1, 2, 3]


def test_rows_that_a_worker_could_not_send_fail_the_run(run, local):
    local.fault("logs3", Status(400), times=None)
    done = run(PASSING, "-pxdist", "-n2")
    assert done.returncode == 1 and "5 passed" in done.stdout and "did not all arrive" in done.stderr


def test_a_crashed_worker_leaves_no_summary_of_the_survivors(run):
    done = run(f"{PASSING}\n@pytest.mark.braintrust\ndef test_dies(): __import__('os')._exit(1)", "-pxdist", "-n1")
    assert done.returncode == 1 and "See results" not in done.stdout and "worker gw0 ended" in done.stderr


@pytest.mark.parametrize(
    ("plugin", "marker", "fixture"),
    [
        ("anyio", "anyio", "pytest.fixture(scope='module')"),
        ("asyncio", "asyncio(loop_scope='module')", "pytest_asyncio.fixture(scope='module', loop_scope='module')"),
    ],
)
def test_async_tests_that_share_a_loop_keep_their_own_spans(run, local, plugin, marker, fixture):
    done = run(ASYNC.format(marker=marker, fixture=fixture), f"-p{plugin}")
    assert "1 failed, 2 passed" in done.stdout, done.stdout + done.stderr
    roots = {row["span_id"]: row for row in local.rows() if row["is_root"]}
    tests = {row["input"]["question"]: roots[row["span_parents"][0]] for row in local.rows() if not row["is_root"]}
    assert {key: (row["output"], row["scores"]["pass"]) for key, row in tests.items()} == {1: (1, 1), 2: (2, 0)}
