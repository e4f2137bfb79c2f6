"""What holds when no provider's library is installed. tests/matrix/integrations has the rest."""

import operator
import pkgutil
from unittest import mock

import pytest

import braintrust
import programs


@pytest.mark.parametrize(
    "name",
    [
        "oai.NamedWrapper",
        "oai.patch_openai",
        "integrations.openai.setup_openai",
        "wrappers.anthropic.wrap_anthropic_client",
        "wrappers.litellm.patch_litellm",
        "wrappers.google_genai.setup_genai",
        "integrations.langchain.setup_langchain",
        "integrations.langchain.context.clear_global_handler",
    ],
)
def test_import_paths(name):
    assert callable(pkgutil.resolve_name(f"braintrust.{name}"))


@pytest.mark.parametrize("kind", [mock.Mock, mock.MagicMock, mock.AsyncMock])
@pytest.mark.parametrize(
    ("library", "paths"),
    [
        ("openai", ["chat.completions.create", "responses.stream", "with_options"]),
        ("anthropic", ["messages.create", "beta.messages.stream", "copy"]),
        ("litellm", ["completion", "acompletion"]),
    ],
)
def test_a_mock_keeps_its_methods(kind, library, paths):
    client, methods = kind(), operator.attrgetter(*paths)
    before = methods(client)
    assert methods(getattr(braintrust, f"wrap_{library}")(client)) == before


def test_auto_instrument_names_the_installed_libraries_that_it_does_not_trace(tmp_path):
    for name in ("cohere", "dspy", "crewai"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    code = """
        sys.modules["openai"] = None
        for _ in range(2):
            results = braintrust.auto_instrument(crewai=False)
        print(results["openai"], results["cohere"], results["mcp"], results["bedrock_runtime"], "crewai" in results)
    """
    done = programs.run(code, env={"PYTHONPATH": str(tmp_path)})
    assert done.stdout.split() == ["False"] * 5
    assert done.stderr.count("does not trace these installed libraries: dspy, cohere.") == 1


def test_auto_instrument_refuses_what_it_cannot_do():
    with pytest.raises(TypeError, match="'opnai'"):
        braintrust.auto_instrument(opnai=False)
    with pytest.raises(ValueError, match="set_masking_function"):
        braintrust.auto_instrument(span_customizers=[object()])
