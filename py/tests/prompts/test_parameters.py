import subprocess
import sys

import pydantic
import pytest

import braintrust
from braintrust import Prompt, load_parameters
from braintrust.api import BraintrustRetryExhaustedError
from braintrust.prompts.declared import default_data, parameters_schema, resolve_parameters

PROMPT = {"prompt": {"type": "chat", "messages": [{"role": "user", "content": "{{x}}"}]}, "options": {"model": "m"}}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


class Limits(pydantic.BaseModel):
    tokens: int = 5


class Settings(pydantic.BaseModel):
    retries: int = 3
    limits: Limits = Limits()


class Greeting(pydantic.BaseModel):
    value: str = "hi"


class Required(pydantic.BaseModel):
    value: int


class Tree(pydantic.BaseModel):
    children: list["Tree"] = []


DECLARED = {
    "settings": Settings,
    "greeting": Greeting,
    "main": {"type": "prompt", "default": PROMPT},
    "model": {"type": "model", "default": "small"},
    "free": None,
}


def test_saved_parameters_load_at_once_and_validate(shelf):
    stored = shelf.put_parameters({"n": 1}, SCHEMA)
    loaded = load_parameters("app", "settings")
    assert loaded == braintrust.RemoteEvalParameters(
        stored["id"], shelf.project_id, "settings", "settings", stored["_xact_id"], SCHEMA, {"n": 1}
    )
    assert load_parameters(id=stored["id"]) == loaded == braintrust.RemoteEvalParameters.from_dict(loaded.as_dict())
    assert [loaded.validate(data) for data in ({"n": 2}, {"n": "2"}, {})] == [True, False, False]


def test_saved_parameters_are_cached_like_prompts(shelf, outage, restart):
    version = shelf.put_parameters({"n": 1}, SCHEMA)["_xact_id"]
    load_parameters("app", "settings").data["n"] = 99
    load_parameters("app", "settings", version)
    restart()
    outage()
    loaded = load_parameters("app", "settings")
    assert (loaded.data, loaded.load_info.source) == ({"n": 1}, "disk_cache")
    with pytest.raises(BraintrustRetryExhaustedError):
        load_parameters("app", "settings", version)


def test_a_prompt_is_not_taken_for_empty_parameters(shelf):
    shelf.put("text")
    with pytest.raises(ValueError, match="function of type 'prompt'"):
        load_parameters("app", "greet")


def test_a_schema_cannot_make_the_client_fetch_a_url(braintrust_local, shelf):
    shelf.put_parameters({}, {"$ref": f"{braintrust_local.url}/version"})
    with pytest.raises(Exception, match="Unresolvable"):
        load_parameters("app", "settings").validate({})
    assert braintrust_local.requests("version") == []


def test_without_jsonschema_validate_says_what_to_install():
    code = (
        "import sys; sys.modules['jsonschema'] = None; import braintrust;"
        "braintrust.RemoteEvalParameters(None, None, 'n', 's', None, {}, {}).validate({})"
    )
    assert (
        "pip install jsonschema" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_declared_defaults():
    values = resolve_parameters(DECLARED)
    assert values.pop("main").build(x="a")["messages"] == [{"role": "user", "content": "a"}]
    assert values == {"settings": Settings(), "greeting": "hi", "model": "small", "free": None}


@pytest.mark.parametrize(
    "spec",
    [
        Required,
        {"type": "prompt"},
        {"type": "model"},
        {"type": "model", "default": 1},
        {"type": "prompt", "default": "x"},
        {"type": "other"},
        0.5,
        int,
    ],
)
def test_a_bad_declaration_names_the_parameter(spec):
    with pytest.raises(ValueError, match="Invalid parameter 'bad'"):
        resolve_parameters({"bad": spec})


def test_published_parameters_reach_an_eval(braintrust_local):
    project = braintrust.projects.create("app")
    assert project.parameters.create(name="Settings", schema=DECLARED) is DECLARED
    project.publish()
    seen = []
    loaded = load_parameters("app", "settings")
    braintrust.Eval(
        "app", [{"input": 1}], lambda _, hooks: seen.append(hooks.parameters), [], parameters=loaded, no_send_logs=True
    )
    assert isinstance(seen[0].pop("main"), Prompt)
    assert seen == [{"settings": {"retries": 3, "limits": {"tokens": 5}}, "greeting": "hi", "model": "small"}]


@pytest.mark.parametrize(("data", "problem"), [({}, "'n': it is required"), ({"n": "x"}, r"\$\.n: 'x' is not of type")])
def test_saved_values_must_fit_their_schema(shelf, data, problem):
    shelf.put_parameters(data, SCHEMA)
    with pytest.raises(ValueError, match=problem):
        resolve_parameters(load_parameters("app", "settings"))


def test_the_schema_has_no_dangling_reference():
    schema = parameters_schema({**DECLARED, "tree": Tree, "count": Required})
    assert "$ref" not in str(schema)
    assert schema["required"] == ["count"]
    assert schema["properties"]["settings"]["properties"]["limits"]["properties"]["tokens"]["type"] == "integer"
    assert schema["properties"]["tree"]["properties"]["children"]["items"] == {"type": "object"}
    assert schema["properties"]["model"] == {"type": "string", "x-bt-type": "model", "default": "small"}


def test_a_prompt_object_can_be_the_default():
    assert default_data({"main": {"type": "prompt", "default": Prompt.from_prompt_data("p", PROMPT)}}) == {
        "main": PROMPT
    }
