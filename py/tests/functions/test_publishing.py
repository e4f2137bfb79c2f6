import json
import pickle

import pydantic
import pytest

import braintrust
from braintrust import SandboxConfig, projects, register_sandbox
from braintrust.api import BraintrustAPIError, BraintrustHTTPError
from braintrust.functions.definitions import slugify
from braintrust.testing.faults import LoseResponse, Status

MESSAGES = [{"role": "user", "content": "Hi {{name}}"}]
SANDBOX = SandboxConfig(provider="modal", snapshot_ref="snap")
FAULTS = [LoseResponse(), Status(503, {"Retry-After": "0"}), Status(429, {"Retry-After": "0"}), Status(200, body=[])]


def look_up(city):
    return city


def test_publish_sends_what_the_official_sdk_sends(braintrust_local, caplog):
    project = projects.create("app", project_group_name="group")
    tool = project.tools.create(handler=look_up)
    inline, saved = {"type": "function", "function": {"name": "raw"}}, {"type": "global", "name": "g"}
    project.prompts.create(
        name="Greet  Me",
        messages=MESSAGES,
        model="m",
        params={"temperature": 0},
        tools=[tool, inline, saved],
        tags=["t"],
        if_exists="replace",
    )
    project.scorers.create(prompt="j", model="m", use_cot=False, choice_scores={"a": 1})
    assert braintrust_local.requests() == []

    assert [each["slug"] for each in project.publish()["functions"]] == ["greet-me", "scorer-1"]
    assert "braintrust push` for: ['look-up']" in caplog.text
    [registration], [insert] = braintrust_local.requests("postProject"), braintrust_local.requests("insertFunctions")
    assert json.loads(registration.body) == {"name": "app", "org_name": "local", "project_group_name": "group"}
    shared = {"project_id": braintrust_local.objects("project")[0]["id"], "function_data": {"type": "prompt"}}
    greet = {
        "prompt": {"type": "chat", "messages": MESSAGES, "tools": json.dumps([inline])},
        "options": {"model": "m", "params": {"temperature": 0}},
        "tool_functions": [{"type": "slug", "project_id": shared["project_id"], "slug": "look-up"}, saved],
    }
    judge = {
        "prompt": {"type": "completion", "content": "j"},
        "options": {"model": "m"},
        "parser": {"type": "llm_classifier", "use_cot": False, "choice_scores": {"a": 1}},
    }
    assert json.loads(insert.body)["functions"] == [
        {
            **shared,
            "name": "Greet  Me",
            "slug": "greet-me",
            "prompt_data": greet,
            "if_exists": "replace",
            "tags": ["t"],
        },
        {
            **shared,
            "name": "Scorer 1",
            "slug": "scorer-1",
            "prompt_data": judge,
            "if_exists": None,
            "function_type": "scorer",
        },
    ]
    built = braintrust.load_prompt("app", "greet-me").build(name="Ann")
    assert (built["messages"][0]["content"], built["tools"]) == ("Hi Ann", [inline])


def publish(text, if_exists=None):
    project = projects.create("app")
    project.prompts.create(name="greet", prompt=text, model="m", if_exists=if_exists)
    project.publish()
    return braintrust.load_prompt("app", "greet").prompt.content


def test_a_taken_slug(braintrust_local):
    assert [publish("one"), publish("two", "ignore"), publish("three", "replace")] == ["one", "one", "three"]
    with pytest.raises(BraintrustHTTPError, match="already exists"):
        publish("four", "error")


@pytest.mark.parametrize("fault", FAULTS)
def test_an_insert_is_sent_once_and_its_error_says_what_to_check(braintrust_local, fault):
    braintrust_local.fault("insertFunctions", fault)
    with pytest.raises(BraintrustAPIError) as raised:
        publish("one")
    project_id = braintrust_local.objects("project")[0]["id"]
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.publishing == {"functions": [{"project_id": project_id, "slug": "greet", "if_exists": None}]}
    assert project_id in str(error)
    assert len(braintrust_local.requests("insertFunctions")) == 1


@pytest.mark.parametrize(
    ("name", "slug"),
    [
        ("My Pärams!", "my-params"),
        ("Straße Ø_x.y", "strasse-o-x-y"),
        ("a日b", "a-b"),
        ("it's 1,000 & ﬁ", "it-s-1000-fi"),
    ],
)
def test_slugs_match_the_official_sdk(name, slug):
    assert slugify(name) == slug


