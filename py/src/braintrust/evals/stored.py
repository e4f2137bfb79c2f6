"""Reading an experiment's rows back as the trials of an eval."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .cases import EvalCase
from .marks import case_id_in
from .results import EvalResult
from .scorers import mean_by_name

Row = dict[str, Any]


@dataclass
class StoredTrial:
    """One trace. Of its spans, only what is needed is kept."""

    #: None if the root's row never arrived.
    root: Row | None = None
    row_ids: list[str] = field(default_factory=list)
    #: The latest time at which a span of it started.
    started: float = 0
    scores: list[tuple[str, float | None]] = field(default_factory=list)
    #: The parent of each span of a task, scorer or classifier that ended well.
    step_parents: list[str] = field(default_factory=list)
    case_id: str | None = None

    def add(self, row: Row) -> None:
        self.row_ids.append(row["id"])
        self.started = max(self.started, (row.get("metrics") or {}).get("start") or 0)
        self.scores += (row.get("scores") or {}).items()
        self.case_id = self.case_id or case_id_in(row)
        if not row.get("span_parents"):
            self.root = row
            return
        kind = (row.get("span_attributes") or {}).get("type")
        if kind in ("task", "score", "classifier") and _ended_well(row):
            self.step_parents.append(row["span_parents"][0])

    def is_finished(self, graders: int) -> bool:
        """Whether its task and all graders ended without a crash, and all their rows arrived."""
        root = self.root
        return root is not None and _ended_well(root) and self.step_parents.count(root["span_id"]) > graders

    def case(self) -> EvalCase:
        """Without its metadata, which the task may have changed."""
        root = self.root or {}
        return EvalCase(root.get("input"), root.get("expected"), id=self.case_id)

    def result(self) -> EvalResult:
        root = self.root or {}
        names = ("classifications", "expected", "metadata", "tags", "origin")
        fields: Row = {name: root.get(name) for name in names}
        return EvalResult(root.get("input"), root.get("output"), mean_by_name(self.scores), **fields)


def _ended_well(row: Row) -> bool:
    has_ended = (row.get("metrics") or {}).get("end") is not None
    return has_ended and row.get("error") is None and (row.get("metadata") or {}).get("cancelled") is not True


def stored_trials(rows: Iterable[Row]) -> list[StoredTrial]:
    traces: dict[str, StoredTrial] = defaultdict(StoredTrial)
    for row in rows:
        traces[row["root_span_id"]].add(row)
    return list(traces.values())
