"""Telling a broken case from a flaky one, by running it again.

One broken case hardly moves a mean. But a case that passed in `b` runs and then fails `r` times in a row does so by
chance with a probability of at most max over p of p^b (1-p)^r, however flaky it is. A suspect is run again until
that bound, times the number of cases that could have done it, is below `_FALSE_ALARMS`. One recovery clears it.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import count

import msgspec

from .changes import Pair, ScoreChange
from .significance import ROUNDING

MAX_RERUNS = 120
_FALSE_ALARMS = 0.0075
_LEAST_RERUNS = 5
#: A smaller drop of one case is a break only if the score's mean fell too.
_CLEAR_DROP = 0.1
#: Before one suspect gets many reruns, so many worse and better cases get a few, to show whether the score is flaky.
_SCREENED_WORSE, _SCREENED_BETTER, _SCREENING_RERUNS = 8, 4, 2
#: More of one score could not be rerun within the bound.
_MOST_FOLLOWED = 60
_TRIES_WITHOUT_A_SCORE = 4
#: A case counts as flaky beside a suspect if it varies by this share of the suspect's step.
_NOISE = 1 / 6


class Suspect(msgspec.Struct, eq=False, gc=False):
    """A case that moved, in either direction, by far more than it has ever varied."""

    pair: Pair
    #: Negative for a drop.
    step: float
    #: A rerun on the old side of this value clears the case.
    midpoint: float
    tries: int = 0
    #: The reruns that stayed on the new side.
    held: int = 0
    is_flaky: bool = False

    @property
    def is_open(self) -> bool:
        return not self.is_flaky and (self.held > 0 or self.tries < _TRIES_WITHOUT_A_SCORE)

    @property
    def is_screened(self) -> bool:
        return self.held >= _SCREENING_RERUNS

    def add_rerun(self, value: float | None) -> None:
        self.tries += 1
        if value is not None:
            if (value - self.midpoint) * self.step > 0:
                self.held += 1
            else:
                self.is_flaky = True


class Suspects:
    """Those of one score."""

    def __init__(self, score: ScoreChange, tolerance: float) -> None:
        self.score = score
        self.by_case: dict[int, Suspect] = {}
        self._tolerance = tolerance
        spreads, moves = [], []
        for pair in score.pairs:
            old_low, old_high, low, high = min(pair.past.lows), max(pair.past.highs), min(pair.values), max(pair.values)
            if old_low == old_high == low == high:
                continue
            spread = max(old_high - old_low, high - low)
            spreads.append(spread)
            moves.append(max(old_high, high) - min(old_low, low))
            if old_low - high > 2 * spread + ROUNDING:
                if old_low - high >= _CLEAR_DROP - ROUNDING or score.change < 0:
                    self.by_case[pair.case] = Suspect(pair, high - old_low, (high + old_low) / 2)
            elif low - old_high > 2 * spread + ROUNDING:
                self.by_case[pair.case] = Suspect(pair, low - old_high, (low + old_high) / 2)
        self._moves = sorted(moves)
        #: The most that a case has been seen to vary, in the past, between trials or on a rerun.
        self.widest_noise = max(spreads, default=0)
        ranked = sorted(self.by_case.values(), key=lambda each: (-len(each.pair.past.lows), -abs(each.step)))
        self.worse = [each for each in ranked if each.step < 0][:_MOST_FOLLOWED]
        self.better = [each for each in ranked if each.step > 0][:_SCREENED_BETTER]
        self._total_drop = -sum(each.step for each in ranked if each.step < 0)

    @property
    def exceed_tolerance(self) -> bool:
        """Whether the drops would fail the gate if they were real."""
        drop = self._total_drop + sum(each.step for each in self.worse if each.is_flaky)
        drop = min(drop / max(len(self.score.pairs), 1), -self.score.change)
        return not self._tolerance or drop > self._tolerance + ROUNDING

    def is_steady(self, step: float) -> bool:
        """Whether no case has been seen to vary at that scale."""
        return self.widest_noise < abs(step) * _NOISE

    def flaky_cases(self, step: float) -> int:
        """If any case is flaky, all that moved are presumed to be, unless they have held."""
        if self.is_steady(step):
            return 0
        noise = abs(step) * _NOISE
        holding = sum(each.is_screened and each.is_open and -each.step >= noise for each in self.worse)
        return max(len(self._moves) - bisect_left(self._moves, noise) - max(holding, 1), 1)


class Reruns:
    """Decides which cases to run again, `limit` times in all at most, and which of them are broken."""

    def __init__(self, scores: Sequence[Suspects], limit: int) -> None:
        self.count = 0
        self._scores = scores
        self._limit = limit

    def next_cases(self) -> list[int]:
        """The cases to run now, side by side. Empty when there is nothing more to learn."""
        left = self._limit - self.count
        worse = self._worth_following()
        if not left or not any(score.worse or score.better for score in self._scores):
            return []
        better = [each for score in self._scores for each in score.better if self._is_worth_screening(score, each)]
        screened = [suspect for _, suspect, _ in worse[:_SCREENED_WORSE]] + better
        if cases := dict.fromkeys(each.pair.case for each in screened if not each.is_screened):
            return list(cases)[:left]
        for score, suspect, needed in worse:
            if score.exceed_tolerance:
                # In growing rounds, so that a flaky case costs few reruns and a broken one few waits.
                return [suspect.pair.case] * min(needed - suspect.held, max(suspect.held, 1), left)
        return []

    def add(self, case: int, scores: Mapping[str, float | None]) -> None:
        self.count += 1
        for score in self._scores:
            if suspect := score.by_case.get(case):
                suspect.add_rerun(scores.get(score.score.name))
                if suspect.is_flaky:
                    score.widest_noise = max(score.widest_noise, abs(suspect.step))
                # It was run for another score's sake, and what it shows about this one counts too.
                if suspect.is_flaky and suspect not in (followed := score.worse if suspect.step < 0 else score.better):
                    followed.append(suspect)

    def broken(self, score: Suspects) -> list[Suspect]:
        """The suspects that stayed down, if one of them did so beyond doubt or could not be checked."""
        standing = [each for each in score.worse if not each.is_flaky]
        if not score.exceed_tolerance or not any(self._is_broken(score, each) for each in standing):
            return []
        return [each for each in standing if each.held or score.is_steady(each.step)]

    def _is_broken(self, score: Suspects, suspect: Suspect) -> bool:
        if suspect.held >= self._needed(score, suspect):
            return True
        # Without reruns to go by, the only sign of noise is that other cases got better.
        is_unchecked = self.count >= self._limit or not suspect.is_open
        return is_unchecked and score.is_steady(suspect.step) and all(each.held for each in score.better)

    def _is_worth_screening(self, score: Suspects, suspect: Suspect) -> bool:
        return suspect.is_open and (score.is_steady(suspect.step) or score.flaky_cases(suspect.step) <= _SCREENED_WORSE)

    def _worth_following(self) -> list[tuple[Suspects, Suspect, int]]:
        """The worse cases that could still be shown to be broken, with the reruns that this takes. Likeliest first."""
        found = []
        for score in self._scores:
            for suspect in score.worse:
                if suspect.is_open:
                    needed, is_steady = self._needed(score, suspect), score.is_steady(suspect.step)
                    if is_steady or needed - suspect.held <= self._limit - self.count:
                        found.append(((not is_steady, needed, len(score.by_case)), (score, suspect, needed)))
        return [entry for _, entry in sorted(found, key=lambda item: item[0])]

    def _needed(self, score: Suspects, suspect: Suspect) -> int:
        others = any(other is not score and not other.is_steady(suspect.step) for other in self._scores)
        return _reruns_needed(len(suspect.pair.past.lows), 1 + score.flaky_cases(suspect.step) + others)


@lru_cache(maxsize=1024)
def _reruns_needed(passes: int, cases: int) -> int:
    def chance(failures: int) -> float:
        worst = passes / (passes + failures)
        return worst**passes * (1 - worst) ** failures

    # The run itself is the first failure.
    return next(n for n in count(_LEAST_RERUNS) if cases * chance(n + 1) <= _FALSE_ALARMS or n > 10 * MAX_RERUNS)
