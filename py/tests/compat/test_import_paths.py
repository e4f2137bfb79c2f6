"""The modules that programs written for the official SDK import from."""

import importlib

import pytest

import both_sdks
import braintrust
import programs
from rest_surface import spec

#: Each module, and the documented names that the official SDK defines in it. `logger` has a few of its many.
PATHS = {
    "framework2": "projects CodeFunction CodePrompt CodeParameters",
    "functions.invoke": "invoke invoke_async init_function BraintrustInvokeError",
    "functions.stream": "BraintrustStream BraintrustTextChunk BraintrustJsonChunk BraintrustInvokeError",
    "git_fields": "GitMetadataSettings RepoInfo",
    "logger": "Span NOOP_SPAN Logger Attachment Prompt ExperimentSummary init_logger start_span traced current_span",
    "logs": "BraintrustLogHandler",
    "parameters": "RemoteEvalParameters",
    "prompt": "PromptData",
    "sandbox": "register_sandbox SandboxConfig RegisterSandboxResult RegisteredSandboxFunction",
    "span_types": "SpanTypeAttribute",
    "trace": "Trace",
}


@pytest.mark.parametrize("path", PATHS)
def test_a_module_gives_the_same_objects_as_the_package(path):
    module = importlib.import_module(f"braintrust.{path}")
    for name in PATHS[path].split():
        assert getattr(module, name) is getattr(braintrust, name)


def test_each_of_our_exports_that_the_official_logger_module_has_is_in_ours():
    official = set(both_sdks.run("official", "module_names", "logger")["logger"])
    assert official & set(braintrust.__all__) - set(dir(braintrust.logger)) == set()


def test_importing_the_modules_replaces_no_export():
    code = f"""
        import importlib, inspect
        for path in {list(PATHS)}:
            importlib.import_module("braintrust." + path)
        print([name for name in braintrust.__all__ if inspect.ismodule(getattr(braintrust, name))])
    """
    assert programs.run(code).stdout == "[]\n"


def test_they_are_attributes_after_a_bare_import():
    names = [path for path in PATHS if "." not in path]
    assert programs.run(f"print(*(getattr(braintrust, name).__name__ for name in {names}))").stdout.split() == [
        f"braintrust.{name}" for name in names
    ]


def test_generated_types_has_each_official_name_that_the_spec_defines():
    official = both_sdks.run("official", "module_names", "generated_types")["generated_types"]
    defined = spec()["components"]["schemas"]
    assert sorted(braintrust.generated_types.__all__) == sorted(name for name in official if name in defined)
