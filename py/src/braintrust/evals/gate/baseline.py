"""What the gate knows about a run and about its baseline, and which cases of the two belong together."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from .significance import mean_of

#: How many runs a baseline pools, and how many it looks back on for flakiness.
RUNS_KEPT = 10


class Identity(NamedTuple):
    """A case's id, if it has one, and digests of its fields."""

    id: str | None
    input: str
    expected: str
    metadata: str


class Observed(msgspec.Struct, gc=False):
    """One case in one run. Its trials, and any exact duplicates of it, are one cluster."""

    identity: Identity
    #: How many trials did not crash.
    trials: int
    #: The values that those trials got. No list is empty.
    scores: Mapping[str, Sequence[float]]
    output: str = ""


class Series(msgspec.Struct, array_like=True, gc=False):
    """The past of one score of one case."""

    #: Its mean in the first passing runs. Later runs are not added, so that small drops cannot add up unseen.
    pool: list[float]
    #: Its lowest and its highest trial in each of the latest passing runs.
    lows: list[float]
    highs: list[float]
    #: The share of its trials that had the score when the case was new.
    scored: float

    @classmethod
    def of(cls, values: Sequence[float], scored: float) -> "Series":
        return cls([mean_of(values)], [min(values)], [max(values)], scored)


class PastCase(msgspec.Struct, array_like=True, gc=False):
    identity: Identity
    scores: dict[str, Series]
    output: str

    @classmethod
    def of(cls, case: Observed) -> "PastCase":
        scores = {name: Series.of(values, len(values) / case.trials) for name, values in case.scores.items()}
        return cls(case.identity, scores, case.output)


class Baseline(msgspec.Struct, tag_field="format", tag=1):
    """It is stored with each passing run, so a change to these three structs needs a new format."""

    cases: list[PastCase]

    @classmethod
    def of(cls, cases: Sequence[Observed]) -> "Baseline":
        return cls([PastCase.of(case) for case in cases if case.trials])


_KEYS: list[Callable[[Identity], object]] = [
    lambda identity: identity,
    lambda identity: identity.id,
    lambda identity: identity[1:],
    lambda identity: identity[1:3],
    lambda identity: identity.input,
]


def pair(cases: Sequence[Observed], baseline: Baseline) -> tuple[list[PastCase | None], list[PastCase]]:
    """The past of each case, and the baseline's cases that are gone.

    Cases pair by id, or else by input. `expected` and `metadata` tell apart those that share an input, and those
    that are still alike pair in order.
    """
    found: list[PastCase | None] = [None] * len(cases)
    left = baseline.cases
    for key in _KEYS:
        by_key: dict[object, list[PastCase]] = {}
        for past in reversed(left):
            by_key.setdefault(key(past.identity), []).append(past)
        by_key.pop(None, None)
        for index, case in enumerate(cases):
            if found[index] is None and (alike := by_key.get(key(case.identity))):
                found[index] = alike.pop() if len(alike) > 1 else alike[0]
        taken = set(map(id, found))
        left = [past for past in left if id(past) not in taken]
        if not left:
            break
    return found, left
