import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import vcr
import yaml
from hypothesis import given, strategies as st

import braintrust
import reference
from braintrust import load_prompt
from braintrust._session import state
from braintrust.api import BraintrustHTTPError
from braintrust.testing.faults import Status
from braintrust.xact_ids import load_pretty_xact, prettify_xact
from stored_prompts import Shelf


def test_a_prompt_is_loaded_once_on_first_use(braintrust_local, shelf):
    stored = shelf.put("Hi {{name}}")
    before = len(braintrust_local.requests())
    prompt = load_prompt("app", "greet", defaults={"temperature": 1, "model": "other"})
    assert "not loaded" in repr(prompt)
    assert len(braintrust_local.requests()) == before
    with ThreadPoolExecutor(8) as pool:
        built = list(pool.map(lambda _: prompt.build(name="Ann"), range(8)))
    source = {"variables": {"name": "Ann"}, "id": stored["id"], "project_id": shelf.project_id}
    span_info = {"metadata": {"prompt": {**source, "version": stored["_xact_id"]}}}
    assert built == [{"model": "m", "temperature": 1, "prompt": "Hi Ann", "span_info": span_info}] * 8
    assert prompt.load_info == braintrust.LoadInfo("api")
    assert len(braintrust_local.requests("getPrompt")) == 1
    assert "span_info" not in load_prompt("app", "greet", no_trace=True).build()


def test_selectors(braintrust_local, shelf):
    first, second, _ = shelf.put("one"), shelf.put("two"), shelf.put("three")
    braintrust_local.assign_environment("prompt", first["id"], "staging", second["_xact_id"])
    for name in (
        {"project": "app", "slug": "greet"},
        {"project_id": shelf.project_id, "slug": "greet"},
        {"id": first["id"]},
    ):
        assert load_prompt(**name).prompt.content == "three"
        assert load_prompt(**name, environment="staging").prompt.content == "two"
        assert load_prompt(**name, version=int(first["_xact_id"]), environment="staging").prompt.content == "one"
        assert load_prompt(**name, version=prettify_xact(second["_xact_id"])).prompt.content == "two"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"slug": "s"}, "Say which prompt"),
        ({"project": "p"}, "Say which prompt"),
        ({"id": "i", "version": ""}, "cannot be empty"),
        ({"id": "i", "environment": ""}, "cannot be empty"),
        ({"id": "i", "version": "sixteen-letters!"}, "is not a version"),
        ({"id": "i", "cache_ttl": -1}, "cache_ttl"),
    ],
)
def test_bad_arguments_fail_at_once(arguments, problem):
    with pytest.raises(ValueError, match=problem):
        load_prompt(**arguments)


def test_absence_is_a_value_error_and_other_refusals_keep_their_type(braintrust_local, shelf):
    with pytest.raises(ValueError, match=r"'nope' in project 'app'.*not found"):
        load_prompt("app", "nope").build()
    braintrust_local.fault("getPrompt", Status(403))
    with pytest.raises(BraintrustHTTPError):
        load_prompt("app", "nope").build()
    assert len(braintrust_local.requests("getPrompt")) == 2


@pytest.mark.parametrize("body", [{}, [], {"objects": [{"id": "x"}]}])
def test_a_strange_answer_is_not_absence(braintrust_local, shelf, body):
    braintrust_local.fault("getPrompt", Status(200, body=body))
    with pytest.raises(ValueError, match="The server's answer"):
        load_prompt("app", "greet").build()


def test_async_loads_before_it_returns(braintrust_local, shelf):
    shelf.put("Hi")
    prompt = asyncio.run(braintrust.load_prompt_async("app", "greet"))
    assert len(braintrust_local.requests("getPrompt")) == 1
    assert prompt.build()["prompt"] == "Hi"
    with pytest.raises(ValueError, match="not found"):
        asyncio.run(braintrust.load_prompt_async("app", "nope"))


def test_a_given_key_stays_out_of_the_global_login_and_of_pickles(braintrust_local, shelf):
    key = braintrust_local.add_api_key(org_name="other")
    shelf.put("ours")
    with Shelf(braintrust_local, key) as other:
        other.put("theirs")
    pickled = pickle.dumps(load_prompt("app", "greet", api_key=key))
    assert key.encode() not in pickled
    assert pickle.loads(pickled).prompt.content == "theirs"
    assert load_prompt("app", "greet").prompt.content == "ours"


def test_versions_are_listed_in_short_form(shelf):
    first = shelf.put("one")
    shelf.put("unrelated", slug="other")
    second = shelf.api.prompts.patch_prompt_id(first["id"], body={"description": "d"})
    versions = braintrust.get_prompt_versions(shelf.project_id, first["id"])
    assert versions == [prettify_xact(second["_xact_id"]), prettify_xact(first["_xact_id"])]
    assert [load_prompt(id=first["id"], version=each).description for each in versions] == ["d", None]


@given(st.integers(0, 2**48 - 1))
def test_short_ids_round_trip(low):
    xact = str(0x0DE1 << 48 | low)
    assert load_pretty_xact(prettify_xact(xact)) == load_pretty_xact(xact) == xact


def test_the_documented_short_id():
    assert prettify_xact("1000192656880881099") == "81cd05ee665fdfb3"


@pytest.fixture
def replay(monkeypatch, tmp_path):
    """Replays the recorded login and the prompt reads of both recordings. Nothing reaches the network."""
    interactions = [
        each
        for name in ("python/prompts_end_to_end", "java/prompt_load_by_slug")
        for each in yaml.safe_load((reference.recordings() / f"{name}.yaml").read_text("utf-8"))["interactions"]
    ]
    path = tmp_path / "joined.yaml"
    path.write_text(yaml.safe_dump({"version": 1, "interactions": interactions}), "utf-8")
    monkeypatch.setenv("BRAINTRUST_API_KEY", "replayed-key")
    monkeypatch.delenv("BRAINTRUST_APP_URL")
    with vcr.use_cassette(str(path), record_mode="none") as cassette, state.isolated():
        yield cassette


def test_recordings_of_the_hosted_service(replay):
    latest = load_prompt("java-unit-test", "kind-greeter")
    assert latest.version == "1000197156161979548"
    assert "Ann & Bo" in latest.build(name="Ann & Bo")["messages"][0]["content"]

    old = load_prompt("java-unit-test", "kind-greeter", "1000197156161976564", defaults={"model": "m"})
    assert old.build()["messages"] == [{"role": "system", "content": "this is an old version"}]

    by_id = load_prompt(id="cff6c2ab-4828-47d4-ba6a-5c866d2016dd", version="1000197800254768533", no_trace=True)
    assert by_id.build(name="Ann") == {"model": "gpt-5-mini", "messages": [{"role": "user", "content": "Hello Ann"}]}
    assert by_id.tags == ["python-sdk-vcr"]
    assert replay.play_count == 4


def test_a_project_is_named_by_a_string():
    with pytest.raises(TypeError, match="project must be a string, got <Project 'app'>"):
        load_prompt(braintrust.projects.create("app"), "greet")
