"""Collecting the evals that a file declares, without running them."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .definition import Evaluator, ReporterDef


class Collected(list["Evaluator"]):
    """The evaluators in the order of their declaration, with the reporters by name."""

    def __init__(self) -> None:
        super().__init__()
        self.reporters: dict[str, ReporterDef] = {}
        #: For each evaluator, the file whose import declared it. None if that happened on another thread.
        self.files: dict[Evaluator, str | None] = {}
        #: Every file that had a part in a declaration, helpers included.
        self.files_involved: set[str] = set()

    def add(self, evaluator: "Evaluator") -> None:
        taken = {other.eval_name for other in self}
        name, number = evaluator.eval_name, 1
        while evaluator.eval_name in taken:
            number += 1
            evaluator.eval_name = f"{name}_{number}"
        self.append(evaluator)
        stack = [frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe())]
        self.files[evaluator] = next((code.co_filename for code in stack if code.co_name == "<module>"), None)
        self.files_involved.update(code.co_filename for code in stack)


# Not a context variable: an eval that a file declares on another thread must be collected too.
_active: list[Collected] = []


@contextmanager
def collecting() -> Iterator[Collected]:
    """Inside the block, `Eval`, `EvalAsync` and `Reporter` only add to what is yielded."""
    collected = Collected()
    _active.append(collected)
    try:
        yield collected
    finally:
        _active.pop()


def current() -> Collected | None:
    return _active[-1] if _active else None
