"""The gate's decision on a run, and the baseline that a passing run leaves."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from .baseline import RUNS_KEPT, Baseline, Observed, PastCase, Series, pair
from .changes import ScoreChange
from .significance import mean_of
from .suspects import MAX_RERUNS, Reruns, Suspects

#: How often noise may fail the test of the means, over all scores. Against a single run, power needs more room.
_LEVEL, _LEVEL_AGAINST_ONE_RUN, _HIGHEST_LEVEL_OF_A_SCORE = 0.02, 0.036, 0.025
#: For raising the baseline, and for counts of scored cases.
_STRICT_LEVEL = 0.001
_MOST_GONE = 0.1
_LEAST_SCORED = 0.8


class Gate:
    """Compares a run with its baseline. Give `reruns` the scores that it asks for, then read `failures()`.

    Args:
        tolerance: The drop of a mean that is allowed, from 0 to 1.
        is_partial: Whether cases were left out on purpose.
    """

    def __init__(
        self,
        cases: Sequence[Observed],
        baseline: Baseline,
        *,
        tolerance: float = 0,
        max_reruns: int = MAX_RERUNS,
        is_partial: bool = False,
    ) -> None:
        self.cases = cases
        self.pasts, gone = pair(cases, baseline)
        self.gone = [] if is_partial else gone
        self._baseline = baseline
        names = dict.fromkeys(name for past in baseline.cases for name in past.scores)
        self.scores = {name: ScoreChange(name, cases, self.pasts) for name in names}
        self._suspects = {name: Suspects(score, tolerance) for name, score in self.scores.items()}
        self._tests = sum(score.varies for score in self.scores.values()) or 1
        #: The scores that fewer cases have than chance explains. Those cases may be the bad ones, which lifts the mean.
        self._thinned = {name for name, score in self.scores.items() if score.p_of_fewer_scored() <= _STRICT_LEVEL}
        #: The scores whose mean fell by more than noise.
        self.fallen: set[str] = set()
        self._certain = [*self._missing_cases(), *self._missing_scores(), *self._drops(tolerance)]
        self.reruns = Reruns([] if self._certain else list(self._suspects.values()), max_reruns)

    def failures(self) -> list[str]:
        """Why the run fails. Each reason is completed by the baseline's name."""
        reasons = list(self._certain)
        for name in self.scores:
            if broken := self.broken(name):
                cases = f"{len(broken)} steady case{'s' * (len(broken) > 1)}"
                reasons.append(f"{self._fall(self.scores[name])}: {cases} broke")
        return reasons

    def broken(self, name: str) -> set[int]:
        suspects = [] if self._certain else self.reruns.broken(self._suspects[name])
        return {suspect.pair.case for suspect in suspects}

    def reruns_of(self, name: str, case: int) -> tuple[int, bool]:
        """How often a case was run again, and whether it then recovered."""
        suspect = self._suspects[name].by_case.get(case)
        return (suspect.tries, suspect.is_flaky) if suspect else (0, False)

    @property
    def is_in_doubt(self) -> bool:
        """Whether a run that gets no reruns might have failed with them, and is no clear gain either."""
        has_suspects = any(each.worse and each.exceed_tolerance for each in self._suspects.values())
        return has_suspects and not self._risen

    def _missing_cases(self) -> Iterator[str]:
        gone, total = len(self.gone), len(self._baseline.cases)
        if not self.scores:
            yield "the baseline has no scores"
        elif not any(self.pasts):
            yield f"{total} of {total} cases are gone. Cases pair by id, or else by input"
        elif gone > _MOST_GONE * total:
            yield f"{gone} of {total} cases are gone, and {total - gone} are left"

    def _missing_scores(self) -> Iterator[str]:
        for name, score in self.scores.items():
            before, now = (sum(shares) for shares in zip((0, 0), *score.coverage, strict=True))
            if now >= (1 - _MOST_GONE) * before:
                continue
            total = len(score.coverage)
            if not now:
                yield f"score '{name}' now has no value: 0 of {total} cases were scored, down from {before:.0f}"
            elif name in self._thinned or (before == total and now < _LEAST_SCORED * before):
                yield f"score '{name}': only {now:.0f} of {total} cases were scored, down from {before:.0f}"

    def _drops(self, tolerance: float) -> Iterator[str]:
        for score in self.scores.values():
            is_pooled = 2 * sum(len(each.past.pool) > 1 for each in score.pairs) > len(score.pairs)
            level = min((_LEVEL if is_pooled else _LEVEL_AGAINST_ONE_RUN) / self._tests, _HIGHEST_LEVEL_OF_A_SCORE)
            if (p := score.p_of_drop(tolerance)) <= level:
                self.fallen.add(score.name)
                beyond = "noise and the tolerance explain" if tolerance else "noise explains"
                yield f"{self._fall(score)}, which is more than {beyond} ({f'p={p:.2g}' if p > 1e-4 else 'p<0.0001'})"

    def _fall(self, score: ScoreChange) -> str:
        before, now = score.means
        return f"score '{score.name}' {'fell to' if score.change < 0 else 'is at'} {now:.4g} from {before:.4g}"

    @cached_property
    def _risen(self) -> set[str]:
        level = _STRICT_LEVEL / self._tests
        return {name for name, score in self.scores.items() if name not in self._thinned and score.p_of_gain() <= level}

    @property
    def has_gains(self) -> bool:
        """Whether the run has cases or scores that the baseline lacks, or is better for certain."""
        if not all(self.pasts) or any(name not in self.scores for case in self.cases for name in case.scores):
            return True
        return any(step > 0 for step in self._real_steps()) or bool(self._risen)

    @property
    def has_tolerated_break(self) -> bool:
        return any(step < 0 for step in self._real_steps())

    def _real_steps(self) -> Iterator[float]:
        for suspects in self._suspects.values():
            for suspect in suspects.by_case.values():
                if not suspect.is_flaky and suspects.is_steady(suspect.step):
                    yield suspect.step

    def pooled_baseline(self) -> Baseline:
        """The baseline after a gated run whose reruns are known to have found only noise."""
        for suspects in self._suspects.values():
            for suspect in suspects.by_case.values():
                suspect.is_flaky = True
        return self.next_baseline(is_gated=True)

    def next_baseline(self, *, is_gated: bool, is_fair_sample: bool = True) -> Baseline:
        """The baseline after this run has passed.

        A run is pooled only if it got here whatever its luck. That rules out one that passed at a second try, and
        an ungated one, which gets here only if no steady case was unlucky.
        """
        scored_more = {name for name, score in self.scores.items() if score.p_of_more_scored() <= _STRICT_LEVEL}
        cases = []
        for index, (case, past) in enumerate(zip(self.cases, self.pasts, strict=True)):
            if past is None:
                cases += [PastCase.of(case)] if case.trials else []
                continue
            scores, output = dict(past.scores), case.output if case.trials else past.output
            for name, values in case.scores.items():
                old, share = scores.get(name), len(values) / case.trials
                if old is None:
                    scores[name] = Series.of(values, share if name in scored_more or name not in self.scores else 0)
                    continue
                is_pooled = is_gated and is_fair_sample and name not in self._thinned
                new = self._next_series(name, index, old, values, is_gated, is_pooled)
                if new is old:
                    output = past.output
                pool = [mean_of(values)] if name in self._risen else new.pool
                scores[name] = Series(pool, new.lows, new.highs, share if name in scored_more else old.scored)
            cases.append(PastCase(case.identity, scores, output))
        # Cases that are gone stay, so that a set cannot shrink unseen either.
        return Baseline(cases + self.gone)

    def _next_series(
        self, name: str, case: int, old: Series, values: Sequence[float], is_gated: bool, is_pooled: bool
    ) -> Series:
        suspects = self._suspects[name]
        suspect, low, high = suspects.by_case.get(case), min(values), max(values)
        if suspect is not None and not suspect.is_flaky:
            is_real = suspects.is_steady(suspect.step) and (is_gated or not suspects.worse)
            if suspect.step < 0 and (is_real or not is_gated):
                return old  # Tolerated or unchecked. The next run answers for it again.
            if suspect.step > 0 and (is_real or suspect.is_screened):
                runs = min(1 + suspect.held, RUNS_KEPT)
                return Series([mean_of(values)] if is_real else old.pool, [low] * runs, [high] * runs, old.scored)
        elif suspect is None and not is_gated:
            return old
        pool = [*old.pool, mean_of(values)] if is_pooled and len(old.pool) < RUNS_KEPT else old.pool
        return Series(pool, [*old.lows[1 - RUNS_KEPT :], low], [*old.highs[1 - RUNS_KEPT :], high], old.scored)
