"""Where an eval's spans go, and where its summary comes from."""

from collections.abc import Callable, Sequence
from typing import Any

from braintrust._session.destinations import Destination
from braintrust._session.state import get_state
from braintrust.datasets.dataset import Dataset
from braintrust.experiments import Experiment, ReadonlyExperiment, init
from braintrust.experiments.summaries import Comparison, ExperimentSummary, SummarySkipped
from braintrust.tracing.context import start_span
from braintrust.tracing.recorder import Recorder
from braintrust.tracing.sink import Sink
from braintrust.tracing.span import NOOP_SPAN, Span

from .definition import Evaluator
from .results import EvalResult, local_comparison

BaselineChooser = Callable[[Experiment], str | None]


def local_summary(evaluator: Evaluator, comparison: Comparison) -> ExperimentSummary:
    return ExperimentSummary(
        project_name=evaluator.name,
        project_id=None,
        experiment_id=None,
        experiment_name=evaluator.experiment_name or evaluator.name,
        project_url=None,
        experiment_url=None,
        comparison_experiment_name=None,
        comparison=comparison,
    )


class Target:
    """A new experiment, the eval's `parent`, or nowhere. All but `start_root` may wait for the network."""

    def __init__(self, evaluator: Evaluator, choose_baseline: BaselineChooser | None = None) -> None:
        self.experiment: Experiment | None = None
        self.recorder = Recorder()
        self._evaluator = evaluator
        self._choose_baseline = choose_baseline
        self._last_root: Span = NOOP_SPAN

    def open(self, dataset: Dataset | None = None) -> ExperimentSummary:
        """Create the experiment if there is to be one, and return its names and URLs."""
        evaluator = self._evaluator
        if evaluator.no_send_logs or evaluator.parent:
            return local_summary(evaluator, SummarySkipped("The eval has not run yet"))
        if self.experiment is None:
            self.experiment = init(
                project=evaluator.name,
                project_id=evaluator.project_id,
                experiment=evaluator.experiment_name,
                description=evaluator.description,
                dataset=dataset,
                parameters=evaluator.parameters if hasattr(evaluator.parameters, "version") else None,
                base_experiment=evaluator.base_experiment_name,
                base_experiment_id=evaluator.base_experiment_id,
                is_public=evaluator.is_public,
                metadata=evaluator.metadata,
                tags=evaluator.tags,
                git_metadata_settings=evaluator.git_metadata_settings,
                repo_info=evaluator.repo_info,
                update=evaluator.update,
                set_current=False,
                state=evaluator.state,
            )
        return self.experiment.summarize(summarize_scores=False)

    def reopen(self, experiment_id: str) -> Experiment:
        """Log to an experiment that exists, and leave its settings as they are."""
        state = get_state(self._evaluator.state)
        self.experiment = Experiment(Sink(state, Destination(state.account(), "experiment", id=experiment_id)), None)
        return self.experiment

    def record_spans(self) -> None:
        if self.experiment is not None:
            self.experiment._sink.recorder = self.recorder

    def open_earlier(self, name: str | None) -> ReadonlyExperiment:
        """The experiment that `BaseExperiment(name)` stands for."""
        evaluator = self._evaluator
        name = name or evaluator.base_experiment_name
        if name is None:
            self.open()
            if self.experiment is None:
                raise ValueError("This eval makes no experiment, so it has no baseline: use BaseExperiment(name).")
            baseline = self.experiment.fetch_base_experiment()
            if baseline is None:
                raise ValueError(f"BaseExperiment() found no earlier experiment in project '{evaluator.name}'.")
            name = baseline.name
        return init(evaluator.name, name, open=True, project_id=evaluator.project_id, state=evaluator.state)

    def start_root(self, **fields: Any) -> Span:
        if self.experiment is not None:
            return self.experiment.start_span(**fields)
        if self._evaluator.no_send_logs:
            return NOOP_SPAN
        root = self._last_root = start_span(parent=self._evaluator.parent, state=self._evaluator.state, **fields)
        return root

    def summarize(self, results: Sequence[EvalResult]) -> ExperimentSummary:
        """Raises if the eval's rows did not arrive."""
        evaluator, experiment = self._evaluator, self.experiment
        if experiment is None:
            self._last_root.flush().raise_unless_ok(f"the parent of eval {evaluator.eval_name!r}")
            return local_summary(evaluator, local_comparison(results))
        baseline = self._choose_baseline(experiment) if self._choose_baseline else None
        return experiment.summarize(evaluator.summarize_scores, baseline, strict=evaluator.strict_summary)
