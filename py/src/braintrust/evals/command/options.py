"""What `braintrust eval` has been asked to do."""

import re
from collections.abc import Sequence
from typing import Protocol


class Options(Protocol):
    """Its flags, which `braintrust eval --help` describes."""

    files: Sequence[str]
    filter: Sequence[tuple[str, re.Pattern[str]]]
    list: bool
    terminate_on_failure: bool
    num_workers: int | None
    resume: bool
    retries: int

    fail_under: Sequence[tuple[str, float]]
    min_scored: float
    fail_on_regression: bool
    tolerance: float
    baseline: str | None
    accept: bool
    max_reruns: int | None
    max_crashed: int

    local: bool
    db: str | None
    no_send_logs: bool
    jsonl: bool
    junit: str | None
    markdown: str | None
    no_progress_bars: bool
    verbose: bool
