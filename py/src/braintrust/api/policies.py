"""What may be sent again, how often and for how long."""

from braintrust.resilience.policies import (
    DEFAULT_RETRYABLE_STATUSES as DEFAULT_RETRYABLE_STATUSES,
    RetryMode as RetryMode,
    RetryPolicy as RetryPolicy,
    require_count as require_count,
    require_seconds as require_seconds,
)
