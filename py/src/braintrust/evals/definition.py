"""What an eval is made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from braintrust._session.state import get_state
from braintrust.api.policies import require_count

from .cases import EvalCase, Expected, Input, Output

if TYPE_CHECKING:
    import threading

    from braintrust._session.state import BraintrustState
    from braintrust.experiments.summaries import ExperimentSummary
    from braintrust.tracing.span import Span


@dataclass(eq=False)
class ReporterDef:
    name: str
    report_eval: Callable[..., Any]
    report_run: Callable[..., Any]


@dataclass(eq=False)
class Evaluator(Generic[Input, Output, Expected]):
    """The arguments of `Eval`.

    Args:
        name: The project.
        data: The cases: an iterable, async iterable or awaitable, a function that gives one, a `Dataset`, or a
            `BaseExperiment`.
        task: `task(input)` or `task(input, hooks)`, sync or async.
        scores: Functions, objects or classes that score an output.
        classifiers: The same, for categories.
        trial_count: How often each case runs.
        update: Add to the experiment called `experiment_name` if it exists.
        timeout: Seconds for reading the data and running all cases.
        max_concurrency: Cases in progress at once. By default 1,000, of which 16 or one per CPU run sync code.
        error_score_handler: `handler(root_span, case, scorer_names)` gives scores for the scorers that did not run.
        no_send_logs: Run without an experiment or a login, and summarize locally.
        on_start: Called with the experiment's names and URLs before the first case.
        stream: Called with each event that a task passes to `hooks.report_progress`.
        parent: An exported span, experiment or logger to log to, in place of a new experiment.
        enable_cache: Whether `trace.get_spans()` may answer from memory.
        cancel_event: Set it to stop the eval.
        strict_summary: If false, a summary that cannot be read is a `SummaryFailed` instead of an error.
    """

    name: str
    data: Any = field(repr=False)
    task: Callable[..., Any]
    scores: Sequence[Any] | None = None
    classifiers: Sequence[Any] | None = None
    experiment_name: str | None = None
    trial_count: int = 1
    metadata: Mapping[str, Any] | None = None
    tags: Sequence[str] | None = None
    is_public: bool = False
    update: bool = False
    reporter: ReporterDef | str | None = None
    timeout: float | None = None
    max_concurrency: int | None = None
    project_id: str | None = None
    base_experiment_name: str | None = None
    base_experiment_id: str | None = None
    git_metadata_settings: Any = None
    repo_info: Any = None
    error_score_handler: "Callable[[Span, EvalCase, list[str]], Any] | None" = None
    description: str | None = None
    summarize_scores: bool = True
    no_send_logs: bool = False
    parameters: Any = None
    on_start: "Callable[[ExperimentSummary], Any] | None" = None
    stream: Callable[[dict[str, Any]], Any] | None = None
    parent: str | None = None
    state: "BraintrustState | None" = None
    enable_cache: bool = True
    cancel_event: "threading.Event | None" = None
    strict_summary: bool = field(default=True, kw_only=True)
    #: The project's and the experiment's names, with a number added when one command runs several such evals.
    eval_name: str = field(init=False)

    def __post_init__(self) -> None:
        experiment = self.experiment_name
        self.eval_name = f"{self.name} [experiment_name={experiment}]" if experiment else self.name
        if not callable(self.task):
            raise TypeError(f"task must be a function, got {self.task!r:.200}")
        if self.scores is None and self.classifiers is None:
            raise ValueError("An eval needs `scores` or `classifiers`. Pass scores=[] to run without any.")
        self.scores = _as_list("scores", self.scores)
        self.classifiers = _as_list("classifiers", self.classifiers)
        require_count("trial_count", self.trial_count)
        if self.max_concurrency is not None:
            require_count("max_concurrency", self.max_concurrency)
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds, got {self.timeout!r}")

    @property
    def project_name(self) -> str:
        return self.name

    @property
    def mask(self) -> Callable[[Any], Any] | None:
        return get_state(self.state).masking_function


def _as_list(name: str, given: Any) -> list[Any]:
    if callable(given) or isinstance(given, str | Mapping):
        raise TypeError(f"{name} must be a list, such as {name}=[my_function], got {given!r:.200}")
    return list(given or ())


def default_error_score_handler(root_span: "Span", data: EvalCase, unhandled_scores: list[str]) -> dict[str, float]:
    """Give 0 for each scorer that crashed, or that did not run because the task crashed."""
    scores: dict[str, float] = dict.fromkeys(unhandled_scores, 0)
    root_span.log(scores=scores)
    return scores
