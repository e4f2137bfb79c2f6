"""Collecting the evals that a file declares, without running them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .definition import Evaluator
    from .reporters import ReporterDef


class Collected(list["Evaluator"]):
    """The evaluators in the order of their declaration, with the reporters by name."""

    def __init__(self) -> None:
        super().__init__()
        self.reporters: dict[str, ReporterDef] = {}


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
