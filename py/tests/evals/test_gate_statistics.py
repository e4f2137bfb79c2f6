"""A quick, seeded part of benchmarks/gate_simulation.py, and the approximations against exact answers."""

import itertools
import random
import runpy
from types import SimpleNamespace

import pytest

from braintrust.evals.gate.baseline import Baseline, Identity, Observed
from braintrust.evals.gate.significance import PermutationTest, interval_of_mean
from braintrust.evals.gate.verdict import Gate
from reference import REPO

simulation = SimpleNamespace(**runpy.run_path(str(REPO / "py" / "benchmarks" / "gate_simulation.py")))


def test_noise_seldom_fails():
    rates = [simulation.false_alarms(noise, 20, histories=12, runs=8)[1] for noise in simulation.NOISE]
    assert sum(rates) / len(rates) <= 0.025


def test_noise_in_a_larger_eval_seldom_fails():
    assert simulation.false_alarms("a third coin flips", 200, histories=20, runs=5)[1] <= 0.05


def test_a_drop_of_12_points_fails():
    drop = simulation.DROPS["24 steady cases break"]
    assert simulation.caught(drop, simulation.NOISE["a third coin flips"], 200, histories=80) >= 0.85


@pytest.mark.parametrize("noise", simulation.STEADY)
@pytest.mark.parametrize(("warm_up", "scores"), [(0, 1), (0, 6), (12, 1)])
def test_one_broken_case_always_fails(noise, warm_up, scores):
    assert simulation.caught(simulation.one_break, simulation.STEADY[noise], 20, 5, warm_up, scores) == 1


def test_small_drops_add_up():
    assert simulation.runs_until_drift_fails("a third coin flips", 200, histories=10)[-1] <= 8


def test_a_real_gain_raises_the_baseline():
    rng = random.Random(0)
    model = simulation.Model.of(rng, simulation.NOISE["all coin flips"], 200)
    history = simulation.History(rng, model, warm_up=10)
    assert [history.fails(each) for each in (model.changed(lambda _: simulation.coin(0.85), range(200)), model)] == [
        False,
        True,
    ]


def cases_scoring(values):
    scores = [{} if value is None else {"judge": [value]} for value in values]
    return [Observed(Identity(str(n), "", "", ""), 1, each) for n, each in enumerate(scores)]


@pytest.mark.parametrize(("total", "skipped", "fails"), [(200, 21, True), (200, 20, False), (20, 4, False)])
def test_a_judge_that_starts_to_skip_cases(total, skipped, fails):
    gate = Gate(cases_scoring([None] * skipped + [1] * (total - skipped)), Baseline.of(cases_scoring([1] * total)))
    assert bool(gate.failures()) == fails


def test_a_judge_that_skips_the_bad_outputs_does_not_raise_the_baseline():
    cases = cases_scoring([None, 1] * 20 + [1] * 260)
    flaky = [Observed(case.identity, 2, {"judge": [0, 1]}) for case in cases[:40]]
    gate = Gate(cases, Baseline.of(flaky + cases[40:]))
    assert gate.failures() == []
    assert [each.scores["judge"].pool for each in gate.next_baseline(is_gated=True).cases[:2]] == [[0.5], [0.5]]


def test_reruns_keep_to_their_bound():
    rng = random.Random(0)
    model = simulation.Model.of(rng, simulation.STEADY["steady"], 20)
    history = simulation.History(rng, model)
    assert (history.fails(simulation.one_break(rng, model), max_reruns=7), history.reruns) == (True, [7])


@pytest.mark.parametrize(
    "cases",
    [
        [(1, 0)] * 6,
        [(1, 0)] * 10 + [(0, 1)] * 3,
        [(1, 1, 1, 1, 0)] * 3,
        [(1, 0, 0, 0, 0)] * 6,
        [(0.9, 0.2), (0.8, 0.5), (0.5, 0.6), (0.7, 0.3), (1, 0.8), (0.4, 0.1), (0.6, 0.35), (0.9, 0.45)],
    ],
)
def test_p_values_are_near_the_exact_ones_and_not_far_below(cases):
    sums = [sum(values) for values in itertools.product(*cases)]
    exact = sum(total <= sum(case[-1] for case in cases) + 1e-9 for total in sums) / len(sums)
    assert 0.8 * exact <= PermutationTest(cases).p_lower() <= 4 * exact


def test_intervals_match_the_textbook():
    assert interval_of_mean([1] * 8 + [0] * 2) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert interval_of_mean([0.4, 0.6] * 5) == pytest.approx((0.5 - 0.0754, 0.5 + 0.0754), abs=1e-3)
