"""An experiment that another process registers from the outbox keeps its dataset and its git metadata."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import braintrust
from braintrust.testing.faults import Status

PROGRAM = """
import braintrust, os
{}
experiment.log(input=1, output=1, scores={{}})
os._exit(0)
"""
OPEN = "experiment = braintrust.init('p', 'e', dataset=dataset, parameters={'id': PARAMETERS, 'version': '7'})"
PARAMETERS = "00000000-0000-4000-8000-000000000000"


@pytest.fixture
def dataset(braintrust_local):
    dataset = braintrust.init_dataset("p", "d")
    dataset.insert(id="row", input=1)
    dataset.flush()
    return dataset


@pytest.fixture
def register_later(braintrust_local, tmp_path):
    """Runs code that dies before it can register, and returns the body with which `outbox send` then does."""
    work = tmp_path / "work"
    work.mkdir()
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-b", "work"], [*identity, "commit", "--allow-empty", "-m", "Secret plans"]):
        subprocess.run(["git", *arguments], cwd=work, check=True, capture_output=True)
    env = {**os.environ, "BRAINTRUST_OUTBOX_DIR": str(tmp_path / "outbox")}

    def register_later(code, down="postProject", meanwhile=lambda: None):
        braintrust_local.fault(down, Status(503), times=None)
        code = PROGRAM.format(code.replace("PARAMETERS", repr(PARAMETERS)))
        subprocess.run([sys.executable, "-c", code], cwd=work, env=env, check=True)
        braintrust_local.clear_faults()
        meanwhile()
        subprocess.run([sys.executable, "-m", "braintrust", "outbox", "send"], cwd=Path.home(), env=env, check=True)
        assert len(braintrust_local.rows(experiment="e")) == 1
        (request,) = braintrust_local.requests("postExperiment")
        return request.json()

    return register_later


@pytest.mark.parametrize(
    "steps", [f"list(dataset); {OPEN}", f"{OPEN}; list(dataset)"], ids=["read first", "read after"]
)
def test_the_version_is_the_one_whose_rows_were_read(dataset, register_later, steps):
    version = dataset.version

    def edit():
        dataset.update("row", input=2)
        dataset.flush()

    body = register_later(f"dataset = braintrust.init_dataset(dataset_id={dataset.id!r}); {steps}", meanwhile=edit)
    assert (body["dataset_id"], body["dataset_version"]) == (dataset.id, version)
    assert (body["parameters_id"], body["parameters_version"]) == (PARAMETERS, "7")
    assert (body["repo_info"]["branch"], body["ancestor_commits"]) == ("work", [])


@pytest.mark.parametrize("read", ["list(dataset)", "pass"])
def test_a_row_that_was_deleted_last_is_not_in_the_version(dataset, register_later, read):
    dataset.insert(id="kept", input=2)
    dataset.flush()
    dataset.delete("row")
    dataset.flush()
    body = register_later(f"dataset = braintrust.init_dataset(dataset_id={dataset.id!r}); {read}; {OPEN}")
    assert [row["id"] for row in braintrust.init_dataset("p", "d", version=body["dataset_version"])] == ["kept"]


def test_the_outbox_has_no_git_field_that_a_known_policy_forbids(braintrust_local, register_later, tmp_path):
    braintrust_local.git_metadata = {"collect": "some", "fields": ["branch"]}

    def look():
        stored = b"".join(path.read_bytes() for path in (tmp_path / "outbox").rglob("*") if path.is_file())
        assert b"repo_info" in stored and b"Secret plans" not in stored

    body = register_later("experiment = braintrust.init('p', 'e'); braintrust.login()", meanwhile=look)
    assert body["repo_info"] == {"branch": "work"}


@pytest.mark.parametrize("environment", [None, "staging"])
def test_a_dataset_that_was_only_named_is_found(braintrust_local, dataset, register_later, environment):
    braintrust_local.assign_environment("dataset", dataset.id, "staging", "5")
    body = register_later(f"dataset = braintrust.init_dataset('p', 'd', environment={environment!r}); {OPEN}", "login")
    assert (body["dataset_id"], body["dataset_version"]) == (dataset.id, "5" if environment else dataset.version)


@pytest.mark.parametrize(
    ("policy", "fields"),
    [(None, set()), ({"collect": "none"}, set()), ({"collect": "some", "fields": ["dirty"]}, {"dirty"})],
)
def test_the_organizations_policy_decides_what_is_sent(braintrust_local, register_later, policy, fields):
    braintrust_local.git_metadata = policy
    body = register_later("experiment = braintrust.init('p', 'e')", down="login")
    assert body.get("repo_info", {}).keys() == fields and "ancestor_commits" not in body
