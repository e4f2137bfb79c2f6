"""The hooks behind `pytest --braintrust`: each marked test is a case of an experiment."""

import functools
import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import ExitStack
from typing import Any

import pytest

from braintrust.tracing import current
from braintrust.tracing.span import NOOP_SPAN, Span

from ._experiments import Experiments
from ._isolation import made_current
from ._outcome import Outcome

_MARKER_ARGUMENTS = ("project", "input", "expected", "metadata", "tags")
#: Our entry in what pytest-xdist passes between its controller and its workers.
_KEY = "braintrust"


def _marked_fields(item: pytest.Item) -> dict[str, Any]:
    """Each keyword comes from the nearest marker that has it: the parameter's, function's, class's or module's."""
    fields: dict[str, Any] = {}
    callspec = getattr(item, "callspec", None)
    # pytest ranks the marks of a `pytest.param` below the function's.
    for marker in [*reversed(list(item.iter_markers())), *(callspec.marks if callspec else ())]:
        if marker.name == "braintrust":
            fields.update(marker.kwargs)
    if fields.get("input") is None and callspec:
        fields["input"] = dict(callspec.params)
    return fields


def _check_markers(item: pytest.Item) -> None:
    for marker in item.iter_markers("braintrust"):
        if wrong := [*map(repr, marker.args), *(marker.kwargs.keys() - _MARKER_ARGUMENTS)]:
            raise TypeError(f"The braintrust marker takes the keywords {', '.join(_MARKER_ARGUMENTS)}, not {wrong[0]}")


def _under(span: Span, test: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(test)
    async def run(*args: Any, **kwargs: Any) -> Any:
        with made_current(span):
            return await test(*args, **kwargs)

    return run


class Recorder:
    def __init__(self, config: pytest.Config) -> None:
        #: The running test's.
        self.span = NOOP_SPAN
        self._outcome = Outcome()
        self._exit_test = ExitStack()
        self._config = config
        self._is_worker = hasattr(config, "workerinput")
        self._summaries: list[str] = []
        self._was_stopped = False
        options = config.getoption("braintrust_experiment"), config.getoption("braintrust_api_key")
        self._experiments = Experiments(*options, getattr(config, "workerinput", {}).get(_KEY))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._outcome = Outcome()  # Of a test that a plugin runs again, the last attempt counts.
        if self.span is not NOOP_SPAN or item.get_closest_marker("braintrust") is None:
            return
        fields = _marked_fields(item)
        marked = fields.pop("project", None)
        module = getattr(getattr(item, "module", None), "__name__", item.path.stem)
        experiment = self._experiments.of(self._config.getoption("braintrust_project") or marked or module)
        self.span = experiment.start_span(item.name, "eval", {"test_id": item.nodeid})
        self._exit_test.enter_context(self.span)
        # Only now, so that a test with a faulty marker is logged as failed and not left out.
        _check_markers(item)
        self.span.log(**fields)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[Any]") -> Generator[None, None, None]:
        # A fixture that outlives the test must not keep its span, as the event loop of an async one would.
        with ExitStack() as stack:
            if fixturedef.scope != "function" and self.span is not NOOP_SPAN:
                stack.enter_context(made_current(NOOP_SPAN))
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        # An async test may run in a task or context that is older than its span.
        with pytest.MonkeyPatch.context() as patch:
            if (
                self.span is not NOOP_SPAN
                and isinstance(item, pytest.Function)
                and inspect.iscoroutinefunction(item.obj)
            ):
                test = _under(current.get(), item.obj)
                patch.setattr(item, "obj", test)
                if hasattr(item.instance, "asyncSetUp"):  # unittest looks the method up for itself.
                    patch.setattr(item.instance, item.name, test)
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: "pytest.CallInfo[None]") -> Generator[None, Any, None]:
        result = yield
        if self.span is not NOOP_SPAN and result.excinfo is None:
            self._outcome.add(result.get_result(), call)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, None, None]:
        yield
        span, self.span = self.span, NOOP_SPAN
        try:
            with self._exit_test:
                span.log(**self._outcome.fields())
        except Exception as error:
            self._experiments.problems.append(f"The result of {item.nodeid} could not be logged: {error}")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, None]:
        result = yield
        self._was_stopped = result.excinfo is not None  # By Ctrl-C, `--maxfail` or `pytest.exit`.

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self._experiments.shared_file is None:
            folder = tempfile.TemporaryDirectory(prefix="braintrust-pytest-", ignore_cleanup_errors=True)
            self._config.add_cleanup(folder.cleanup)
            self._experiments.shared_file = os.path.join(folder.name, "experiments.db")
        node.workerinput[_KEY] = self._experiments.shared_file

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        lost = [f"The worker {node.gateway.id} ended without confirming that its results arrived"]
        self._experiments.problems += getattr(node, "workeroutput", {}).get(_KEY, lost)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        experiments = self._experiments
        experiments.flush()
        if self._is_worker:
            self._config.workeroutput[_KEY] = experiments.problems  # type: ignore[attr-defined]
            return
        # A summary of some of the rows would pass for the whole.
        if not (experiments.problems or self._config.getoption("braintrust_no_summary")):
            self._summarize()
        if experiments.problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _summarize(self) -> None:
        self._experiments.join_all()
        for project, experiment in self._experiments.by_project.items():
            try:
                self._summaries.append(str(experiment.summarize()))
            except Exception as error:
                self._experiments.problems.append(f"The summary for {project} could not be read: {error}")
        if not self._experiments.by_project:
            self._summaries.append("braintrust: nothing was logged, as no test that ran has @pytest.mark.braintrust")
        elif self._was_stopped:
            self._summaries.append("INCOMPLETE: pytest stopped early, so the scores are of the tests that finished")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for summary in self._summaries:
            terminalreporter.write_line(summary)

    def pytest_unconfigure(self) -> None:
        # Last of all, since pytest's closing line may say that every test passed.
        for problem in dict.fromkeys([] if self._is_worker else self._experiments.problems):
            print(f"ERROR: braintrust: {problem}", file=sys.stderr)
