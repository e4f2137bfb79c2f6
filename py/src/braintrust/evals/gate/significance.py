"""The gate's test of a mean, and confidence intervals."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import erfc, exp, fsum, log, sqrt

#: The mean of ten scores of 0.8 need not be exactly 0.8.
ROUNDING = 1e-9
Interval = tuple[float, float]

_Z = 1.959964
#: Student's 97.5th percentile for the degrees of freedom at which the series in `_t` is poor.
_SMALL_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}


class PermutationTest:
    """A paired permutation test. Each case gives its earlier values, followed by its new one.

    If nothing changed, a case's new value could as well have been any of its values. That assumes nothing about the
    shape of the noise. With one earlier value it is the sign-flip test, and for binary scores McNemar's.
    """

    def __init__(self, cases: Iterable[tuple[float, ...]]) -> None:
        self._kinds: list[tuple[Sequence[float], int]] = []
        self._observed = self._variance = self._widest = 0.0
        squares = cubes = 0.0
        for values, count in Counter(cases).items():
            width = max(values) - min(values)
            if width > ROUNDING:
                mean = sum(values) / len(values)
                centred = [value - mean for value in values]
                self._kinds.append((centred, count))
                self._observed += count * centred[-1]
                self._variance += count * sum([value * value for value in centred]) / len(values)
                self._widest = max(self._widest, width)
                squares += count * width**2
                cubes += count * width**3
        # A continuity correction: the sum moves in steps of about one case's width.
        self._half_step = cubes / squares / 2 if squares else 0

    def p_lower(self) -> float:
        """How often chance alone gives new values that are this low."""
        return self._tail(-1)

    def p_higher(self) -> float:
        return self._tail(1)

    def _tail(self, sign: int) -> float:
        excess = sign * self._observed - self._half_step
        if excess <= 0:
            return 1
        deviation = sqrt(self._variance)
        z = excess / deviation
        # The normal curve serves far from any decision, and where no one case matters.
        if z < 1 or self._widest < 0.08 * deviation:
            return _normal_tail(z)
        return self._saddlepoint_tail(sign, excess)

    def _saddlepoint_tail(self, sign: int, excess: float) -> float:
        """Barndorff-Nielsen's approximation, which stays close to the exact tail when few cases vary."""
        low, high = 0.0, 200 / self._widest
        tilt = min(excess / self._variance, 2 / self._widest)
        for _ in range(60):
            value, slope, curvature = self._cumulants(sign, tilt)
            if abs(slope - excess) < 1e-3 * sqrt(curvature):
                break
            low, high = (tilt, high) if slope < excess else (low, tilt)
            newton = tilt + (excess - slope) / curvature
            tilt = newton if low < newton < high else min((low + high) / 2, 2 * tilt)
        root = sqrt(max(2 * (tilt * excess - value), ROUNDING))
        return _normal_tail(root + log(tilt * sqrt(curvature) / root) / root)

    def _cumulants(self, sign: int, tilt: float) -> tuple[float, float, float]:
        """The cumulant generating function of the signed sum, and its first two derivatives."""
        value = slope = curvature = 0.0
        for centred, count in self._kinds:
            total = first = second = 0.0
            for each in centred:
                weight = exp(sign * tilt * each)
                total += weight
                first += weight * each
                second += weight * each * each
            value += count * log(total / len(centred))
            slope += count * sign * first / total
            curvature += count * (second / total - (first / total) ** 2)
        return value, slope, max(curvature, 1e-30)


def _normal_tail(z: float) -> float:
    return erfc(z / sqrt(2)) / 2


def mean_of(values: Sequence[float]) -> float:
    return float(values[0]) if len(values) == 1 else fsum(values) / len(values)


def interval_of_mean(values: Sequence[float], lowest: float = 0) -> Interval | None:
    """A 95% interval for values from `lowest` to 1: Wilson's if they are binary, else Student's."""
    count = len(values)
    if count < 2:
        return None
    mean = mean_of(values)
    if lowest == 0 and set(values) <= {0, 1}:
        weight = _Z**2 / count
        margin = sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
        mean = (mean + weight / 2) / (1 + weight)
    else:
        margin = _t(count - 1) * sqrt(fsum([(value - mean) ** 2 for value in values]) / (count - 1) / count)
    return max(mean - margin, lowest), min(mean + margin, 1)


def _t(freedom: int) -> float:
    series = _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
    return _SMALL_T.get(freedom, series)
