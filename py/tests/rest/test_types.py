"""The two public type modules, and what importing the client loads."""

import json
import subprocess
import sys

import pytest
from typing_extensions import get_type_hints, is_typeddict

import braintrust
from braintrust import generated_types
from braintrust.api import types
from rest_surface import spec

SHARED_NAMES = """
    ChatCompletionContentPart ChatCompletionMessageParam ChatCompletionMessageToolCall DatasetEvent ExperimentEvent
    FunctionData FunctionTypeEnum ModelParams ObjectReferenceNullish ProjectLogsEvent PromptBlockData RepoInfo
    SavedFunctionId SpanAttributes SpanType
"""


def test_the_names_in_both_modules_are_the_listed_ones():
    shared = sorted(set(types.__all__) & set(generated_types.__all__))
    assert shared == SHARED_NAMES.split()
    assert all(getattr(types, name) is getattr(generated_types, name) for name in shared)


def test_rest_types_are_not_exported_from_the_top():
    assert not any(getattr(braintrust, name, None) is getattr(types, name) for name in types.__all__)


def test_an_unknown_name_is_an_import_error():
    with pytest.raises(ImportError):
        from braintrust.api.types import Projcet  # noqa: F401


def test_records_have_the_keys_of_the_spec():
    exported = {name: getattr(module, name) for module in (types, generated_types) for name in module.__all__}
    schemas = spec()["components"]["schemas"]
    records = [name for name in exported if schemas.get(name, {}).get("properties")]
    assert {"Project", "DatasetEvent", "InsertExperimentEvent"} < set(records)
    for name in records:
        assert is_typeddict(exported[name]), name
        assert list(get_type_hints(exported[name])) == list(schemas[name]["properties"]), name
        assert exported[name].__required_keys__ == set(schemas[name].get("required", [])), name


def loaded_by(program, *arguments):
    report = "import json, sys; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", f"{program}\n{report}", *arguments]))
    prefix = "braintrust.api._generated."
    return {name.removeprefix(prefix) for name in modules if name.startswith(prefix) or name == "typing_extensions"}


def test_importing_the_package_loads_no_generated_module():
    assert loaded_by("import braintrust, braintrust.api, braintrust.api.types, braintrust.generated_types") == set()


def test_using_a_resource_loads_only_that_resource(backend):
    program = (
        "import sys; from braintrust.api import BraintrustOpenApiClient, paginate\n"
        "client = BraintrustOpenApiClient(api_url=sys.argv[1], api_key=sys.argv[2])\n"
        "assert list(paginate(client.roles.get_role)) == []"
    )
    assert loaded_by(program, backend.url, backend.api_key) == {"resources", "roles"}


def test_importing_a_type_loads_only_its_models():
    loaded = loaded_by("from braintrust.api.types import Project")
    assert loaded == {"models", "models.projects", "models.common", "typing_extensions"}
