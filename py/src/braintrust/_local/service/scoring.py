"""An experiment's scores and metrics, and how they compare with a baseline's."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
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
_UNITS = {
    **dict.fromkeys(("llm_calls", "tool_calls", "errors", "llm_errors", "tool_errors"), ""),
    **dict.fromkeys((*_TOKENS, "total_tokens"), "tok"),
    "duration": "s",
}


@dataclass
class Example:
    """One trace. Scores may sit on any of its spans."""

    key: str | None = None
    logged_scores: dict[str, list[float]] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=lambda: dict.fromkeys(list(_UNITS)[:-1], 0))

    @property
    def scores(self) -> dict[str, float]:
        return {name: fmean(values) for name, values in self.logged_scores.items()}

    def add_scores(self, span: Json) -> None:
        for name, score in (span.get("scores") or {}).items():
            if score is not None:
                self.logged_scores.setdefault(name, []).append(score)

    def add(self, span: Json) -> None:
        self.add_scores(span)
        logged = {name: value for name, value in (span["metrics"] or {}).items() if is_number(value)}
        if span["is_root"] and "duration" in logged:
            self.metrics["duration"] = logged["duration"]
        attributes, failed = span["span_attributes"] or {}, span["error"] is not None
        if attributes.get("purpose") == "scorer":  # What it costs to grade an answer is not the answer's cost.
            return
        self.metrics["errors"] += failed
        if attributes.get("type") in ("llm", "tool"):
            self.metrics[f"{attributes['type']}_calls"] += 1
            self.metrics[f"{attributes['type']}_errors"] += failed
        for name in _TOKENS:
            self.metrics[name] += logged.get(name, 0)
        both = logged.get("prompt_tokens", 0) + logged.get("completion_tokens", 0)
        self.metrics["total_tokens"] += logged.get("tokens", both)


def examples(spans: Iterable[Json], key: Callable[[Json], Any]) -> dict[str, Example]:
    """Spans gathered by `root_span_id`. Examples whose roots have the same `key` are compared with each other."""
    found: dict[str, Example] = defaultdict(Example)
    for span in spans:
        example = found[span["root_span_id"]]
        example.add(span)
        if span["is_root"]:
            example.key = json.dumps(key(span), sort_keys=True)
    return found


_Values = dict[str, dict[str | None, list[float]]]


def _by_name_and_key(found: Iterable[Example], part: str) -> _Values:
    values: _Values = defaultdict(lambda: defaultdict(list))
    for example in found:
        for name, value in getattr(example, part).items():
            values[name][example.key].append(value)
    return values


def _entries(current: _Values, baseline: _Values, label: str, better: int) -> Json:
    entries = {}
    for name, by_key in current.items():
        before = baseline.get(name, {})
        paired = [key for key in by_key if key is not None and key in before]
        changes = [better * (fmean(by_key[key]) - fmean(before[key])) for key in paired]
        mean = fmean(value for values in by_key.values() for value in values)
        entry = {"name": name, label: mean}
        if before:
            entry["diff"] = _denoised(mean - fmean(value for values in before.values() for value in values))
        entry["improvements"] = sum(_denoised(change) > 0 for change in changes)
        entry["regressions"] = sum(_denoised(change) < 0 for change in changes)
        # The service is JavaScript, which writes a whole number without a fraction.
        entries[name] = {key: int(v) if type(v) is float and v.is_integer() else v for key, v in entry.items()}
    return entries


def _denoised(difference: float) -> float:
    """The mean of three trials of 0.1 is not quite 0.1, and must not count as a change."""
    return difference if abs(difference) > 1e-12 else 0


def compare(current: Iterable[Example], baseline: Iterable[Example]) -> Json:
    both = list(current), list(baseline)
    scores = _entries(_by_name_and_key(both[0], "scores"), _by_name_and_key(both[1], "scores"), "score", better=1)
    metrics = _entries(_by_name_and_key(both[0], "metrics"), _by_name_and_key(both[1], "metrics"), "metric", better=-1)
    return {"scores": scores, "metrics": {name: {**entry, "unit": _UNITS[name]} for name, entry in metrics.items()}}
