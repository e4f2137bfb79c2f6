"""Which earlier experiment `--fail-on-regression` compares an eval with.

The service offers the project's latest experiment. That may be another eval's, or the very run that just failed, so
that running the job again would pass. The command therefore notes in each experiment's metadata which eval made it
and whether it passed.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from braintrust._session.state import get_state
from braintrust.api import BraintrustOpenApiClient, paginate
from braintrust.evals.definition import Evaluator
from braintrust.experiments import Experiment
from braintrust.experiments.summaries import ScoreSummary, SummarySuccess

_NOTE = "braintrust_eval"


class History:
    """The runs of the eval called `key`.

    An experiment without a note was made in some other way. It is taken for a run of this eval only while nothing
    suggests that the project has others: `is_alone` says so for this command.
    """

    def __init__(self, evaluator: Evaluator, key: str, is_alone: bool) -> None:
        self.key = key
        #: The scores of the baseline, once one has been chosen.
        self.baseline_scores: dict[str, ScoreSummary] | None = None
        self._evaluator = evaluator
        self._is_alone = is_alone
        # Until `record` says otherwise, so that a run that is killed never counts as passed.
        evaluator.metadata = {**dict(evaluator.metadata or {}), **self._note(passed=False)}

    def record(self, experiment: Experiment, passed: bool) -> None:
        self._api.experiments.patch_experiment_id(experiment.id, body={"metadata": self._note(passed)})

    def choose_baseline(self, experiment: Experiment) -> str | None:
        evaluator = self._evaluator
        if evaluator.base_experiment_id or evaluator.base_experiment_name:
            chosen = evaluator.base_experiment_id or experiment.data["base_exp_id"]
        else:
            chosen = self._last_passed(experiment)
        if chosen is None or chosen == experiment.id:
            return None
        summary = self._api.experiments.get_experiment_id_summarize(chosen, summarize_scores=True)
        self.baseline_scores = SummarySuccess.from_dict(summary).scores
        return str(chosen)

    @property
    def _api(self) -> BraintrustOpenApiClient:
        return get_state(self._evaluator.state).account().api

    def _note(self, passed: bool) -> dict[str, Any]:
        return {_NOTE: {"key": self.key, "passed": passed}}

    def _last_passed(self, experiment: Experiment) -> str | None:
        is_alone = self._is_alone
        for earlier in self._candidates(experiment):
            note = (earlier.get("metadata") or {}).get(_NOTE)
            if not isinstance(note, Mapping):
                if is_alone:
                    return str(earlier["id"])
            elif note.get("key") != self.key:
                is_alone = False
            elif note.get("passed") is True:
                return str(earlier["id"])
        return None

    def _candidates(self, experiment: Experiment) -> Iterator[Mapping[str, Any]]:
        """The service's choice, which knows the project's settings and git history, and then the newest first."""
        experiments = self._api.experiments
        if (offered := experiment.fetch_base_experiment()) is not None:
            yield experiments.get_experiment_id(offered.id)
        yield from paginate(
            experiments.get_experiment, project_id=experiment.project.id, starting_after=experiment.id, limit=100
        )
