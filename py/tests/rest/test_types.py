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
    AISecret Acl AclObjectType Agent ApiKey AutomationStatus BatchedFacetData ChatCompletionContentPart
    ChatCompletionContentPartFileFile ChatCompletionContentPartFileWithTitle ChatCompletionContentPartImageWithTitle
    ChatCompletionContentPartText ChatCompletionContentPartTextWithTitle ChatCompletionMessageParam
    ChatCompletionMessageReasoning ChatCompletionMessageToolCall Dataset DatasetEvent DatasetSnapshot EnvVar Experiment
    ExperimentEvent FacetData Function FunctionData FunctionIdRef FunctionTypeEnum FunctionTypeEnumNullish GraphData
    GraphEdge GraphNode Group GroupScope ImageRenderingMode MCPServer ModelParams NullableSavedFunctionId
    ObjectReferenceNullish OnlineScoreConfig Organization Permission Project ProjectAutomation ProjectLogsEvent
    ProjectScore ProjectScoreCategories ProjectScoreCategory ProjectScoreCondition ProjectScoreConfig ProjectScoreType
    ProjectSettings ProjectTag Prompt PromptBlockData PromptBlockDataNullish PromptDataNullish PromptOptionsNullish
    PromptParserNullish RepoInfo RetentionObjectType Role SavedFunctionId ServiceToken SpanAttributes SpanIFrame
    SpanScope SpanType TopicAutomationConfig TopicAutomationDataScope TopicAutomationFacetModel
    TopicDigestAutomationConfig TopicMapData TopicMapFunctionAutomation TopicMapGenerationSettings TraceScope User View
    ViewData ViewDataSearch ViewOptions
"""


def test_the_names_in_both_modules_are_the_listed_ones():
    shared = sorted(set(types.__all__) & set(generated_types.__all__))
    assert shared == SHARED_NAMES.split()
    assert all(getattr(types, name) is getattr(generated_types, name) for name in shared)


def test_the_only_rest_type_at_the_top_is_the_one_that_programs_import_from_there():
    exported = [name for name in types.__all__ if getattr(braintrust, name, None) is getattr(types, name)]
    assert exported == ["SpanAttributes"]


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
