"""The second argument of a task."""

import threading
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from .cases import Expected

if TYPE_CHECKING:
    from braintrust.tracing.span import Span


@dataclass
class EvalHooks(Generic[Expected]):
    """Changes to `metadata` and `tags` are logged with the case and reach its scorers."""

    metadata: dict[str, Any]
    tags: list[str]
    expected: Expected | None
    #: The task's span.
    span: "Span"
    trial_index: int
    parameters: dict[str, Any] | None
    #: Set when the eval is stopped. A thread cannot be interrupted, so a long sync task should check it.
    cancel_event: threading.Event
    _on_progress: Callable[[Mapping[str, Any]], None] = field(repr=False)

    def report_progress(self, event: Mapping[str, Any]) -> None:
        """Pass an event to the eval's `stream` function, if it has one."""
        self._on_progress(event)

    def meta(self, **info: Any) -> None:
        warnings.warn("hooks.meta() is deprecated. Change hooks.metadata instead.", DeprecationWarning, stacklevel=2)
        self.metadata.update(info)
