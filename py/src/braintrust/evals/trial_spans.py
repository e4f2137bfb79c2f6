"""The spans of one trial: its root, and under it one for each call of the task or of a scorer."""

from collections.abc import Mapping
from typing import Any

from braintrust._rows.events import checked
from braintrust._rows.plain import is_plain
from braintrust.tracing.live_span import LiveSpan
from braintrust.tracing.span import NOOP_SPAN, Span

from .copies import copy_of
from .plan import Plan
from .quick_span import QuickSpan
from .results import Slot
from .scorers import Grader

# So that what a scorer calls, such as a judging model, does not count as the task's cost.
_OF_A_SCORER = {"span_attributes": {"purpose": "scorer"}}


class TrialSpans:
    def __init__(self, plan: Plan, slot: Slot) -> None:
        self.root: Span = NOOP_SPAN
        #: The task's and the scorers', while they run.
        self.open: dict[object, Span] = {}
        self._plan = plan
        self._slot = slot
        experiment = plan.target.experiment
        # A recorder has to see each span start.
        self._experiment = experiment if experiment is not None and experiment._sink.recorder is None else None
        self._has_plain_case = False
        self._plain_arguments: dict[str, Any] | None = None

    def start_root(self) -> None:
        plan, slot, case = self._plan, self._slot, self._slot.case
        fields = {"input": case.input, "expected": case.expected, "origin": slot.origin or None, "id": slot.row_id}
        if self._experiment is not None and not plan.task_is_slow:
            # Users' code gets a copy of the case, so this one stays as it is.
            fields = checked(fields)
            self._has_plain_case = is_plain(fields)
            if self._has_plain_case and not case.upsert_id and not any(each.is_slow for each in plan.graders):
                self.root = QuickSpan(self._experiment._root, "eval", "eval", fields)
                return
        self.root = plan.target.start_root(name="eval", type="eval", **fields)

    def start_task(self, input: Any) -> Span:
        root, original = self.root, self._slot.case.input
        if self._has_plain_case and isinstance(root, LiveSpan):
            span: Span = QuickSpan(root._place, "task", "task", checked({"input": original}))
        else:
            span = root.start_span(name="task", type="task", input=input)
        self.open[self] = span
        return span

    def log_outcome(self, arguments: dict[str, Any]) -> None:
        """`arguments` are those that the scorers will get."""
        root = self.root
        if self._experiment is not None and not all(each.is_slow for each in self._plan.graders):
            self._plain_arguments = copy_of(arguments) if is_plain(arguments) else None
        outcome = {name: (self._plain_arguments or arguments)[name] for name in ("output", "metadata", "tags")}
        if not (self._plain_arguments and isinstance(root, QuickSpan) and root.add(checked(outcome))):
            root.log(**outcome)

    def start_grader(self, grader: Grader, arguments: dict[str, Any]) -> Span:
        root, name, type = self.root, grader.name, grader.span_type
        if self._plain_arguments and not grader.is_slow and isinstance(root, LiveSpan):
            span: Span = QuickSpan(root._place, name, type, {"input": self._plain_arguments}, _OF_A_SCORER)
        else:
            span = root.start_span(name, type, {"purpose": "scorer"}, propagated_event=_OF_A_SCORER, input=arguments)
        self.open[grader] = span
        return span

    def abandon(self) -> None:
        """End the open spans. Their threads may be stuck, and are not waited for."""
        for span in (*list(self.open.values()), self.root):
            end_with(span, {"metadata": {"cancelled": True}})


def end_with(span: Span, fields: Mapping[str, Any]) -> None:
    """Log and end in one write."""
    if isinstance(span, LiveSpan):
        span.end_with(checked(fields))
