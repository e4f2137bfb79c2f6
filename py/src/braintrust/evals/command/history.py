"""The earlier runs of an eval: which is its baseline, which can be resumed, and what this run leaves for later ones.

The service offers the project's latest experiment as a baseline. That may be another eval's, or the very run that
just failed. The command therefore notes in each experiment's metadata which eval made it and how it ended. A passing
run also gets the gate's `Baseline` as an attachment, so that the next need not read the rows of ten runs.
"""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from braintrust._rows.ids import new_uuid
from braintrust._session.account import Account
from braintrust._session.state import get_state
from braintrust.api import paginate
from braintrust.evals.definition import Evaluator
from braintrust.evals.gate.baseline import Baseline
from braintrust.evals.marks import NOTE, note_of
from braintrust.evals.resume import Unfinished
from braintrust.evals.stored import stored_trials
from braintrust.experiments import Experiment, ReadonlyExperiment
from braintrust.tracing.attachments import ReadonlyAttachment

from .observing import observe_stored

Json = Mapping[str, Any]


class History:
    """The runs of the eval called `key`.

    Args:
        selection: The filters. A run over some of the cases is no baseline for a run over all of them.
        is_alone: Whether the command has no other eval of this project.
        baseline_name: Overrides the eval's own `base_experiment_name`.
    """

    def __init__(
        self, evaluator: Evaluator, key: str, selection: str, is_alone: bool, baseline_name: str | None
    ) -> None:
        if baseline_name is not None:
            evaluator.base_experiment_name, evaluator.base_experiment_id = baseline_name, None
        self.is_named = bool(evaluator.base_experiment_id or evaluator.base_experiment_name)
        #: The baseline's experiment, once it has been chosen.
        self.chosen: Json | None = None
        #: Whether the eval's last run that finished failed the gate.
        self.follows_failure = False
        self._evaluator = evaluator
        self._key, self._whole_key = key + selection, key
        self._is_alone = is_alone
        # Until `record` says otherwise, so that a run that is killed never counts as passed.
        self._opening_note: dict[str, Any] = {"key": self._key, "passed": False, "finished": False}
        if evaluator.update:
            self._opening_note["since"] = time.time()
        evaluator.metadata = {**dict(evaluator.metadata or {}), NOTE: self._opening_note}

    @property
    def is_guessed(self) -> bool:
        """Whether the baseline was made outside the command, and so may be another eval's."""
        return self.chosen is not None and not self.is_named and not note_of(self.chosen)

    @property
    def _account(self) -> Account:
        return get_state(self._evaluator.state).account()

    def unfinished(self) -> Unfinished | None:
        """The eval's latest run, if cases of it are missing or crashed. An older one may be of other code."""
        project = self._account.project(self._evaluator.name, self._evaluator.project_id)
        latest = next((run for run in self._newest_first(project["id"]) if note_of(run).get("key") == self._key), None)
        if latest is None or note_of(latest).get("finished") is not False:
            return None
        self._opening_note.pop("since", None)
        since = note_of(latest).get("since", 0)
        return Unfinished(latest["id"], latest.get("dataset_id"), latest.get("dataset_version"), since)

    def mark_unfinished(self, experiment: Experiment) -> None:
        """A new experiment has the note already, unless it was masked. One that is continued has an older note."""
        if not self._opening_note.items() <= note_of(experiment.data).items():
            self._patch(experiment, {"metadata": {NOTE: self._opening_note}})

    def record(self, experiment: Experiment, baseline: Baseline | None, *, finished: bool, regressed: bool) -> None:
        """With `baseline`, later runs are compared with this one."""
        note = {"key": self._key, "passed": baseline is not None, "finished": finished, "regressed": regressed}
        if baseline is not None:
            note["baseline"] = self._upload(msgspec.json.encode(baseline))
        # So that the experiment's page compares it with the same run as the gate did.
        link = {"base_exp_id": self.chosen["id"]} if self.chosen else {}
        self._patch(experiment, {"metadata": {NOTE: note}, **link})

    def choose_baseline(self, experiment: Experiment) -> str | None:
        chosen = self._named(experiment) if self.is_named else self._last_passed(experiment)
        self.chosen = None if chosen is None or chosen["id"] == experiment.id else chosen
        return self.chosen["id"] if self.chosen else None

    def load_baseline(self) -> Baseline | None:
        """A baseline that was named stands for its own rows, without the runs before it."""
        if self.chosen is None:
            return None
        reference = note_of(self.chosen).get("baseline")
        if reference and not self.is_named:
            return msgspec.json.decode(ReadonlyAttachment(reference, account=self._account).data, type=Baseline)
        rows = ReadonlyExperiment(self._account, self.chosen["name"], None, self.chosen["project_id"]).fetch()
        return Baseline.of(observe_stored(stored_trials(rows)))

    def _named(self, experiment: Experiment) -> Json:
        evaluator, experiments = self._evaluator, self._account.api.experiments
        name = evaluator.base_experiment_name or ""
        id = evaluator.base_experiment_id or ReadonlyExperiment(self._account, name, None, experiment.project.id).id
        return experiments.get_experiment_id(id)

    def _last_passed(self, experiment: Experiment) -> Json | None:
        """The project's own baseline, else the passing run of this branch or of the commit that it came from.

        An experiment without a note was made in some other way, perhaps by broken code. It serves only while no
        run has passed, and nothing suggests that the project has other evals.
        """
        offered, is_alone = self._offered(experiment), self._is_alone
        pinned = (experiment.project.full_info.get("settings") or {}).get("baseline_experiment_id")
        if offered and offered["id"] == pinned and (self._has_passed(offered) or (is_alone and not note_of(offered))):
            return offered
        ancestor = offered["id"] if offered and self._has_passed(offered) else None
        unnoted, outcomes = None, []
        for run in self._newest_first(experiment.project.id):
            note = note_of(run)
            if run["id"] == experiment.id:
                continue
            if note.get("key") == self._key and "regressed" in note:
                outcomes.append(note["regressed"] is True)
                self.follows_failure = outcomes[0]
            if self._has_passed(run) and (ancestor in (None, run["id"]) or _branch(run) == _branch(experiment.data)):
                return run
            if note and str(note.get("key")).partition(" --filter ")[0] != self._whole_key:
                is_alone = False
            elif not note and is_alone and (unnoted is None or (offered and run["id"] == offered["id"])):
                unnoted = run
        return unnoted

    def _offered(self, experiment: Experiment) -> Json | None:
        """The service's choice, which knows the project's settings and git history."""
        offered = experiment.fetch_base_experiment()
        return self._account.api.experiments.get_experiment_id(offered.id) if offered else None

    def _has_passed(self, run: Json) -> bool:
        return note_of(run).get("key") in (self._key, self._whole_key) and note_of(run).get("passed") is True

    def _newest_first(self, project_id: str) -> Iterator[Json]:
        yield from paginate(self._account.api.experiments.get_experiment, project_id=project_id, limit=100)

    def _patch(self, experiment: Experiment, body: Any) -> None:
        self._account.api.experiments.patch_experiment_id(experiment.id, body=body)

    def _upload(self, data: bytes) -> Json:
        """Not through the outbox: the note may point at it only once it is there."""
        attachments, org_id = self._account.client.attachments, self._account.org.id
        names = {"type": "braintrust_attachment", "filename": "baseline.json", "content_type": "application/json"}
        reference = {**names, "key": new_uuid()}
        attachments.upload(attachments.init(reference, org_id), data)
        attachments.set_status(reference["key"], org_id, {"upload_status": "done"})
        return reference


def _branch(run: Json) -> str | None:
    return (run.get("repo_info") or {}).get("branch")
