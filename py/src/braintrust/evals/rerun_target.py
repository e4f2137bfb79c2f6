"""Where the spans go when the gate runs a case again: into memory, so that the experiment stays as it is."""

from collections import defaultdict
from typing import Any

from braintrust._rows.encoding import encode_row
from braintrust.experiments import Experiment
from braintrust.tracing.sink import Sink

from .definition import Evaluator
from .scorers import mean_by_name
from .target import Target


class _MemorySink(Sink):
    def __init__(self, real: Sink) -> None:
        super().__init__(real.state, real.destination)
        #: For each trace, the scores by span and name.
        self.scores: dict[str, dict[tuple[str, str], float | None]] = defaultdict(dict)

    def write(self, row: dict[str, Any]) -> None:
        for name, score in (row.get("scores") or {}).items():
            self.scores[row.get("root_span_id", "")][row["id"], name] = score
        if self.recorder is not None:
            self.recorder.add(row, encode_row(row, self.state.masking_function))


class RerunTarget(Target):
    """Scorers still get a `trace`, and a score that the task logs on a span is still seen."""

    def __init__(self, evaluator: Evaluator, experiment: Experiment) -> None:
        super().__init__(evaluator)
        self._sink = _MemorySink(experiment._sink)
        self.experiment = Experiment(self._sink, experiment.dataset)
        self.record_spans()

    def logged_scores(self, root_span_id: str) -> dict[str, float | None]:
        return mean_by_name((name, score) for (_, name), score in self._sink.scores.pop(root_span_id, {}).items())
