"""Seeded simulation of the release gate: `python benchmarks/gate_simulation.py [--histories N] [NAME ...]`.

It drives the gate's own code as `braintrust eval --fail-on-regression` does, reruns included, without a backend.
A history is one eval: a first run that becomes the baseline, then gated runs, of which those that pass update it.
"""

import argparse
import math
import random
from dataclasses import dataclass, replace

from braintrust.evals.gate.baseline import Baseline, Identity, Observed
from braintrust.evals.gate.verdict import Gate


def coin(p):
    return lambda rng: float(rng.random() < p)


def bounded(value):
    return min(max(value, 0.0), 1.0)


def _steady(rng, index):
    return coin(index % 5 > 0)


def _mixed(share, p):
    return lambda rng, index: coin(p) if rng.random() < share else _steady(rng, index)


def _few(count, p):
    return lambda rng, index: coin(p) if index < count else _steady(rng, index)


def _around(noise):
    def case(rng, index):
        centre = rng.uniform(0.3, 0.9)
        return lambda rng: bounded(centre + noise(rng))

    return case


def _judge(rng, index):
    weights = [rng.random() ** 4 for _ in range(5)]
    return lambda rng: rng.choices([0, 0.25, 0.5, 0.75, 1], weights)[0]


def _silent(rng, index):
    return lambda rng: None if rng.random() < 0.4 else float(rng.random() < 0.8)


def _thirds(rng, index):
    return coin(0.5) if index % 3 == 0 else _steady(rng, index)


#: Each takes a generator and a case's number, and gives that case's score as a function of a generator.
NOISE = {
    "a third coin flips": _thirds,
    "all coin flips": _mixed(1, 0.5),
    "one coin flip": _few(1, 0.5),
    "3 cases that fail 1 in 10": _few(3, 0.9),
    "3 cases that pass 1 in 10": _few(3, 0.1),
    "5 cases that pass 1 in 30": _few(5, 1 / 30),
    "all fail 1 in 50": _mixed(1, 0.98),
    "all pass 1 in 20": _mixed(1, 0.05),
    "U-shaped pass rates": lambda rng, index: coin(rng.betavariate(0.2, 0.2)),
    "Gaussian": _around(lambda rng: rng.gauss(0, 0.1)),
    "Cauchy": _around(lambda rng: 0.01 * math.tan(math.pi * (rng.random() - 0.5))),
    "skewed down": _around(lambda rng: -(rng.expovariate(3) ** 3)),
    "skewed up": _around(lambda rng: rng.expovariate(3) ** 3 - 0.3),
    "five-point judge": _judge,
    "judge that skips 4 in 10": _silent,
}


@dataclass(frozen=True)
class Model:
    """An eval: for each case, its scores as functions of a generator."""

    cases: list
    trials: int = 1
    #: Whether the trials of a case all get the same value within a run, as from a cache.
    is_cached: bool = False

    @classmethod
    def of(cls, rng, noise, count, scores=1, **options):
        return cls([{f"s{n}": noise(rng, index) for n in range(scores)} for index in range(count)], **options)

    def trial(self, rng, index):
        return {name: draw(rng) for name, draw in self.cases[index].items()}

    def run(self, rng):
        observed = []
        for index in range(len(self.cases)):
            trials = [self.trial(rng, index) for _ in range(1 if self.is_cached else self.trials)]
            trials *= self.trials // len(trials)
            scores = {name: [each[name] for each in trials if each[name] is not None] for name in trials[0]}
            scores = {name: values for name, values in scores.items() if values}
            observed.append(Observed(Identity(None, str(index), "", ""), len(trials), scores))
        return observed

    def changed(self, change, cases):
        """With `change(draw)` as the first score of those cases."""
        cases = set(cases)
        return replace(
            self, cases=[{**c, "s0": change(c["s0"])} if n in cases else c for n, c in enumerate(self.cases)]
        )


class History:
    def __init__(self, rng, model, warm_up=0):
        self.rng = rng
        self.baseline = Baseline.of(model.run(rng))
        self.follows_failure = False
        self.reruns = []
        for _ in range(warm_up):
            self.fails(model)

    def run_ungated(self, model):
        gate = Gate(model.run(self.rng), self.baseline)
        if not gate.failures() and not gate.is_in_doubt:
            self.baseline = gate.next_baseline(is_gated=False)

    def fails(self, model, **options):
        gate = Gate(model.run(self.rng), self.baseline, **options)
        while cases := gate.reruns.next_cases():
            for case in cases:
                gate.reruns.add(case, model.trial(self.rng, case))
        self.reruns.append(gate.reruns.count)
        has_failed = bool(gate.failures())
        if not has_failed:
            self.baseline = gate.next_baseline(is_gated=True, is_fair_sample=not self.follows_failure)
        self.follows_failure = has_failed
        return has_failed


def false_alarms(noise, count, histories, runs=12, ungated_between=False, **options):
    """Failures among first comparisons and among all runs, as shares, and the mean number of reruns."""
    first = failed = reruns = 0
    for seed in range(histories):
        rng = random.Random(seed)
        model = Model.of(rng, NOISE[noise], count, **options)
        history = History(rng, model)
        outcomes = []
        for _ in range(runs):
            if ungated_between:
                history.run_ungated(model)
            outcomes.append(history.fails(model))
        first, failed, reruns = first + outcomes[0], failed + sum(outcomes), reruns + sum(history.reruns)
    return first / histories, failed / histories / runs, reruns / histories / runs


