"""Keeps the current span across threads."""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class TracedThreadPoolExecutor(ThreadPoolExecutor):
    """Runs each task in a copy of the submitter's context, so its spans nest under the submitter's."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return super().submit(contextvars.copy_context().run, fn, *args, **kwargs)
