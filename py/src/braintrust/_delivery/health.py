"""How one kind of request has been going, and so when the next may start."""

import math
from collections.abc import Callable

from braintrust.resilience.retry import backoff

from .tasks import Outcome, Task, Verdict

REQUESTS_AT_ONCE = 6
FIRST_BACKOFF = 0.25
#: Short enough that the wait at exit still sees an attempt.
LONGEST_BACKOFF = 4.0
BLOCKED_BACKOFF = 30.0
LONGEST_PAUSE = 60.0


class Health:
    """Rows, uploads and each kind of registration have their own, so that an outage of one does not slow the others."""

    def __init__(self, draw: Callable[[], float]) -> None:
        self._draw = draw
        self.running = 0
        self.failures = 0
        self.error: BaseException | None = None
        self.succeeded_at = -math.inf
        #: When the first request since the last success began.
        self.stalled_since = math.inf
        self.paused_until = self.rate_limited_until = 0.0
        self.is_blocked = False
        self._failed_at = -math.inf
        self._last_failed: Task | None = None

    @property
    def due(self) -> float:
        return math.inf if self.running >= REQUESTS_AT_ONCE else max(self.paused_until, self.rate_limited_until)

    def delay(self, failures: int, outcome: Outcome) -> float:
        if outcome.verdict is Verdict.BLOCKED:
            return BLOCKED_BACKOFF
        return backoff(failures, FIRST_BACKOFF, LONGEST_BACKOFF, self._draw())

    def note_answer(self, now: float, is_success: bool) -> None:
        self.failures, self.error, self.paused_until, self.is_blocked = 0, None, 0.0, False
        self.stalled_since, self._last_failed = math.inf, None
        if is_success:
            self.succeeded_at = now

    def note_failure(self, task: Task, outcome: Outcome, began: float, now: float) -> None:
        self.error = outcome.error
        self.stalled_since = min(self.stalled_since, began)
        # Requests that were under way together are one failure of the server.
        if began >= self._failed_at or not self.failures:
            self.failures, self._failed_at = self.failures + 1, now
        # One request that keeps failing says nothing about the others.
        if self._last_failed not in (None, task):
            self.is_blocked = outcome.verdict is Verdict.BLOCKED
            self.paused_until = self._failed_at + self.delay(self.failures, outcome)
        self._last_failed = task

    def hurry(self, now: float) -> None:
        """Someone is waiting, and may have fixed the cause."""
        self.paused_until = min(self.paused_until, now if self.is_blocked else self._failed_at + 1)
        self.is_blocked = False
