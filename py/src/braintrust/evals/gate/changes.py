"""How one score differs from the baseline, over the cases that both have."""

from collections.abc import Sequence
from functools import cached_property

import msgspec

from .baseline import Observed, PastCase, Series
from .significance import ROUNDING, Interval, PermutationTest, interval_of_mean, mean_of


class Pair(msgspec.Struct, gc=False):
    #: The case's place in the run.
    case: int
    past: Series
    values: Sequence[float]
    before: float
    now: float

    @property
    def is_worse(self) -> bool:
        """Than on average, and than last time."""
        return self.now < self.before - ROUNDING and min(self.values) < self.past.highs[-1] - ROUNDING

    @property
    def is_better(self) -> bool:
        return self.now > self.before + ROUNDING and max(self.values) > self.past.lows[-1] + ROUNDING


class ScoreChange:
    def __init__(self, name: str, cases: Sequence[Observed], pasts: Sequence[PastCase | None]) -> None:
        self.name = name
        self.pairs: list[Pair] = []
        #: For each case in both, the share of its trials that had the score before, and that have it now.
        self.coverage: list[tuple[float, float]] = []
        for index, (case, past) in enumerate(zip(cases, pasts, strict=True)):
            if past is not None and case.trials:
                series, values = past.scores.get(name), case.scores.get(name, ())
                self.coverage.append((series.scored if series else 0, len(values) / case.trials))
                if series and values:
                    self.pairs.append(Pair(index, series, values, mean_of(series.pool), mean_of(values)))
        self._differences = [pair.now - pair.before for pair in self.pairs]
        change = mean_of(self._differences) if self.pairs else 0
        self.change = change if abs(change) > ROUNDING else 0

    @property
    def interval(self) -> Interval | None:
        return interval_of_mean(self._differences, lowest=-1)

    @property
    def means(self) -> tuple[float, float]:
        """Before and now. There must be pairs."""
        return mean_of([pair.before for pair in self.pairs]), mean_of([pair.now for pair in self.pairs])

    @cached_property
    def varies(self) -> bool:
        return any(abs(difference) > ROUNDING for difference in self._differences)

    def p_of_drop(self, tolerance: float) -> float:
        """The p-value of a drop by more than `tolerance`."""
        return self._test(tolerance).p_lower() if self.change < -tolerance else 1

    def p_of_gain(self) -> float:
        return self._test(0).p_higher() if self.change > 0 else 1

    def p_of_fewer_scored(self) -> float:
        return self._coverage_test.p_lower()

    def p_of_more_scored(self) -> float:
        return self._coverage_test.p_higher()

    @cached_property
    def _coverage_test(self) -> PermutationTest:
        return PermutationTest(self.coverage)

    def _test(self, shift: float) -> PermutationTest:
        return PermutationTest((*pair.past.pool, pair.now + shift) for pair in self.pairs)
