"""Continuing a run in its own experiment.

The id of a trial's root row starts with a digest of its case, so a later process can tell which trials are there.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from braintrust._rows.ids import new_uuid
from braintrust.experiments import Experiment

from .gate.baseline import Identity
from .results import EvalResult
from .stored import StoredTrial, stored_trials

#: The hex digits that end a row's id. They differ each time that a trial runs.
_RANDOM_DIGITS = 8


@dataclass(frozen=True)
class Unfinished:
    experiment_id: str
    dataset_id: str | None
    dataset_version: str | None
    #: Older rows are those of other runs, in an experiment with `update=True`.
    since: float


def fixed_part(row_id: str) -> str:
    return row_id[:-_RANDOM_DIGITS]


class RowIds:
    def __init__(self) -> None:
        self._seen: dict[tuple[Identity, int], int] = {}

    def next_for(self, identity: Identity, trial: int) -> str:
        key = identity, trial
        count = self._seen[key] = self._seen.get(key, 0) + 1
        name = ascii((*identity, trial, count)).encode()
        h = hashlib.blake2b(name, digest_size=12).hexdigest() + new_uuid()[:_RANDOM_DIGITS]
        return f"{h[:8]}-{h[8:12]}-{h[12:16]}-{h[16:20]}-{h[20:]}"


class FinishedTrials:
    """Reads what an unfinished run left, and deletes the rows of its trials that crashed or were cut off."""

    def __init__(self, experiment: Experiment, since: float, graders: int) -> None:
        self._experiment = experiment
        self._by_id: dict[str, StoredTrial] = {}
        self._ids_by_start: dict[str, str] = {}
        for trial in stored_trials(experiment.fetch()):
            if trial.started < since:
                continue
            if trial.root is not None and trial.is_finished(graders):
                id = trial.root["id"]
                self._by_id[id], self._ids_by_start[fixed_part(id)] = trial, id
            else:
                self._delete([trial])

    def take(self, row_id: str, is_upsert: bool) -> tuple[str, EvalResult] | None:
        """The row id and the result of the trial that would now get `row_id`, if it has finished."""
        id = row_id if is_upsert else self._ids_by_start.get(fixed_part(row_id), "")
        trial = self._by_id.pop(id, None)
        return (id, trial.result()) if trial else None

    def delete_rest(self) -> None:
        """Once all cases are read, what is left belongs to cases that have been changed or removed."""
        self._delete(self._by_id.values())

    def _delete(self, trials: Iterable[StoredTrial]) -> None:
        for trial in trials:
            for id in trial.row_ids:
                self._experiment._sink.write({"id": id, "_object_delete": True})
