"""An experiment's scores and metrics, and how they compare with a baseline's."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from braintrust._local.http_types import Json

from .row_writes import is_number

_TOKENS = (
    "prompt_tokens",
    "prompt_cached_tokens",
    "prompt_cache_creation_tokens",
    "prompt_cache_creation_5m_tokens",
    "prompt_cache_creation_1h_tokens",
    "completion_tokens",
    "completion_reasoning_tokens",
)
_TIMES = {"start", "end", "duration"}
_COUNTS = ("llm_calls", "tool_calls", "errors", "llm_errors", "tool_errors")
UNITS = {**dict.fromkeys(_COUNTS, ""), **dict.fromkeys((*_TOKENS, "total_tokens"), "tok"), "duration": "s"}
_ZEROS = dict.fromkeys((*_COUNTS, *_TOKENS, "total_tokens"), 0)


@dataclass(slots=True)
class Example:
    """One trace. Scores may sit on any of its spans."""

    #: Examples with the same key are compared with each other.
    key: Hashable = None
    scores: dict[str, float] = field(default_factory=dict)
    #: The metrics, without the counts that are zero.
    measured: dict[str, float] = field(default_factory=dict)
    _times_scored: dict[str, int] | None = None

    @property
    def metrics(self) -> dict[str, float]:
        return {**_ZEROS, **self.measured}

    def add(self, span: Json) -> None:
        for name, score in (span.get("scores") or {}).items():
            if score is not None:
                self._add_score(name, score)
        logged = span.get("metrics") or {}
        if span["is_root"] and is_number(logged.get("duration")):
            self.measured["duration"] = logged["duration"]
        attributes = span.get("span_attributes") or {}
        if attributes.get("purpose") == "scorer":  # What it costs to grade an answer is not the answer's cost.
            return
        failed, type = span.get("error") is not None, attributes.get("type")
        if failed:
            self._count("errors", 1)
        if type in ("llm", "tool"):
            self._count(f"{type}_calls", 1)
            self._count(f"{type}_errors", int(failed))
        if not logged.keys() <= _TIMES:
            for name in _TOKENS:
                self._count(name, logged.get(name))
            self._count("total_tokens", total_tokens(logged))

    def _add_score(self, name: str, score: float) -> None:
        if name in self.scores:
            counts = self._times_scored = self._times_scored or {}
            counts[name] = counts.get(name, 1) + 1
            score = self.scores[name] + (score - self.scores[name]) / counts[name]
        self.scores[name] = score

    def _count(self, name: str, amount: Any) -> None:
        if amount and is_number(amount):
            self.measured[name] = self.measured.get(name, 0) + amount


def total_tokens(metrics: Json) -> float:
    parts = ["tokens"] if is_number(metrics.get("tokens")) else ["prompt_tokens", "completion_tokens"]
    return sum(metrics[name] for name in parts if is_number(metrics.get(name)))


def means(records: Iterable[dict[str, float]]) -> dict[str, float]:
    """For each name, the mean over the records that have it."""
    values = defaultdict(list)
    for record in records:
        for name, value in record.items():
            values[name].append(value)
    return {name: fmean(each) for name, each in values.items()}


def difference(value: float, before: float) -> float:
    """The mean of three trials of 0.1 is not quite 0.1, and must not count as a change."""
    return value - before if abs(value - before) > 1e-12 else 0


def _means_by_key(examples: Iterable[Example], part: str) -> dict[Hashable, dict[str, float]]:
    trials = defaultdict(list)
    for example in examples:
        if example.key is not None:
            trials[example.key].append(getattr(example, part))
    return {key: means(each) if len(each) > 1 else each[0] for key, each in trials.items()}


def _entries(current: Collection[Example], baseline: Collection[Example], label: str, better: int) -> Json:
    part = f"{label}s"
    now, before = (means(getattr(example, part) for example in side) for side in (current, baseline))
    entries: dict[str, Json] = {name: {"name": name, label: mean} for name, mean in now.items()}
    for name, entry in entries.items():
        if name in before:
            entry["diff"] = difference(now[name], before[name])
        entry.update(improvements=0, regressions=0)
    if earlier := _means_by_key(baseline, part):
        for key, values in _means_by_key(current, part).items():
            for name, old in earlier.get(key, {}).items():
                if name in values and (change := better * difference(values[name], old)):
                    entries[name]["improvements" if change > 0 else "regressions"] += 1
    # The service is JavaScript, which writes a whole number without a fraction.
    return {
        name: {key: int(v) if type(v) is float and v.is_integer() else v for key, v in entry.items()}
        for name, entry in entries.items()
    }


def compare(current: Collection[Example], baseline: Collection[Example]) -> Json:
    metrics = _entries(current, baseline, "metric", better=-1)
    return {
        "scores": _entries(current, baseline, "score", better=1),
        "metrics": {name: {**entry, "unit": UNITS[name]} for name, entry in metrics.items()},
    }
