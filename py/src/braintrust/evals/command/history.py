"""The earlier runs of an eval: which is its baseline, which can be resumed, and what this run leaves for later ones.

The service offers the project's latest experiment as a baseline. That may be another eval's, or the very run that
just failed. The command therefore notes in each experiment's metadata which eval made it and how it ended.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

from braintrust._session.account import Account
from braintrust._session.once import Once
from braintrust._session.state import get_state
from braintrust.api import paginate
from braintrust.api.options import call_options
from braintrust.evals.definition import Evaluator
from braintrust.evals.marks import NOTE, note_of
from braintrust.evals.resume import Unfinished
from braintrust.experiments import Experiment, ReadonlyExperiment
from braintrust.experiments.git import collect_git

Json = Mapping[str, Any]
#: How many experiments beyond another branch's passing run are searched for one of this branch.
_LOOK_BACK = 500


class History:
    """The runs of the eval called `key`.

    Args:
        selection: The filters. A run over some of the cases is no baseline for a run over all of them.
        is_alone: Whether the command has no other eval of this project.
        baseline_name: Overrides the eval's own `base_experiment_name`.
        code: The checkout's `code_version`, if it is known.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        key: str,
        selection: str,
        is_alone: bool,
        baseline_name: str | None,
        code: str | None,
    ) -> None:
        if baseline_name is not None:
            evaluator.base_experiment_name, evaluator.base_experiment_id = baseline_name, None
        self.is_named = bool(evaluator.base_experiment_id or evaluator.base_experiment_name)
        #: The baseline's experiment, once it has been chosen.
        self.chosen: Json | None = None
        #: Whether this run follows one that failed the gate, or has been through the gate itself.
        self.is_second_try = False
        #: Whether an unfinished run was left alone, because its results would vouch for other code.
        self.has_moved_on = False
        self._evaluator = evaluator
        self._key, self._whole_key = key + selection, key
        self._is_alone = is_alone
        # Until `record` says otherwise, so that a run that is killed never counts as passed.
        self._opening_note: dict[str, Any] = {"key": self._key, "passed": False, "finished": False}
        if code is not None:
            self._opening_note["code"] = code
        self._latest: Once[Json] = Once("the eval's latest run")
        self._company: Sequence[History] = ()
        #: The run that is being resumed, if it passed. It stays the baseline.
        self._resumed_pass: Json | None = None
        if evaluator.update:
            self._opening_note["since"] = time.time()
        evaluator.metadata = {**dict(evaluator.metadata or {}), NOTE: self._opening_note}

    @property
    def is_guessed(self) -> bool:
        """Whether the baseline was made outside the command, and so may be another eval's."""
        return self.chosen is not None and not self.is_named and not note_of(self.chosen)

    @property
    def account(self) -> Account:
        return get_state(self._evaluator.state).account()

    def join(self, company: "Sequence[History]", command_id: str) -> None:
        """The evals of one command are resumed together, so that those which finished are not paid for again."""
        self._company = company
        self._opening_note["command"] = command_id

    def unfinished(self, is_gated: bool) -> Unfinished | None:
        """The eval's latest run on this branch, if its command left cases undone. An older one may be of other code."""
        latest = self._latest_run()
        note = note_of(latest)
        others = (note_of(other._latest_run()) for other in self._company if "command" in note)
        if note.get("finished") is not False and not any(
            other.get("finished") is False and other.get("command") == note["command"] for other in others
        ):
            return None
        is_same_commit = _git(latest, "commit") in (None, self._checkout.get("commit"))
        if not is_same_commit or note.get("code") != self._opening_note.get("code"):
            if is_gated or note.get("passed"):
                self.has_moved_on = True
                return None
            self._opening_note["code"] = "mixed"  # From now on its results vouch for neither version.
        self._opening_note.pop("since", None)
        if note.get("passed") is True:
            self._resumed_pass, self._opening_note["passed"] = latest, True
        return Unfinished(latest["id"], latest.get("dataset_id"), latest.get("dataset_version"), note.get("since", 0))

    @cached_property
    def _checkout(self) -> Json:
        given = self._evaluator.repo_info
        if given:
            return given if isinstance(given, Mapping) else vars(given)
        git = collect_git({"collect": "some", "fields": ["branch", "commit"]}, None, False)
        return git["repo_info"] if git else {}

    def _latest_run(self) -> Json:
        """Empty if there is none. It is looked up once, before any eval that asks has made its new experiment."""

        def find() -> Json:
            evaluator = self._evaluator
            project = self.account.project(evaluator.name, evaluator.project_id)
            branch = self._checkout.get("branch")
            own = (run for run in self._newest_first(project["id"]) if note_of(run).get("key") == self._key)
            return next((run for run in own if not branch or _git(run, "branch") in (branch, None)), {})

        return self._latest.get(find)

    def mark_unfinished(self, experiment: Experiment) -> None:
        """A new experiment has the note already, unless it was masked. One that is continued has an older note."""
        if not self._opening_note.items() <= note_of(experiment.data).items():
            self._patch(experiment, {"metadata": {NOTE: self._opening_note}})

    def record(self, experiment: Experiment, outcome: Json) -> None:
        if self._resumed_pass is not None and outcome["passed"]:
            # Or a case that always crashes would make each later `--resume` pass on these results.
            outcome = {**outcome, "finished": True}
        # So that the experiment's page compares it with the same run as the gate did.
        link = {"base_exp_id": self.chosen["id"]} if self.chosen and self.chosen["id"] != experiment.id else {}
        self._patch(experiment, {"metadata": {NOTE: {"key": self._key, **outcome}}, **link})

    def choose_baseline(self, experiment: Experiment) -> None:
        if self._resumed_pass is not None and not self.is_named:
            self.chosen, self.is_second_try = self._resumed_pass, True
            return
        chosen = self._named(experiment) if self.is_named else self._last_passed(experiment)
        self.chosen = None if chosen is None or chosen["id"] == experiment.id else chosen

    def _named(self, experiment: Experiment) -> Json:
        evaluator, experiments = self._evaluator, self.account.api.experiments
        name = evaluator.base_experiment_name or ""
        id = evaluator.base_experiment_id or ReadonlyExperiment(self.account, name, None, experiment.project.id).id
        return experiments.get_experiment_id(id)

    def _last_passed(self, experiment: Experiment) -> Json | None:
        """The project's own baseline, else the passing run of this branch or of the commit that it came from.

        Another branch's run, which may be better or accepted as worse, serves only if there is no such run. An
        experiment without a note was made in some other way, perhaps by broken code. It serves only while no run has
        passed, and nothing suggests that the project has other evals.
        """
        offered, is_alone = self._offered(experiment), self._is_alone
        pinned = (experiment.project.full_info.get("settings") or {}).get("baseline_experiment_id")
        if offered and offered["id"] == pinned and (self._has_passed(offered) or (is_alone and not note_of(offered))):
            return offered
        earlier = (run for run in self._newest_first(experiment.project.id) if run["id"] != experiment.id)
        passed, unnoted, outcomes = None, None, []
        for run in earlier:
            note = note_of(run)
            if note.get("key") == self._key and "regressed" in note:
                outcomes.append(note["regressed"] is True)
                self.is_second_try = outcomes[0]
            if self._has_passed(run):
                passed = run
                break
            if note and str(note.get("key")).partition(" --filter ")[0] != self._whole_key:
                is_alone = False
            elif not note and is_alone and (unnoted is None or (offered and run["id"] == offered["id"])):
                unnoted = run
        if passed is None:
            return unnoted
        others = []
        for run in filter(self._has_passed, chain([passed], islice(earlier, _LOOK_BACK))):
            if _is_same_work(run, experiment.data) or (offered and _is_same_commit(run, offered)):
                return run
            others.append(run)
        if offered and self._has_passed(offered):
            return offered
        return next((run for run in others if offered and _is_same_work(run, offered)), passed)

    def _offered(self, experiment: Experiment) -> Json | None:
        """The service's choice, which knows the project's settings and git history."""
        offered = experiment.fetch_base_experiment()
        return self.account.api.experiments.get_experiment_id(offered.id) if offered else None

    def _has_passed(self, run: Json) -> bool:
        return note_of(run).get("key") in (self._key, self._whole_key) and note_of(run).get("passed") is True

    def _newest_first(self, project_id: str) -> Iterator[Json]:
        yield from paginate(self.account.api.experiments.get_experiment, project_id=project_id, limit=100)

    def _patch(self, experiment: Experiment, body: Any) -> None:
        # It sets fields to fixed values, so a repeat changes nothing.
        with call_options(idempotent=True):
            self.account.api.experiments.patch_experiment_id(experiment.id, body=body)


def _git(run: Json, field: str) -> Any:
    return (run.get("repo_info") or {}).get(field)


def _is_same_commit(run: Json, other: Json) -> bool:
    return bool(run["id"] == other["id"] or (_git(run, "commit") and _git(run, "commit") == _git(other, "commit")))


def _is_same_work(run: Json, other: Json) -> bool:
    """CI checks pull requests out without a branch, and those have nothing to do with each other."""
    branch = _git(run, "branch")
    return branch == _git(other, "branch") and (branch is not None or _git(run, "commit") == _git(other, "commit"))
