"""The high-level calls against the hosted service's recorded answers."""

import pytest
import vcr

import braintrust
from braintrust._session.state import isolated
from braintrust.api import BraintrustClient
from reference import recordings

LOGIN = {"api_key": "sk-recorded", "app_url": "https://www.braintrust.dev"}


@pytest.fixture
def replay():
    """Mode `none` answers from the file or fails, and never opens a connection."""
    player = vcr.VCR(cassette_library_dir=str(recordings()), record_mode="none", match_on=("method", "host", "path"))
    with isolated():
        yield player.use_cassette


def test_two_experiments_and_their_comparison(replay):
    project = "python-sdk-generated-experiments-vcr"
    with replay("python/experiment_summarize.yaml") as cassette:
        base = braintrust.init(project, "generated-experiments-base", update=True, **LOGIN)
        base.log(input="q", output="wrong", scores={"accuracy": 0})
        base.flush()
        candidate = braintrust.init(project, "generated-experiments-candidate", update=True, base_experiment_id=base.id)
        candidate.log(input="q", output="correct", scores={"accuracy": 1})
        summary = candidate.summarize()
        assert cassette.play_count == len(cassette) - 1  # Small rows need no /version.
    assert "generated-experiments-candidate compared to generated-experiments-base:" in str(summary)
    assert (summary.scores["accuracy"].diff, summary.scores["accuracy"].improvements) == (1, 1)
    assert (
        summary.experiment_url == f"{LOGIN['app_url']}/app/Braintrust%20SDKs/p/{project}/experiments/{candidate.name}"
    )


def test_a_fresh_experiment_has_no_baseline(replay):
    with replay("python/fresh_experiment_has_no_base.yaml") as cassette, BraintrustClient(**LOGIN) as client:
        assert client.baselines.get("any") is None
        assert cassette.play_count == 1


def test_a_refused_key(replay):
    with replay("ruby/auth_login_invalid_key.yaml") as cassette:
        app_url = cassette.requests[0].uri.removesuffix("/api/apikey/login")
        with pytest.raises(ValueError, match="API key was refused"):
            braintrust.login(app_url, "sk-recorded")
