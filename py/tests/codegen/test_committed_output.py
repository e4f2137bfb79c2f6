"""The generated files of this repository."""

import pytest

from openapi_codegen.config import check_tools, load_config, read_json
from openapi_codegen.generate import generate
from openapi_codegen.output import drift, existing_files, is_intact, provenance
from openapi_codegen.spec import verify
from reference import REPO, spec_path


@pytest.fixture(scope="module")
def config():
    return load_config(REPO)


def test_no_file_was_edited_or_made_from_other_pins(config):
    files = existing_files(REPO)
    assert len(files) > len(config.tags)
    assert [path for path, text in files.items() if not is_intact(text)] == []
    assert [path for path, text in files.items() if not all(line in text for line in provenance(config))] == []


def test_an_edit_anywhere_in_a_file_is_noticed(config):
    text = existing_files(REPO)["py/src/braintrust/api/_generated/projects.py"]
    assert not is_intact(text.replace("RetryMode.NONE", "RetryMode.SAFE_READ"))
    assert not is_intact(text.replace(config.commit, "0" * 40))


def test_this_python_reproduces_the_files(config):
    check_tools(REPO, config)
    spec = read_json(verify(spec_path().read_bytes(), config, spec_path()), "the spec")
    assert drift(REPO, generate(spec, config).files) == ""
