"""The summary of a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from braintrust._rows.serializable import Serializable

if TYPE_CHECKING:
    from typing_extensions import Self

BANNER = f"\n{'=' * 25}SUMMARY{'=' * 25}"


@dataclass
class DataSummary(Serializable):
    new_records: int
    total_records: int

    def __str__(self) -> str:
        return f"Total records: {self.total_records} ({self.new_records} new or updated records)"


@dataclass
class DatasetSummary(Serializable):
    project_name: str
    dataset_name: str
    project_url: str
    dataset_url: str
    data_summary: DataSummary | None = None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Self":
        counts = data.get("data_summary")
        if isinstance(counts, Mapping):
            counts = DataSummary.from_dict(counts)
        return super().from_dict({**data, "data_summary": counts})

    def __str__(self) -> str:
        lines = [
            BANNER,
            *([str(self.data_summary)] if self.data_summary else []),
            f"See results for all datasets in {self.project_name} at {self.project_url}",
            f"See results for {self.dataset_name} at {self.dataset_url}",
        ]
        return "\n".join(lines)