def _passing(model):
    return [index for index in range(len(model.cases)) if index % 3 and index % 5]


def _sometimes_zero(p):
    return lambda draw: lambda rng: draw(rng) if rng.random() > p else 0.0


def _break(rng, model, count):
    return model.changed(lambda draw: coin(0), rng.sample(_passing(model), count))


#: Ways for 200 cases, a third of them coin flips and with a mean of 0.7, to lose 12 points.
DROPS = {
    "24 steady cases break": lambda rng, model: _break(rng, model, 24),
    "the coin flips get worse": lambda rng, model: model.changed(lambda draw: coin(0.5 - 24 / 67), range(0, 200, 3)),
    "every case fails more often": lambda rng, model: model.changed(_sometimes_zero(24 / 139.5), range(200)),
}


def caught(change, noise, count, histories, warm_up=0, scores=1):
    """The share of histories in which the first run after `change(rng, model)` fails."""
    failed = 0
    for seed in range(histories):
        rng = random.Random(seed)
        model = Model.of(rng, noise, count, scores)
        failed += History(rng, model, warm_up).fails(change(rng, model))
    return failed / histories


def one_break(rng, model):
    return model.changed(lambda draw: coin(0), [rng.choice(_passing(model)[3:])])


def _jitter(rng, index):
    return lambda rng: rng.gauss(0.9, 0.01)


STEADY = {"steady": _steady, "steady but for jitter": _jitter}
MOSTLY_STEADY = {name: NOISE[name] for name in ("3 cases that fail 1 in 10", "a third coin flips")}


def runs_until_drift_fails(noise, count, histories, warm_up=0):
    """For each history, sorted: the first run that fails when each run loses 2 more points."""
    found = []
    for seed in range(histories):
        rng = random.Random(seed)
        model = Model.of(rng, NOISE[noise], count)
        history = History(rng, model, warm_up)
        mean = sum(draw["s0"](rng) for draw in model.cases * 20) / count / 20
        worse = (model.changed(_sometimes_zero(0.02 * run / mean), range(count)) for run in range(1, 100))
        found.append(next(run for run, each in enumerate(worse, 1) if history.fails(each)))
    return sorted(found)


def _print_false_alarms(histories):
    print("| Nothing changed | Cases | Fails: first comparison | All 12 runs | Reruns a run |\n|---|---|---|---|---|")
    variants = [(noise, "", {}) for noise in NOISE]
    variants += [
        ("a third coin flips", ", 5 scores", {"scores": 5}),
        ("U-shaped pass rates", ", 3 trials", {"trials": 3}),
        ("a third coin flips", ", 3 identical trials", {"trials": 3, "is_cached": True}),
        ("3 cases that pass 1 in 10", ", ungated runs between", {"ungated_between": True}),
    ]
    sizes = [(variant, count, fewer) for variant in variants for count, fewer in ((20, 1), (200, 4))]
    sizes += [((noise, "", {}), 5000, 40) for noise in ("a third coin flips", "Gaussian")]
    for (noise, label, options), count, fewer in sizes:
        first, overall, reruns = false_alarms(noise, count, max(histories // fewer, 1), **options)
        print(f"| {noise}{label} | {count:,} | {first:.1%} | {overall:.1%} | {reruns:.1f} |", flush=True)


def _print_power(histories):
    print("| Change | First comparison fails | Fails after 5 passing runs |\n|---|---|---|")
    rows = [(f"12 points: {name}", drop, _thirds, 200, 1) for name, drop in DROPS.items()]
    rows += [(f"12 points in one of {n} noisy scores", DROPS["24 steady cases break"], _thirds, 200, n) for n in (2, 5)]
    for name, noise in {**STEADY, **MOSTLY_STEADY}.items():
        rows += [(f"One of {count} cases breaks: {name}", one_break, noise, count, 1) for count in (20, 200)]
    for label, change, noise, count, scores in rows:
        rates = [
            caught(change, noise, count, histories // fewer, warm_up, scores) for warm_up, fewer in ((0, 1), (5, 4))
        ]
        print(f"| {label} | {rates[0]:.1%} | {rates[1]:.1%} |", flush=True)


def _print_drift(histories):
    print("| 2 points a run | Cases | First failing run: median | Latest |\n|---|---|---|---|")
    for noise in ("a third coin flips", "Gaussian"):
        for count in (20, 200):
            runs = runs_until_drift_fails(noise, count, histories // 4)
            print(f"| {noise} | {count} | {runs[len(runs) // 2]} | {runs[-1]} |", flush=True)


if __name__ == "__main__":
    tables = {"false-alarms": _print_false_alarms, "power": _print_power, "drift": _print_drift}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="NAME", help=f"of {', '.join(tables)} (default: all)")
    parser.add_argument("--histories", type=int, default=400, help="the slower rows get a quarter or a fortieth")
    arguments = parser.parse_args()
    for table in arguments.tables or tables:
        tables[table](arguments.histories)
        print()
