"""What all trials of a run share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .calls import is_async, task_caller
from .definition import Evaluator
from .scorers import Grader
from .target import Target
from .threads import Threads


@dataclass
class Plan:
    evaluator: Evaluator
    graders: list[Grader]
    parameters: dict[str, Any] | None
    target: Target
    threads: Threads
    #: For sync scorers that cannot follow their task on its thread. The same as `threads` if there may be no more.
    scoring_threads: Threads
    stopping: threading.Event
    is_cancelled: Callable[[], bool]
    #: How often a task or a scorer that crashed is called again.
    retries: int
    #: As for a `Grader`.
    task_is_slow: bool = True

    def __post_init__(self) -> None:
        self.call_task = task_caller(self.evaluator.task)
        self.task_is_async = is_async(self.evaluator.task)
        self.sync_graders = [grader for grader in self.graders if not grader.is_async]
        self.async_graders = [grader for grader in self.graders if grader.is_async]
        self.is_sync = not self.task_is_async and not self.async_graders
