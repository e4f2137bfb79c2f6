"""Logging in, and the four mistakes that a new user makes."""

import traceback

import pytest

import braintrust
from braintrust.api import BraintrustAPIError, RetryPolicy
from braintrust.testing.faults import Status
from programs import run
from reference import REPO

QUICK = braintrust.ClientConfig(read_policy=RetryPolicy(backoff_factor=0))


@pytest.mark.parametrize(
    "use",
    [
        lambda: braintrust.login(),
        lambda: braintrust.init("p").id,
        lambda: list(braintrust.init_dataset("p")),
        lambda: braintrust.load_prompt("p", "s").build(),
    ],
)
@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("API_KEY", "", "set BRAINTRUST_API_KEY"),
        ("API_KEY", "sk-wrong-key", "refused. Check BRAINTRUST_API_KEY"),
        ("ORG_NAME", "nope", "no organization named 'nope'.*one of: 'local'"),
    ],
)
def test_a_wrong_setting_gives_one_error_that_says_what_to_do(
    braintrust_local, monkeypatch, tmp_path, use, variable, value, advice
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(f"BRAINTRUST_{variable}", value)
    with pytest.raises(ValueError, match=advice) as caught:
        use()
    assert "sk-wrong" not in "".join(traceback.format_exception(caught.value)[-1:])
    assert len(braintrust_local.requests()) == bool(value)


def test_an_unreachable_host(braintrust_local):
    braintrust_local.stop()
    with pytest.raises(BraintrustAPIError, match=r"4 attempts.*could not connect.*BRAINTRUST_APP_URL"):
        braintrust.login(config=QUICK)


def test_an_outage_is_not_reported_as_a_wrong_key(braintrust_local):
    braintrust_local.fault("login", Status(500), times=4)
    with pytest.raises(BraintrustAPIError, match="500") as caught:
        braintrust.login(config=QUICK)
    assert not isinstance(caught.value, ValueError)


def test_a_second_login_does_nothing_and_another_key_needs_force(braintrust_local):
    other = braintrust_local.add_api_key(org_name="other")
    braintrust.login()
    braintrust.login(api_key=f" {braintrust_local.api_key}\n", org_name="local")
    first = braintrust.org_id()
    assert len(braintrust_local.requests()) == 1
    with pytest.raises(ValueError, match="force_login"):
        braintrust.login(api_key=other)
    with pytest.raises(ValueError, match="refused"):
        braintrust.login(api_key="sk-wrong-key", force_login=True)
    assert braintrust.org_id() == first
    braintrust.login(api_key=other, force_login=True)
    assert braintrust.org_id() != first
    assert isinstance(braintrust.user_info(), dict)


def test_a_refused_key_does_not_stick(braintrust_local, monkeypatch):
    monkeypatch.delenv("BRAINTRUST_API_KEY")
    logger = braintrust.init_logger("p")
    logger.log(input=1)
    with pytest.raises(ValueError, match="refused"):
        braintrust.login(api_key="sk-wrong-key")
    braintrust.login(api_key=braintrust_local.api_key)
    assert logger.flush().delivered == 1


def test_a_config_reaches_handles_made_before_it(braintrust_local):
    logger = braintrust.init_logger("p")
    braintrust.login(config=braintrust.ClientConfig(headers={"x-team": "a"}))
    logger.log(input=1)
    logger.flush()
    assert {request.headers.get("x-team") for request in braintrust_local.requests()} == {"a"}


def test_a_state_of_its_own_leaves_the_global_one_alone(braintrust_local):
    state = braintrust.BraintrustState()
    logger = braintrust.init_logger("p", state=state, api_key=braintrust_local.add_api_key(org_name="other"))
    braintrust.start_span(state=state).end()
    assert braintrust.current_logger() is None and braintrust.org_id() != logger.org_id
    assert len(braintrust_local.rows()) == 1


def test_the_demo_survives_its_faults():
    output = run(
        "import runpy\nrunpy.run_path(sys.argv.pop(), run_name='__main__')", REPO / "py/examples/demo.py"
    ).stdout
    assert "looks it up compared to guesses:\n100.00% (+50.00%) 'correct'" in output
    assert "logs3: 503 200" in output and "Summarize: 429 200" in output


def test_the_demo_s_hosted_mode_uses_the_environment_s_account(braintrust_local):
    run("import runpy\nrunpy.run_path(sys.argv.pop(), run_name='__main__')", "--hosted", REPO / "py/examples/demo.py")
    assert len(braintrust_local.rows(experiment="looks it up")) == 4
