"""Scorers and classifiers: their names, how they are called, and reading what they return."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from math import fsum
from typing import Any

from braintrust._rows.events import checked_score

from .calls import NamedCall, is_async
from .score import Classification

_NUMBERS = (bool, int, float)
_ARGUMENTS = ("input", "expected", "metadata", "output", "trace", "id", "tags")


def scorer_name(scorer: Any, index: int, kind: str = "scorer") -> str:
    while isinstance(scorer, partial) and not hasattr(scorer, "__name__"):
        scorer = scorer.func
    if callable(getattr(scorer, "_name", None)) and not inspect.isclass(scorer):
        return str(scorer._name())
    name = getattr(scorer, "__name__", type(scorer).__name__)
    return f"{kind}_{index}" if name == "<lambda>" else name


class Grader:
    """A scorer or a classifier, ready to be called."""

    def __init__(self, given: Any, index: int, *, is_classifier: bool) -> None:
        kind = "classifier" if is_classifier else "scorer"
        grader = given() if inspect.isclass(given) else given
        function = _entry_point(grader)
        if not callable(function):
            raise TypeError(f"The {kind} at index {index} must be a function, object or class, got {given!r:.200}")
        self.name = scorer_name(grader, index, kind)
        is_hosted = self.name.startswith("init_function-")
        self.is_classifier = is_classifier
        self.is_async = is_async(function)
        self.has_answered = False
        #: Whether its last call took long enough to be worth a thread of its own, and a write at its start.
        self.is_slow = True
        self.call = NamedCall(function, _ARGUMENTS)
        self.span_type = "classifier" if is_classifier else "score"
        self.errors_key = f"{kind}_errors"
        #: Turns what the function returned into the fields of its span and a list of (name, value).
        self.read: Callable[[str, Any], tuple[dict[str, Any], list[tuple[str, Any]]]] = (
            _read_classifications if is_classifier else _read_hosted_scores if is_hosted else _read_scores
        )

    @property
    def misnamed_parameters(self) -> str | None:
        """Says so if it is like `f(prediction, reference)`, which compares the input with `expected`."""
        given = [f"{name}={source}" for name, source in self.call.by_place.items() if not name.startswith("_")]
        if not given or self.call.takes("output") or self.call.takes("trace"):
            return None
        return (
            f"'{self.name}' never sees the output, because it is called with {', '.join(given)}. "
            f"Name its parameters after what they should get: {', '.join(_ARGUMENTS)}"
        )


def _entry_point(grader: Any) -> Any:
    if hasattr(grader, "eval_async"):
        return grader.eval if _is_async_in_name_only(type(grader)) else grader.eval_async
    return grader if callable(grader) else getattr(grader, "eval", None)


def _is_async_in_name_only(kind: type) -> bool:
    """Whether `eval_async` is the default of a `Scorer` base class, which would run blocking code on the event loop."""
    base = next((each for each in kind.__mro__ if {"eval_async", "_run_eval_async"} & vars(each).keys()), object)
    return "_run_eval_sync" in getattr(base, "__abstractmethods__", ()) and {"eval", "eval_async"} <= vars(base).keys()


def mean_by_name(scores: Iterable[tuple[str, float | None]]) -> dict[str, float | None]:
    """None is left out of a mean, and is the mean of a name that has nothing else."""
    values: dict[str, list[float]] = {}
    for name, score in scores:
        found = values.setdefault(name, [])
        if score is not None:
            found.append(score)
    return {name: fsum(found) / len(found) if found else None for name, found in values.items()}


def by_name(scores: list[tuple[str, float | None]]) -> dict[str, float | None]:
    """Scores that share a name are averaged, so that a later one cannot hide an earlier one."""
    distinct = dict(scores)
    return distinct if len(distinct) == len(scores) else mean_by_name(scores)


def _read_scores(default_name: str, returned: Any) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    if type(returned) in _NUMBERS:
        score = checked_score(default_name, returned)
        return {"output": {"score": score}, "metadata": {}, "scores": {default_name: score}}, [(default_name, score)]
    is_list = isinstance(returned, list | tuple)
    read = [_read_score(item, None) for item in returned] if is_list else [_read_score(returned, default_name)]
    scores = [(name, score) for name, score, _ in read]
    if len(read) == 1:
        _, score, metadata = read[0]
        return {"output": {"score": score}, "metadata": metadata, "scores": dict(scores)}, scores
    merged = by_name(scores)
    output = {name: {"score": score} for name, score in merged.items()}
    return {"output": output, "metadata": {name: metadata for name, _, metadata in read}, "scores": merged}, scores


def _read_hosted_scores(default_name: str, returned: Any) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    """A prompt answers in text, also when the text is a number."""
    return _read_scores(default_name, _with_numbers(returned))


def _with_numbers(answer: Any) -> Any:
    if isinstance(answer, list):
        return list(map(_with_numbers, answer))
    if isinstance(answer, dict) and "score" in answer:
        return {**answer, "score": _with_numbers(answer["score"])}
    with suppress(ValueError):
        return float(answer) if isinstance(answer, str) else answer
    return answer


def _read_score(item: Any, name: str | None) -> tuple[str, float | None, Any]:
    score, metadata, error = item, None, None
    if hasattr(item, "score") and hasattr(item, "name"):
        name, score = item.name or name, item.score
        metadata, error = getattr(item, "metadata", None), getattr(item, "error", None)
    elif isinstance(item, Mapping):
        if "score" not in item:
            raise ValueError(f"A dict that a scorer returns needs a 'score' key, got {item!r:.200}")
        name, score, metadata, error = item.get("name") or name, item["score"], item.get("metadata"), item.get("error")
    if not isinstance(name, str):
        raise ValueError(f"Each score in a list needs a name, as in Score(name, score), got {item!r:.200}")
    if error is not None:
        raise ValueError(f"Score '{name}' came with an error: {error!r}")
    return name, checked_score(name, score), metadata or {}


def _read_classifications(default_name: str, returned: Any) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    items = [] if returned is None else returned if isinstance(returned, list | tuple) else [returned]
    found = []
    for item in items:
        if isinstance(item, Mapping) and "id" in item:
            item = Classification.from_dict(item)
        if not isinstance(item, Classification):
            raise ValueError(f"A classifier must return Classifications or dicts with an 'id', got {item!r:.200}")
        entry = item.as_dict()
        found.append((entry.pop("name", default_name), entry))
    if len(found) == 1:
        return {"output": found[0][1], "metadata": found[0][1].get("metadata")}, found
    metadata = grouped((name, entry.get("metadata")) for name, entry in found)
    return {"output": grouped(found) or None, "metadata": metadata or None}, found


def grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return groups
