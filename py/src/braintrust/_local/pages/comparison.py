"""An experiment's totals, and how each of its cases compares with the baseline's."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from braintrust._local.service.scoring import difference, means
from braintrust._local.service.trace_index import Trace, TraceIndex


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


def _cases(traces: dict[int, Trace]) -> dict[Hashable, list[int]]:
    """The trials of each case."""
    cases = defaultdict(list)
    for id, trace in traces.items():
        if trace.case is not None:
            cases[trace.case].append(id)
    return cases


class Comparison:
    """The trials of a case count as one, by their mean."""

    def __init__(self, current: dict[int, Trace], baseline: dict[int, Trace]) -> None:
        self._current, self._baseline = current, baseline
        self._cases, earlier = _cases(current), _cases(baseline)
        self._pairs = {case: earlier[case] for case in self._cases if case in earlier}
        self.new = len(self._cases) - len(self._pairs)
        self.missing = len(earlier) - len(self._pairs)
        #: For each direction and score, the cases that moved that way, and how far.
        self._moved: dict[tuple[int, str], dict[Hashable, float]] = defaultdict(dict)
        for case in self._pairs:
            for name, change in self.changes(case).items():
                self._moved[1 if change > 0 else -1, name][case] = abs(change)

    def changes(self, case: Hashable) -> dict[str, float]:
        """The scores of a case that differ from the baseline's."""
        if case not in self._pairs:
            return {}
        now, before = _scores(self._current, self._cases[case]), _scores(self._baseline, self._pairs[case])
        if now == before:
            return {}
        return {name: change for name in now if name in before and (change := difference(now[name], before[name]))}

    def trials(self, case: Hashable) -> int:
        return len(self._cases.get(case, ()))

    def moved(self, direction: int, score: str | None = None) -> dict[Hashable, tuple[float, str]]:
        """The cases that rose (1) or fell (-1) in this score or in any, each with its largest move and that score."""
        found: dict[Hashable, tuple[float, str]] = {}
        for (way, name), sizes in self._moved.items():
            if way == direction and score in (None, name):
                for case, size in sizes.items():
                    found[case] = max(found.get(case, (0, "")), (size, name))
        return found

    def examples(self, direction: int, score: str | None) -> list[int]:
        """For each such case, largest move first, the trial that shows it best."""
        moved = sorted(self.moved(direction, score).items(), key=lambda item: -item[1][0])
        return [_extreme(self._current, self._cases[case], name, direction) for case, (_, name) in moved]

    def counterpart(self, case: Hashable, direction: int, score: str | None) -> Trace | None:
        """The baseline's trial of this case. Of several, the one that differs most in the direction asked about."""
        if case not in self._pairs:
            return None
        changes = self.changes(case)
        name = score or max(changes, key=lambda name: direction * changes[name], default="")
        return self._baseline[_extreme(self._baseline, self._pairs[case], name, -direction)]


def _scores(traces: dict[int, Trace], trials: list[int]) -> dict[str, float]:
    return traces[trials[0]].scores if len(trials) == 1 else means(traces[id].scores for id in trials)


def _extreme(traces: dict[int, Trace], trials: list[int], score: str, direction: int) -> int:
    scored = [id for id in trials if score in traces[id].scores]
    return max(scored, key=lambda id: direction * traces[id].scores[score], default=trials[0])
