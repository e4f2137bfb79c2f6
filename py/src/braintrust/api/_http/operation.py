"""The record of what is known about one API operation."""

from collections.abc import Set

from braintrust.api.policies import RetryMode

from .routing import RequestTarget


class Operation:
    """`path` is a template such as `/v1/project/{project_id}`.

    `slow` selects the policy for reads that run a query. `idle_timeout` is for streams, invocations and large
    transfers: an attempt may then last as long as it is never silent for that many seconds. `runs_user_code`
    says that a 500 is that code's own error and no sign of an outage.
    """

    __slots__ = (
        "id",
        "idle_timeout",
        "method",
        "path",
        "retry_mode",
        "retryable_statuses",
        "runs_user_code",
        "slow",
        "target",
    )

    def __init__(
        self,
        id: str,
        method: str,
        path: str,
        retry_mode: RetryMode,
        *,
        target: RequestTarget = RequestTarget.API,
        slow: bool = False,
        retryable_statuses: Set[int] | None = None,
        idle_timeout: float | None = None,
        runs_user_code: bool = False,
    ) -> None:
        self.id = id
        self.method = method
        self.path = path
        self.retry_mode = retry_mode
        self.target = target
        self.slow = slow
        self.retryable_statuses = retryable_statuses
        self.idle_timeout = idle_timeout
        self.runs_user_code = runs_user_code

    def __repr__(self) -> str:
        return f"<Operation {self.id}: {self.method} {self.path}, {self.retry_mode.value}>"
