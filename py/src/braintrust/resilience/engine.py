"""What the calls of one client share: its settings, its slots and its sources of time and chance."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from .config import ClientConfig
from .policies import RetryMode, RetryPolicy
from .retry import system_draw
from .slots import Slots


class Engine:
    """The engine of a blocking client. `clock`, `sleep` and `draw` are for tests."""

    _slots_type: type[Slots] = Slots

    def __init__(
        self,
        config: ClientConfig | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], object] | None = None,
        draw: Callable[[], float] = system_draw,
    ) -> None:
        if config is not None and not isinstance(config, ClientConfig):
            raise TypeError(f"config must be a ClientConfig or None, got {type(config).__name__}")
        self.config = config = config or ClientConfig()
        self.clock = clock
        self.sleep = sleep or self._sleep
        self.draw = draw
        self.slots = self._slots_type(config.max_concurrency) if config.max_concurrency else None
        self.slow_read_policy = config.slow_read_policy or RetryPolicy.for_mode(RetryMode.SAFE_READ, slow=True)
        #: The policies that the user chose.
        self.chosen_policies = {
            RetryMode.SAFE_READ: config.read_policy,
            RetryMode.IDEMPOTENT_WRITE: config.idempotent_write_policy,
            RetryMode.NONE: config.unsafe_policy,
            RetryMode.LOG_INGESTION: config.ingestion_policy,
        }
        self.policies = {mode: policy or _default_policy(mode) for mode, policy in self.chosen_policies.items()}

    @staticmethod
    def _sleep(seconds: float) -> object:
        # Looked up for each call, because gevent may replace it later.
        time.sleep(seconds)
        return None


def _default_policy(mode: RetryMode) -> RetryPolicy:
    policy = RetryPolicy.for_mode(mode)
    if mode is not RetryMode.NONE:
        return policy
    # The further attempts are for requests that never left, and share the one attempt's time.
    return replace(policy, max_attempts=4, max_elapsed_time=math.nextafter(policy.timeout, math.inf))
