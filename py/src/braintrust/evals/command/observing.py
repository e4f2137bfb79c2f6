"""Gathering trials into the cases that the gate compares, and naming those that got worse."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from braintrust._rows.masking import Mask
from braintrust.evals.gate.baseline import Identity, Observed
from braintrust.evals.gate.verdict import Gate
from braintrust.evals.identity import identify, quote
from braintrust.evals.reports.report import CaseLine
from braintrust.evals.results import Slot
from braintrust.evals.resume import fixed_part
from braintrust.evals.scorers import mean_by_name
from braintrust.evals.stored import StoredTrial

_Trial = tuple[Mapping[str, float | None], Any]


def clusters_of(slots: Iterable[Slot]) -> dict[Identity, list[Slot]]:
    """The trials of each case, apart from those that crashed and have no score."""
    clusters: dict[Identity, list[Slot]] = {}
    for slot in slots:
        if slot.identity is not None and slot.result is not None:
            trials = clusters.setdefault(slot.identity, [])
            if slot.result.error is None or slot.scores:
                trials.append(slot)
    return clusters


def observe(clusters: Mapping[Identity, Sequence[Slot]], mask: Mask | None) -> list[Observed]:
    return [
        _observed(identity, [(slot.scores, slot.result and slot.result.output) for slot in slots], mask)
        for identity, slots in clusters.items()
    ]


def observe_stored(trials: Iterable[StoredTrial], known: Mapping[str, Identity]) -> list[Observed]:
    """Rows are masked already, and a task may have changed their metadata, so different cases can look alike.

    `known` tells those apart. It has this run's cases, by the fixed part of their rows' ids.
    """
    alike: dict[Identity, list[tuple[Identity | None, _Trial]]] = defaultdict(list)
    for trial in trials:
        if (root := trial.root) is not None and (root.get("error") is None or trial.scores):
            found: _Trial = mean_by_name(trial.scores), root.get("output")
            alike[identify(trial.case(), None)].append((known.get(fixed_part(root["id"])), found))
    clusters: dict[Identity, list[_Trial]] = defaultdict(list)
    for rough, group in alike.items():
        are_known = all(exact for exact, _ in group)
        for exact, found in group:
            clusters[exact if exact and are_known else rough].append(found)
    return [_observed(identity, found, None) for identity, found in clusters.items()]


def _observed(identity: Identity, trials: Sequence[_Trial], mask: Mask | None) -> Observed:
    scores: dict[str, list[float]] = {}
    for trial, _ in trials:
        for name, score in trial.items():
            if score is not None:
                scores.setdefault(name, []).append(float(score))
    return Observed(identity, len(trials), scores, quote("output", trials[0][1], mask) if trials else "")


def worse_cases(gate: Gate, clusters: Sequence[Sequence[Slot]], mask: Mask | None, is_gated: bool) -> list[CaseLine]:
    """The most telling first."""
    lines: dict[int, CaseLine] = {}
    for name, score in gate.scores.items():
        broken = gate.broken(name)
        for pair in score.pairs:
            if not (pair.is_worse or pair.case in broken):
                continue
            reruns, recovered = gate.reruns_of(name, pair.case)
            if pair.case not in lines:
                worst = min(clusters[pair.case], key=lambda slot: _or_best(slot.scores.get(name)))
                lines[pair.case] = CaseLine.of("worse", worst, mask)
            line, past = lines[pair.case], gate.pasts[pair.case]
            line.baseline_output = past.output if past else None
            line.scores[name] = {"before": pair.before, "now": pair.now}
            line.fails_run |= is_gated and (name in gate.fallen or pair.case in broken)
            if line.status != "broken" and (reruns or pair.case in broken):
                line.status = "broken" if pair.case in broken else "worse"
                line.reruns, line.recovered = reruns, recovered
    return sorted(lines.values(), key=_severity)


def _or_best(score: float | None) -> float:
    return 2 if score is None else score


def _severity(line: CaseLine) -> tuple[bool, bool, bool, float, int]:
    step = min(score["now"] - score["before"] for score in line.scores.values())
    return line.status != "broken", not line.fails_run, line.recovered, step, line.number
