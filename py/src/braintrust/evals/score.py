"""What scorers and classifiers return, and a base class for scorers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from braintrust._rows.events import checked_score
from braintrust._rows.serializable import Serializable


@dataclass
class Score(Serializable):
    """A number from 0 to 1, or None to leave the case out of this score."""

    name: str
    score: float | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    #: Raise instead. An eval counts a score that carries an error as a crash of its scorer.
    error: Exception | None = None

    def __post_init__(self) -> None:
        checked_score(self.name, self.score)

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, "score": self.score, "metadata": self.metadata}


@dataclass
class Classification(Serializable):
    """A category for a case. `name` is the question that it answers, by default the classifier's name."""

    id: str
    name: str | None = None
    label: str | None = None
    metadata: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if not self.id or not isinstance(self.id, str):
            raise ValueError(f"A classification's id must be a non-empty string, got {self.id!r:.200}")

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().as_dict().items() if value is not None}


class Scorer(ABC):
    """Implement `_run_eval_sync`, and `_run_eval_async` too if the work can be awaited."""

    def eval(self, output: Any, expected: Any = None, **kwargs: Any) -> Score:
        return self._run_eval_sync(output, expected, **kwargs)

    async def eval_async(self, output: Any, expected: Any = None, **kwargs: Any) -> Score:
        return await self._run_eval_async(output, expected, **kwargs)

    def __call__(self, output: Any, expected: Any = None, **kwargs: Any) -> Score:
        return self.eval(output, expected, **kwargs)

    def _name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def _run_eval_sync(self, output: Any, expected: Any = None, **kwargs: Any) -> Score: ...

    async def _run_eval_async(self, output: Any, expected: Any = None, **kwargs: Any) -> Score:
        return self._run_eval_sync(output, expected, **kwargs)
