"""The threads that deliver, and the only retry loop of delivery."""

import heapq
import itertools
import math
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from braintrust.api._http.retry import backoff, system_draw
from braintrust.api.errors import BraintrustHTTPError, is_outage
from braintrust.api.options import delivery_options

from .results import Warnings
from .threads import start_thread

if TYPE_CHECKING:
    from braintrust._session.account import Account

THREADS_PER_GROUP = 6
FIRST_BACKOFF = 0.25
#: Short enough that the wait at exit still sees an attempt.
LONGEST_BACKOFF = 4.0
BLOCKED_BACKOFF = 30.0
# These are about the key or the URL, not about what was sent.
_NOT_A_REFUSAL = (401, 404, 405, 407)


class Task:
    """One step of delivery. `run` is called again, after a wait, for as long as it raises."""

    #: The oldest batch that it serves.
    number: int
    failures = 0
    #: Uploads go to other servers than rows, so an outage of one group does not slow the other.
    group = "rows"
    uses_network = True

    def run(self) -> None:
        raise NotImplementedError


def is_refusal(error: BaseException) -> bool:
    """Whether the server has turned down what was sent, for good."""
    if not isinstance(error, BraintrustHTTPError) or error.transient:
        return False
    return 400 <= error.status_code < 500 and error.status_code not in _NOT_A_REFUSAL


class _Group:
    def __init__(self) -> None:
        self.queue: list[tuple[float, int, Task]] = []
        self.running = 0
        self.failures = 0
        self.failed_at = 0.0
        self.paused_until = 0.0
        #: Tasks for which waiting will not help, with the reason: the key, the URL or a certificate is wrong.
        self.blocked: dict[Task, BaseException] = {}
        #: The reason is not about those tasks, so the others are not tried.
        self.is_blocked = False
        self.error: BaseException | None = None


class Workers:
    """`may_send` and `on_progress` are called with `lock` held."""

    def __init__(
        self,
        account: "Account",
        lock: threading.Condition,
        warnings: Warnings,
        may_send: Callable[[], bool],
        on_progress: Callable[[int], None],
    ) -> None:
        self._account = account
        self._lock = lock
        self._warnings = warnings
        self._may_send = may_send
        self._on_progress = on_progress
        self._groups = {"rows": _Group(), "uploads": _Group()}
        self._order = itertools.count()
        self._rate_limited_until = 0.0
        self._unblock_at = math.inf
        self.threads: list[threading.Thread] = []
        self._is_stopped = False

    @property
    def error(self) -> BaseException | None:
        """Why work is failing, unless it has succeeded since."""
        errors = (group.error or next(iter(group.blocked.values()), None) for group in self._groups.values())
        return next(filter(None, errors), None)

    def submit(self, task: Task, not_before: float | None = None) -> None:
        with self._lock:
            entry = (not_before or time.monotonic(), next(self._order), task)
            heapq.heappush(self._groups[task.group].queue, entry)
            wanted = sum(min(len(group.queue) + group.running, THREADS_PER_GROUP) for group in self._groups.values())
            if len(self.threads) < wanted:
                self.add_thread()
            self._lock.notify_all()

    def add_thread(self) -> None:
        if not self._is_stopped and (thread := start_thread(self._work, "sender")):
            self.threads.append(thread)

    def unblock(self) -> None:
        """Try blocked work again now. The lock is held."""
        self._unblock_at = math.inf
        for group in self._groups.values():
            tasks, group.blocked, group.is_blocked = group.blocked, {}, False
            for task in tasks:
                self.submit(task)

    def next_attempt(self) -> float:
        """The earliest time at which anything may be achieved. Infinity if all that is left is blocked."""
        if any(group.running for group in self._groups.values()):
            return 0.0
        return min(map(self._due, self._groups.values()))

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            self._lock.notify_all()

    def work_once(self, longest_wait: float = math.inf) -> None:
        """Run one task, or wait for one. It is called with the lock held once, and frees it meanwhile."""
        began = time.monotonic()
        if began >= self._unblock_at:
            self.unblock()
        group = min(self._groups.values(), key=self._due)
        wait = self._due(group) - began if self._may_send() else math.inf
        if wait > 0:
            self._lock.wait(min(wait, longest_wait, self._unblock_at - began, 3600))
            return
        task = heapq.heappop(group.queue)[2]
        group.running += 1
        self._lock.release()
        error = None
        try:
            with delivery_options():
                if task.uses_network:
                    # Here, so that no task takes a failed login for a refusal of its own rows.
                    _ = self._account.client
                task.run()
        except Exception as caught:
            error = caught
            if not is_outage(error) or task.failures >= 3:
                self._warnings.warn("failing", "Braintrust cannot deliver rows now, and keeps trying: %s", error)
        finally:
            self._lock.acquire()
            group.running -= 1
        if error is not None:
            self._retry(group, task, error, began)
        elif task.uses_network:
            group.failures, group.error, group.is_blocked, group.paused_until = 0, None, False, 0.0
            self._on_progress(task.number)
        self._lock.notify_all()

    def _work(self) -> None:
        pid = os.getpid()
        with self._lock:
            # Under gevent, threads live on in a forked child, which has a writer of its own.
            while not self._is_stopped and os.getpid() == pid:
                self.work_once()

    def _due(self, group: _Group) -> float:
        if not group.queue or group.is_blocked or group.running >= THREADS_PER_GROUP:
            return math.inf
        return max(group.queue[0][0], group.paused_until, self._rate_limited_until)

    def _retry(self, group: _Group, task: Task, error: Exception, began: float) -> None:
        now = time.monotonic()
        group.error = error
        task.failures += 1
        if not is_outage(error):
            group.blocked[task] = error
            group.is_blocked = not self._account.is_logged_in or len(group.blocked) >= THREADS_PER_GROUP
            self._unblock_at = min(self._unblock_at, now + BLOCKED_BACKOFF)
            return
        if isinstance(error, BraintrustHTTPError) and error.retry_after:
            self._rate_limited_until = max(self._rate_limited_until, now + error.retry_after)
        # Requests that were in flight together are one failure of the server.
        if began >= group.failed_at:
            group.failures += 1
            group.failed_at = now
            group.paused_until = now + _delay(group.failures)
        self.submit(task, now + _delay(task.failures))


def _delay(failures: int) -> float:
    return backoff(failures, FIRST_BACKOFF, LONGEST_BACKOFF, system_draw())
