"""What an eval leaves on its experiment and its rows for later readers: the gate, and the local pages."""

from collections.abc import Mapping
from typing import Any

#: The field of an experiment's metadata that says which eval made it, and how the run ended.
NOTE = "braintrust_eval"


def note_of(experiment: Mapping[str, Any]) -> Mapping[str, Any]:
    note = (experiment.get("metadata") or {}).get(NOTE)
    return note if isinstance(note, Mapping) else {}


def case_id_in(row: Mapping[str, Any]) -> Any:
    """The case's id, if this row has it: a root as its origin, and a scorer's span among its arguments."""
    if not row.get("span_parents"):
        return (row.get("origin") or {}).get("id")
    is_scorer = (row.get("span_attributes") or {}).get("type") == "score"
    arguments = row.get("input")
    return arguments.get("id") if is_scorer and isinstance(arguments, dict) and "output" in arguments else None
