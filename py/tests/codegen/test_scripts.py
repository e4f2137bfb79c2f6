"""The generator's commands, run on a small repository."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from openapi_codegen.config import CodegenError, check_tools, load_config
from openapi_codegen.output import API_TYPES, GENERATED_DIR
from small_specs import make_repo, snapshot, widget_spec

WIDGETS = f"{GENERATED_DIR}/widgets.py"


def script(repo, name, *arguments, **variables):
    inherited = {key: value for key, value in os.environ.items() if key != "BRAINTRUST_OPENAPI_ROOT"}
    command = [sys.executable, f"scripts/{name}.py", *arguments]
    return subprocess.run(command, cwd=repo / "py", env={**inherited, **variables}, capture_output=True, text=True)


def generate(repo, *arguments, **variables):
    return script(repo, "generate-api-client", *arguments, **variables)


def edit_config(repo, edit):
    path = repo / "openapi/config.json"
    config = json.loads(path.read_bytes())
    edit(config)
    path.write_text(json.dumps(config))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("first"), widget_spec())
    result = generate(repo, PYTHONHASHSEED="1")
    assert result.stdout.strip() == "Generated: 4 operations in 2 resources, 5 types", result.stderr
    return repo


@pytest.fixture
def repo(first_run, tmp_path):
    return Path(shutil.copytree(first_run, tmp_path / "repo"))


def test_output_does_not_depend_on_the_run_the_folder_or_nearby_settings(first_run, tmp_path):
    other = make_repo(tmp_path / "another pläce", widget_spec())
    settings = (
        "[tool.ruff]\nindent-width = 2\n[tool.datamodel-codegen]\nsnake-case-field = true\nclass-name-prefix = 'X'\n"
    )
    (tmp_path / "pyproject.toml").write_text(settings)
    assert generate(other, PYTHONHASHSEED="2", TMPDIR=str(tmp_path)).returncode == 0
    assert snapshot(other) == snapshot(first_run)


def other_python():
    names = [shutil.which(f"python3.{minor}") for minor in range(10, 15) if minor != sys.version_info.minor]
    beside = sorted(Path(sys.base_prefix).parent.glob("3.1[0-4].*/bin/python3"))
    for python in filter(None, [*names, *beside]):
        differs = f"import sys; sys.exit(sys.version_info.minor == {sys.version_info.minor})"
        if subprocess.run([python, "-c", differs], capture_output=True).returncode == 0:
            return python
    pytest.skip("needs a second Python version")


def test_another_python_version_writes_the_same_bytes(first_run, tmp_path):
    # The pinned tools stay in this environment. The drift job installs them for the oldest and newest Python too.
    other = make_repo(tmp_path, widget_spec())
    program = (
        "import json, sys; sys.executable = sys.argv[1]\n"
        "from openapi_codegen import config, generate, output\n"
        "spec = json.loads((config.REPO / 'openapi/spec.json').read_bytes())\n"
        "output.write_files(config.REPO, generate.generate(spec, config.load_config(config.REPO)).files)"
    )
    subprocess.run([other_python(), "-c", program, sys.executable], cwd=other / "py/scripts", check=True)
    assert snapshot(other) == snapshot(first_run)


def test_check_passes_on_fresh_output(repo):
    assert generate(repo, "--check").stdout.startswith("Up to date: 4 operations")


def test_check_names_each_kind_of_drift_and_writes_nothing(repo):
    (repo / WIDGETS).write_text((repo / WIDGETS).read_text().replace("RetryMode.NONE", "RetryMode.SAFE_READ"))
    (repo / API_TYPES).unlink()
    edit_config(repo, lambda config: config.update(tags=["Widgets"]))
    before = snapshot(repo)
    result = generate(repo, "--check")
    assert result.returncode == 1
    for line in (
        f"edited: {WIDGETS}",
        f"missing: {API_TYPES}",
        f"stale: {GENERATED_DIR}/gadgets.py",
        f"outdated: {GENERATED_DIR}/resources.py",
    ):
        assert line in result.stderr
    assert snapshot(repo) == before


def test_stale_output_goes_and_handwritten_neighbours_stay(repo):
    neighbour = repo / "py/src/braintrust/api/client.py"
    neighbour.write_text("mine")
    before = snapshot(repo)
    edit_config(repo, lambda config: config.update(tags=["Widgets"]))
    assert generate(repo).returncode == 0
    removed = {f"{GENERATED_DIR}/{name}.py" for name in ("gadgets", "models/gadgets", "models/common")}
    assert before.keys() ^ snapshot(repo).keys() == removed
    assert neighbour.read_text() == "mine"


@pytest.mark.parametrize("path", [f"{GENERATED_DIR}/mine.py", API_TYPES])
def test_a_handwritten_file_in_the_way_stops_all_writing(repo, path):
    (repo / path).write_text("mine")
    edit_config(repo, lambda config: config.update(tags=["Widgets"]))
    before = snapshot(repo)
    assert f"['{path}'] have no generated header" in generate(repo).stderr
    assert snapshot(repo) == before


def test_a_refused_spec_leaves_the_old_output(repo):
    edit_config(repo, lambda config: config.update(tags=["Widgets", "Proxy"]))
    before = snapshot(repo)
    result = generate(repo)
    assert (result.returncode, result.stderr.startswith("error: POST /v1/proxy/{path+}")) == (1, True)
    assert snapshot(repo) == before


def test_a_spec_with_another_hash_is_refused(repo):
    with (repo / "openapi/spec.json").open("a") as spec:
        spec.write(" ")
    assert f"but openapi/config.json pins {load_config(repo).sha256}" in generate(repo).stderr


def test_a_missing_spec_says_how_to_get_it(repo):
    (repo / "openapi/spec.json").unlink()
    assert "run `make fetch-openapi-spec`" in generate(repo).stderr


def test_a_local_checkout_is_relative_to_the_repository_and_verified(repo):
    theirs = repo.parent / "upstream/openapi/spec.json"
    theirs.parent.mkdir(parents=True)
    ours = repo / "openapi/spec.json"
    ours.rename(theirs)
    assert generate(repo, "--check", BRAINTRUST_OPENAPI_ROOT="../upstream").returncode == 0
    assert "does not exist" in script(repo, "fetch-openapi-spec", BRAINTRUST_OPENAPI_ROOT="../nowhere").stderr
    assert script(repo, "fetch-openapi-spec", BRAINTRUST_OPENAPI_ROOT="../upstream").returncode == 0
    pinned = theirs.read_bytes()
    theirs.write_text("{}")
    assert "has SHA-256" in script(repo, "fetch-openapi-spec", BRAINTRUST_OPENAPI_ROOT="../upstream").stderr
    assert "has SHA-256" in generate(repo, BRAINTRUST_OPENAPI_ROOT="../upstream").stderr
    assert ours.read_bytes() == pinned


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda config: config["spec"].update(commit="b561b12"), "spec.commit must be a full 40-digit commit id"),
        (lambda config: config["spec"].pop("sha256"), "spec.sha256 must be"),
        (lambda config: config["tools"].update(ruff=">=0.1"), "tools.ruff must be an exact version"),
        (lambda config: config["tools"].update(ruff="0.0.1"), "pins ruff 0.0.1, but .* is installed"),
        (lambda config: config["tools"].update({"datamodel-code-generator": "0.1"}), "pins datamodel-code-generator"),
        (lambda config: config.update(schema_version=2), "reads schema_version 1 only"),
        (lambda config: config.update(safe_read=[]), r"unknown keys \['safe_read'\]"),
        (lambda config: config.update(tags="Widgets"), "tags must be a list"),
        (lambda config: config.update(tags=["Widgets", "Widgets"]), r"tags repeats \['Widgets'\]"),
    ],
)
def test_a_bad_pin_is_refused(repo, edit, message):
    edit_config(repo, edit)
    with pytest.raises(CodegenError, match=message):
        check_tools(repo, load_config(repo))


def test_pre_commit_must_pin_the_same_ruff(repo):
    hooks = repo / ".pre-commit-config.yaml"
    hooks.write_text(hooks.read_text().replace(load_config(repo).tools["ruff"], "0.0.1"))
    assert ".pre-commit-config.yaml must pin ruff" in generate(repo).stderr


def test_a_config_saved_on_windows_reads_the_same(repo):
    path, expected = repo / "openapi/config.json", load_config(repo)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_config(repo) == expected
