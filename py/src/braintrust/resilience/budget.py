"""The retry budget, which keeps retries from multiplying the load on a failing server."""

from braintrust._runtime.process import ForkSafeLock

from .policies import require_count, require_seconds


class RetryBudget:
    """For each origin, a call earns `ratio` of a retry, and up to `reserve` retries are saved for bursts.

    The default ratio is above the 0.25 that a steady 20% failure rate needs, and keeps a dead server
    under 1.5 requests a call. Give one instance to several clients to share it.
    """

    def __init__(self, ratio: float = 0.35, reserve: int = 30) -> None:
        require_seconds("ratio", ratio, allow_zero=True)
        require_count("reserve", reserve)
        self._ratio = ratio
        self._reserve = reserve
        self._spent: dict[str, float] = {}
        self._lock = ForkSafeLock()

    def earn(self, origin: str) -> None:
        if origin in self._spent:
            with self._lock:
                spent = self._spent.pop(origin, 0.0) - self._ratio
                if spent > 0:
                    self._spent[origin] = spent

    def spend(self, origin: str) -> bool:
        """Take one retry, if there is one."""
        with self._lock:
            spent = self._spent.get(origin, 0.0) + 1
            if spent > self._reserve:
                return False
            self._spent[origin] = spent
            return True
