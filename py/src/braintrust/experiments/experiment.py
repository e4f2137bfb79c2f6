"""An experiment that is being run, and one that is opened for reading."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from braintrust._session.account import Account
from braintrust._session.once import Once
from braintrust.api._services.baselines import Baseline
from braintrust.api.errors import BraintrustAPIError, BraintrustHTTPError
from braintrust.api.options import call_options
from braintrust.datasets.reading import Reader, Row, Source
from braintrust.datasets.registered import Registered
from braintrust.datasets.rows import Rows, checked_batch_size
from braintrust.datasets.versions import latest_version
from braintrust.tracing.container import SpanContainer
from braintrust.tracing.sink import Sink

from .summaries import Comparison, ExperimentSummary, SummaryFailed, SummarySkipped, SummarySuccess

T = TypeVar("T")
_BASELINE_SECONDS = 5
_OTHER_BASELINE = "The baseline of %r could not be chosen by git ancestry, so the summary picks one itself: %s"
_log = logging.getLogger("braintrust")


class _Readable:
    _account: Account

    def fetch(self, batch_size: int | None = None, *, cursor: str | None = None) -> Rows[Row]:
        """Stream all spans, newest first. `cursor` resumes from the `cursor` of an error."""
        return self._rows(batch_size, cursor, lambda page: page)

    def __iter__(self) -> Rows[Row]:
        return self.fetch()

    def as_dataset(self, batch_size: int | None = None) -> Rows[Row]:
        """Stream the traces as cases, in which `output` stands in for a missing `expected`."""
        return self._rows(batch_size, None, lambda page: [_case(row) for row in page if not row.get("span_parents")])

    @property
    def version(self) -> str:
        """The newest transaction, or "0" for an experiment without rows."""
        return latest_version(self._source())

    def _id_for_reading(self) -> str:
        raise NotImplementedError

    def _source(self, **clauses: Any) -> Source:
        return Source(self._account, "experiment", self._id_for_reading(), clauses)

    def _rows(self, batch_size: int | None, cursor: str | None, shape: Callable[[list[Row]], list[T]]) -> Rows[T]:
        size = checked_batch_size(batch_size)
        return Rows(lambda: Reader(self._source(), None, size, cursor).next_page, shape)


def _case(row: Row) -> Row:
    case = {name: row.get(name) for name in ("input", "expected", "tags", "metadata", "id", "_xact_id")}
    return case if case["expected"] is not None else {**case, "expected": row.get("output")}


class ReadonlyExperiment(_Readable):
    """Get one from `init(open=True)`. A missing experiment is a ValueError on first use."""

    def __init__(self, account: Account, name: str, project: str | None, project_id: str | None) -> None:
        self._account = account
        self.name = name
        self._project = project
        self._project_id = project_id
        self._id: Once[str] = Once("the experiment")

    @property
    def id(self) -> str:
        return self._id.get(self._find)

    def _id_for_reading(self) -> str:
        return self.id

    def _find(self) -> str:
        found = self._account.api.experiments.get_experiment(
            experiment_name=self.name,
            project_id=self._project_id,
            project_name=None if self._project_id else self._project,
            org_name=self._account.org.name,
        )["objects"]
        if not found:
            raise ValueError(f"Project {self._project_id or self._project!r} has no experiment named {self.name!r}")
        return found[0]["id"]

    def _logged_value(self) -> str:
        return "<experiment>"


class Experiment(SpanContainer, Registered, _Readable):
    """Get one from `init`. Rows are queued, and reads and summaries wait for them."""

    _root_type = "eval"

    def __init__(self, sink: Sink, dataset: Any) -> None:
        super().__init__(sink)
        self._destination = sink.destination
        self._account = sink.destination.account
        self.dataset = dataset

    def log(
        self,
        input: Any = None,
        output: Any = None,
        expected: Any = None,
        error: Any = None,
        tags: Sequence[str] | None = None,
        scores: Mapping[str, float | None] | None = None,
        metadata: Any = None,
        metrics: Mapping[str, float] | None = None,
        id: str | None = None,
        dataset_record_id: str | None = None,
        allow_concurrent_with_spans: bool = False,
    ) -> str:
        """Log one case, and return its id. `input` and `scores` are required. `dataset_record_id` is not stored."""
        if input is None or scores is None:
            raise ValueError(f"{'input' if input is None else 'scores'} is required to log a case")
        event = {"input": input, "output": output, "expected": expected, "error": error, "tags": tags}
        event.update(scores=scores, metadata=metadata, metrics=metrics, id=id)
        return self._log_row(event, allow_concurrent_with_spans)

    def query_spans(self, filter: Mapping[str, Any]) -> list[Row]:
        """The spans that match a BTQL filter tree."""
        return [row for page in iter(Reader(self._source(filter=filter)).next_page, []) for row in page]

    def fetch_base_experiment(self) -> Baseline | None:
        """The `id` and `name` of the experiment that this one is compared to, or None if there is none."""
        return self._account.client.baselines.get(self.id)

    def summarize(
        self, summarize_scores: bool = True, comparison_experiment_id: str | None = None, *, strict: bool = True
    ) -> ExperimentSummary:
        """Flush, and compare the scores with the baseline's.

        It raises if rows did not arrive or the summary cannot be read. With `strict=False` the latter gives a
        summary whose `comparison` is a `SummaryFailed`.
        """
        self.flush()
        name, project = self.name, self.project
        comparison: Comparison = SummarySkipped(reason="summarize_scores is off")
        baseline_name = None
        if summarize_scores:
            try:
                comparison, baseline_name = self._compare(comparison_experiment_id)
            except BraintrustAPIError as error:
                if strict:
                    raise
                comparison = SummaryFailed.from_error(error)
        return ExperimentSummary(
            project_name=project.name,
            project_id=project.id,
            experiment_id=self.id,
            experiment_name=name,
            project_url=self._account.project_url(project.name),
            experiment_url=self._account.project_url(project.name, "experiments", name),
            comparison_experiment_name=baseline_name,
            comparison=comparison,
        )

    def _compare(self, baseline_id: str | None) -> tuple[SummarySuccess, str | None]:
        baseline_id = baseline_id or self.data.get("base_exp_id")
        # The lookup follows git ancestry, which the summary's own choice is not known to do. A summary needs no
        # lookup, so neither its failure nor a baseline that this key may not read fails the summary.
        if baseline_id is None and (found := self._look_up_baseline()):
            try:
                return self._read_summary(found.id)
            except BraintrustHTTPError as error:
                if error.status_code not in (400, 403):
                    raise
                _log.warning(_OTHER_BASELINE, self.name, error)
        return self._read_summary(baseline_id)

    def _look_up_baseline(self) -> Baseline | None:
        try:
            with call_options(deadline=_BASELINE_SECONDS):
                return self.fetch_base_experiment()
        except BraintrustAPIError as error:
            _log.warning(_OTHER_BASELINE, self.name, error)
            return None

    def _read_summary(self, baseline_id: str | None) -> tuple[SummarySuccess, str | None]:
        response = self._account.api.experiments.get_experiment_id_summarize(
            self.id, summarize_scores=True, comparison_experiment_id=baseline_id
        )
        try:
            # Scores are optional, so without this any JSON object would pass for a summary with none.
            _ = response["experiment_name"]
            return SummarySuccess.from_dict(response), response.get("comparison_experiment_name")
        except (AttributeError, KeyError, TypeError) as error:
            raise BraintrustAPIError(f"The server's answer is not a summary: {response!r:.500}") from error

    def _id_for_reading(self) -> str:
        self._flush_own_rows()
        return self.id
