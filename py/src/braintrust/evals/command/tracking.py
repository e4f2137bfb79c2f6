"""Ties a run to its history as it goes: each case's identity, the cases that are done, and the baseline."""

from concurrent.futures import Future

from braintrust._runtime.threads import in_background
from braintrust._session.state import flush
from braintrust.api.errors import BraintrustAPIError
from braintrust.datasets.dataset import Dataset
from braintrust.evals.definition import Evaluator
from braintrust.evals.gate.baseline import Baseline, Identity
from braintrust.evals.identity import Identifier
from braintrust.evals.marks import note_of
from braintrust.evals.results import Slot
from braintrust.evals.resume import FinishedTrials, RowIds, Unfinished, fixed_part
from braintrust.evals.target import Target
from braintrust.experiments import Experiment

from . import stored_baseline
from .history import History
from .options import Options


class Tracking:
    """The `Tracker` of an eval that makes an experiment."""

    def __init__(self, evaluator: Evaluator, history: History, options: Options) -> None:
        self.baseline: Baseline | None = None
        #: Why the baseline could not be read, in a run that does not depend on it.
        self.baseline_error: Exception | None = None
        #: Whether the baseline's attachment could not be read, so that it was worked out from rows.
        self.is_rebuilt = False
        #: How many trials were taken from an unfinished run. None if there was no such run.
        self.kept: int | None = None
        self._evaluator = evaluator
        self._history = history
        self._options = options
        self._identifier = Identifier()
        self._row_ids = RowIds()
        #: The identity of each trial's case, by the part of its row's id that is the same in every run.
        self._known: dict[str, Identity] = {}
        self._download: Future[Baseline | None] | None = None
        self._unfinished: Unfinished | None = None
        self._finished: FinishedTrials | None = None

    def prepare(self, target: Target, graders: int) -> None:
        if not self._options.resume:
            return
        # A run that was killed has left its last rows in the outbox. If they came later, they would be duplicates.
        waiting = flush().pending
        is_gated = self._options.fail_on_regression or bool(self._options.fail_under)
        self._unfinished = unfinished = self._history.unfinished(is_gated)
        if unfinished is not None:
            if waiting:
                raise ValueError(f"Cannot resume: {waiting} rows in the outbox could not be sent. Try again later.")
            self._finished = FinishedTrials(target.reopen(unfinished.experiment_id), unfinished.since, graders)
            self.kept = 0

    def pinned(self, dataset: Dataset) -> Dataset:
        unfinished = self._unfinished
        if unfinished is None or unfinished.dataset_version is None:
            return dataset
        if unfinished.dataset_id != dataset.id:
            raise ValueError(f"Cannot resume: the unfinished run was not on dataset '{dataset.name}'.")
        return dataset._at(unfinished.dataset_version)

    def on_open(self, experiment: Experiment) -> None:
        self._history.mark_unfinished(experiment)
        self._download = in_background(lambda: self._choose_and_download(experiment))

    def _choose_and_download(self, experiment: Experiment) -> Baseline | None:
        history = self._history
        history.choose_baseline(experiment)
        if history.chosen is None or history.is_named:
            return None
        return stored_baseline.download(history.account, history.chosen)

    def place(self, slots: list[Slot]) -> None:
        identity = self._identifier.identify(slots[0].case, self._evaluator.mask)
        for slot in slots:
            slot.identity, is_upsert = identity, slot.row_id is not None
            if slot.row_id is None:
                slot.row_id = self._row_ids.next_for(identity, slot.trial)
                self._known[fixed_part(slot.row_id)] = identity
            if self._finished is not None and (found := self._finished.take(slot.row_id, is_upsert)):
                slot.row_id, slot.result = found
                slot.logged_scores = slot.result.scores
                self.kept = (self.kept or 0) + 1

    def on_all_read(self) -> None:
        if self._finished is not None:
            self._finished.delete_rest()

    def choose_baseline(self, experiment: Experiment) -> str | None:
        """A baseline that was named stands for its own rows, without the runs before it."""
        assert self._download is not None
        history = self._history
        try:
            self.baseline = self._download.result()
            if self.baseline is None and history.chosen is not None:
                read = stored_baseline.from_rows if history.is_named else stored_baseline.from_sources
                self.baseline = read(history.account, history.chosen, self._known)
                self.is_rebuilt = not history.is_named and "sources" in note_of(history.chosen)
        except (BraintrustAPIError, ValueError) as error:
            self.baseline_error = error
            return None
        return history.chosen["id"] if history.chosen and history.chosen["id"] != experiment.id else None
