"""An experiment's totals, and how each of its cases compares with the baseline's."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from braintrust._local.service.scoring import difference, means
from braintrust._local.service.trace_index import Trace, TraceIndex
from braintrust.evals.gate.baseline import Baseline, Identity, Observed, PastCase, pair


class Totals(NamedTuple):
    rows: int
    errors: int
    scores: dict[str, float]
    scored: dict[str, int]
    #: The mean for each trace.
    duration: float | None
    tokens: float


def totals_of(index: TraceIndex) -> Totals:
    def compute() -> Totals:
        traces = index.traces.values()
        scores = means(trace.scores for trace in traces)
        scored = Counter(name for trace in traces for name in trace.scores)
        duration = means(trace.measured for trace in traces).get("duration")
        tokens = sum(trace.measured.get("total_tokens", 0) for trace in traces) / max(len(traces), 1)
        return Totals(len(traces), sum(trace.failed is not None for trace in traces), scores, scored, duration, tokens)

    return index.cached("totals", compute)


def _cases(traces: dict[int, Trace]) -> dict[Identity, list[int]]:
    """The trials of each case. As for the gate, stored metadata plays no part: the task may have changed it."""
    # A trial that crashed has no scorer's span, and so may lack the id that its fellows have.
    ids = {(trace.input, trace.expected): trace.case_id for trace in traces.values() if trace.case_id}
    cases = defaultdict(list)
    for id, trace in traces.items():
        if trace.input is not None:
            case_id = trace.case_id or (ids.get((trace.input, trace.expected)) if trace.failed else None)
            cases[Identity(case_id, trace.input, trace.expected, "")].append(id)
    return cases


class Comparison:
    """Cases are paired as the gate pairs them, and the trials of a case count as one, by their mean."""

    def __init__(self, current: dict[int, Trace], baseline: dict[int, Trace]) -> None:
        self._current, self._baseline = current, baseline
        cases, earlier = _cases(current), _cases(baseline)
        nothing: dict[str, Any] = {}
        past_cases = Baseline([PastCase(identity, nothing, "") for identity in earlier])
        pasts, gone = pair([Observed(identity, 0, nothing) for identity in cases], past_cases)
        self.new, self.missing = pasts.count(None), len(gone)
        #: By the id of any trial: its case's trials now and in the baseline.
        self._pairs: dict[int, tuple[list[int], list[int]]] = {}
        #: For each direction and score, the cases that moved that way (by their first trial), and how far.
        self._moved: dict[tuple[int, str], dict[int, float]] = defaultdict(dict)
        differences = []
        for trials, past in zip(cases.values(), pasts, strict=True):
            if past is not None:
                self._pairs.update(dict.fromkeys(trials, (trials, earlier[past.identity])))
                differences.append(self._differences(trials[0]))
                for name, change in differences[-1].items():
                    if change:
                        self._moved[1 if change > 0 else -1, name][trials[0]] = abs(change)
        #: For each score, the mean change of the cases that have it in both runs.
        self.mean_changes = {name: difference(change, 0) for name, change in means(differences).items()}

    def _differences(self, trace: int) -> dict[str, float]:
        trials, past = self._pairs[trace]
        now, before = _scores(self._current, trials), _scores(self._baseline, past)
        return {name: difference(now[name], before[name]) for name in now if name in before}

    def changes(self, trace: int) -> dict[str, float]:
        """The scores of a trial's case that differ from the baseline's."""
        differences = self._differences(trace) if trace in self._pairs else {}
        return {name: change for name, change in differences.items() if change}

    def trials(self, trace: int) -> int:
        return len(self._pairs[trace][0]) if trace in self._pairs else 1

    def moved(self, direction: int, score: str | None = None) -> dict[int, tuple[float, str]]:
        """The cases that rose (1) or fell (-1) in this score or in any, each with its largest move and that score."""
        found: dict[int, tuple[float, str]] = {}
        for (way, name), sizes in self._moved.items():
            if way == direction and score in (None, name):
                for case, size in sizes.items():
                    found[case] = max(found.get(case, (0, "")), (size, name))
        return found

    def examples(self, direction: int, score: str | None) -> list[int]:
        """For each such case, largest move first, the trial that shows it best."""
        moved = sorted(self.moved(direction, score).items(), key=lambda item: -item[1][0])
        return [_extreme(self._current, self._pairs[case][0], name, direction) for case, (_, name) in moved]

    def counterpart(self, trace: int, direction: int, score: str | None) -> Trace | None:
        """The baseline's trial of the same case. Of several, the one that differs most in the direction asked about."""
        if trace not in self._pairs:
            return None
        changes = self.changes(trace)
        name = score or max(changes, key=lambda name: direction * changes[name], default="")
        return self._baseline[_extreme(self._baseline, self._pairs[trace][1], name, -direction)]


def _scores(traces: dict[int, Trace], trials: list[int]) -> dict[str, float]:
    return traces[trials[0]].scores if len(trials) == 1 else means(traces[id].scores for id in trials)


def _extreme(traces: dict[int, Trace], trials: list[int], score: str, direction: int) -> int:
    if len(trials) == 1:
        return trials[0]
    scored = [id for id in trials if score in traces[id].scores]
    return max(scored, key=lambda id: direction * traces[id].scores[score], default=trials[0])
