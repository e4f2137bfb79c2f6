"""The queue of faults that a test has scripted."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence

from .faults import Fault
from .http_types import Request

Step = Fault | Callable[[Request], Fault | None] | None


class FaultQueue:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rules: list[tuple[str, Iterator[Step]]] = []
        # Delays and drips wait on the event that was current when their request arrived.
        self.interrupted = threading.Event()

    def add(self, operation: str, steps: Sequence[Step], times: int | None) -> None:
        if not steps or (times is not None and times < 1):
            raise ValueError("Give at least one fault, and for times a positive number or None")
        for step in steps:
            if isinstance(step, type) or not (step is None or isinstance(step, Fault) or callable(step)):
                raise TypeError(f"Expected a fault such as Status(503) or Reset(), or a function, but got {step!r}")
        count = None if times is None else times * len(steps)
        with self._lock:
            self._rules.append((operation, itertools.islice(itertools.cycle(steps), count)))

    def take(self, request: Request) -> Fault | None:
        """The first fault that a matching rule gives. Each rule that is asked uses up one step."""
        for rule in list(self._rules):
            operation, steps = rule
            if operation not in ("*", request.operation):
                continue
            with self._lock:
                try:
                    step = next(steps)
                except StopIteration:
                    self._rules = [other for other in self._rules if other is not rule]
                    continue
            fault = step(request) if callable(step) else step  # Outside the lock: a test's function may block.
            if isinstance(fault, Fault):
                return fault
            if fault is not None:
                raise TypeError(f"A fault function must return a fault or None, but returned {fault!r}")
        return None

    def interrupt(self) -> None:
        waiting, self.interrupted = self.interrupted, threading.Event()
        waiting.set()

    def clear(self) -> None:
        with self._lock:
            self._rules = []
        self.interrupt()