@pytest.mark.parametrize(
    ("builder", "arguments", "problem"),
    [
        ("prompts", {"model": "m"}, "either prompt or messages"),
        ("prompts", {"model": "m", "prompt": "a", "messages": []}, "either prompt or messages"),
        ("prompts", {"model": "m", "messages": "text"}, "list of messages"),
        ("prompts", {"model": "m", "messages": ["text"]}, "each a dict"),
        ("prompts", {"model": "m", "messages": {"role": "user"}}, "list of messages"),
        ("prompts", {"model": "m", "prompt": [{"role": "user"}]}, "a chat goes in messages"),
        ("prompts", {"model": "m", "messages": [], "tools": {"function": {}}}, "list of tools"),
        ("prompts", {"model": "m", "messages": [], "tools": [look_up]}, "result of tools.create"),
        ("prompts", {"model": "m", "messages": [], "tools": [{"type": "function", "name": "f"}]}, "A tool must be"),
        ("prompts", {"model": "m", "prompt": "a", "name": "日本"}, "Pass slug"),
        ("prompts", {"model": "m", "prompt": "a", "if_exists": "update"}, "if_exists must be"),
        ("prompts", {"model": "m", "prompt": "a", "tools": [{"function": {}}]}, "need a chat prompt"),
        ("scorers", {"model": "m", "prompt": "a"}, "needs use_cot, choice_scores"),
        ("scorers", {"handler": look_up, "model": "m"}, "cannot also have model"),
        ("tools", {"handler": "look_up"}, "must be a function"),
        ("tools", {"handler": look_up, "parameters": {"type": "object"}}, "pydantic model class"),
        ("parameters", {"name": "n", "schema": {"a": 1}}, "Invalid parameter 'a'"),
        ("parameters", {"name": "n", "schema": {"a": {"type": ["string"]}}}, "Invalid parameter 'a'"),
        ("parameters", {"name": "n", "schema": {"a": {"type": "prompt", "default": "Hi"}}}, "Invalid parameter 'a'"),
    ],
)
def test_a_bad_declaration_fails_where_it_is_made(builder, arguments, problem):
    with pytest.raises((ValueError, TypeError), match=problem):
        getattr(projects.create("app"), builder).create(**arguments)


def test_two_functions_with_one_slug_send_nothing(braintrust_local):
    project = projects.create("app")
    for name in ("A b", "a-B"):
        project.prompts.create(name=name, prompt="x", model="m", if_exists="replace")
    with pytest.raises(ValueError, match="slug 'a-b'"):
        project.publish()
    assert braintrust_local.requests() == []


def test_a_sandbox_gets_one_function_for_each_eval(braintrust_local):
    braintrust_local.register_sandbox("snap", {"My Eval": {"scores": [{"name": "s"}]}, "Other": {}})
    results = [register_sandbox("group", "app", SANDBOX, entrypoints=["e.py"], metadata={"k": 1}) for _ in range(2)]
    stored = {each["slug"]: each for each in braintrust_local.objects("function")}
    assert results[0] == results[1]
    assert results[0].project_id == stored["other"]["project_id"]
    assert [(each.eval_name, each.slug, each.id) for each in results[0].functions] == [
        ("My Eval", "my-eval", stored["my-eval"]["id"]),
        ("Other", "other", stored["other"]["id"]),
    ]
    assert stored["my-eval"]["metadata"] == {"k": 1, "_bt_sandbox_group_name": "group"}
    assert stored["my-eval"]["function_data"]["data"]["location"] == {
        "type": "sandbox",
        "sandbox_spec": {"provider": "modal", "snapshot_ref": "snap"},
        "entrypoints": ["e.py"],
        "eval_name": "My Eval",
        "evaluator_definition": {"parameters": {}, "scores": [{"name": "s"}]},
    }
    assert braintrust_local.requests("listSandboxEvals")[0].headers["x-bt-org-name"] == "local"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_sandbox_is_started_once(braintrust_local, fault):
    braintrust_local.register_sandbox("snap", ["one"])
    braintrust_local.fault("listSandboxEvals", fault)
    with pytest.raises(BraintrustAPIError, match="'snapshot_ref': 'snap'"):
        register_sandbox("group", "app", SANDBOX)
    assert [len(braintrust_local.requests(name)) for name in ("listSandboxEvals", "insertFunctions")] == [1, 0]


@pytest.mark.parametrize(
    ("evals", "problem"), [([], "has no evals"), (["a b", "A-b"], "slug 'a-b'"), (["日本"], "Latin")]
)
def test_a_sandbox_that_cannot_be_registered_is_an_error(braintrust_local, evals, problem):
    braintrust_local.register_sandbox("snap", evals)
    with pytest.raises(ValueError, match=problem):
        register_sandbox("group", "app", SANDBOX)
    assert braintrust_local.objects("function") == []


def test_a_single_value_may_have_an_alias(braintrust_local):
    project = projects.create("app")
    count = pydantic.create_model("Count", value=(int, pydantic.Field(3, alias="n")))
    project.parameters.create(name="Settings", schema={"count": count})
    project.publish()
    saved = braintrust.load_parameters("app", "settings")
    assert (saved.data, saved.schema["properties"]["count"]["type"]) == ({"count": 3}, "integer")
