"""The pytest plugin's options and fixtures. pytest loads this in every run, so the SDK is imported on first use."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from braintrust._local.backend import LocalBraintrust
    from braintrust.tracing.span import Span

    from ._early_setup import EarlySetup

_EARLY: "pytest.StashKey[EarlySetup | None]" = pytest.StashKey()
_RECORDER = "braintrust-recorder"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("braintrust").addoption
    add("--braintrust", action="store_true", help="log the tests marked `braintrust` to an experiment")
    add("--braintrust-project", metavar="NAME", help="the project (default: the marker's, else the module's name)")
    add("--braintrust-experiment", metavar="NAME", help="the experiment's name (default: a generated one)")
    add("--braintrust-api-key", metavar="KEY", help="the API key (default: BRAINTRUST_API_KEY)")
    add("--braintrust-no-summary", action="store_true", help="do not print the experiments' summaries")


def pytest_configure(config: pytest.Config) -> None:
    marker = "braintrust(project=, input=, expected=, metadata=, tags=): with --braintrust, log this test as a case"
    config.addinivalue_line("markers", marker)
    # A run that calls no test would leave an experiment without scores, as the baseline of the next.
    if config.getoption("braintrust") and not (config.getoption("collectonly") or config.getoption("setuponly", False)):
        from ._recorder import Recorder

        config.pluginmanager.register(Recorder(config), _RECORDER)


def pytest_collection_finish(session: pytest.Session) -> None:
    if any("braintrust_local" in getattr(item, "fixturenames", ()) for item in session.items):
        _early_setup(session)


def _early_setup(session: pytest.Session) -> "EarlySetup | None":
    if _EARLY not in session.stash:
        session.stash[_EARLY] = None
        if "braintrust._session.state" in sys.modules:
            from ._early_setup import EarlySetup

            session.stash[_EARLY] = EarlySetup()
    return session.stash[_EARLY]


@pytest.fixture
def braintrust_span(request: pytest.FixtureRequest) -> "Span":
    """The span of a test marked `braintrust`. Without the marker or `--braintrust`, a span that logs nothing."""
    from braintrust.tracing.span import NOOP_SPAN

    recorder = request.config.pluginmanager.get_plugin(_RECORDER)
    return recorder.span if recorder else NOOP_SPAN


@pytest.fixture
def braintrust_local(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["LocalBraintrust"]:
    """An empty local Braintrust backend that the SDK is pointed at, with fresh SDK state and a temporary home."""
    early = _early_setup(request.session)
    from ._isolation import local_backend

    home = tmp_path_factory.mktemp("braintrust-home")
    with local_backend(monkeypatch, str(home), early) as backend:
        yield backend
