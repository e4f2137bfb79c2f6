"""Where the cases of a run come from: the eval's own data, a dataset, or an earlier experiment."""

from collections.abc import AsyncGenerator, Callable
from typing import Any

from braintrust.datasets.dataset import Dataset
from braintrust.experiments import ReadonlyExperiment

from .cases import BaseExperiment, EvalCase, read_cases, rows_from_thread
from .target import Target
from .threads import Threads


class Source:
    """`pinned` gives a dataset at the version that is to be read."""

    def __init__(self, target: Target, requests: Threads, pinned: Callable[[Dataset], Dataset] | None) -> None:
        self.dataset: Dataset | None = None
        #: The keys of the cases so far that mean nothing.
        self.unknown_keys: dict[Any, None] = {}
        self._target = target
        self._requests = requests
        self._pinned = pinned

    async def cases_in(self, data: Any) -> AsyncGenerator[EvalCase, None]:
        requests = self._requests
        if isinstance(data, BaseExperiment):
            data = await requests.call(self._target.open_earlier, data.name)
        if isinstance(data, ReadonlyExperiment):
            data = rows_from_thread(await requests.call(data.as_dataset), requests)
        elif isinstance(data, Dataset):
            if self._pinned is not None:
                data = await requests.call(self._pinned, data)
            self.dataset, rows = await requests.call(data._for_one_run)
            data = rows_from_thread(rows, requests)
        return read_cases(data, self.unknown_keys)

    def origin_of(self, case: EvalCase) -> Any:
        if self.dataset is None or not case.id or not case._xact_id:
            return case.origin
        row = {"object_type": "dataset", "object_id": self.dataset.id, "id": case.id, "_xact_id": case._xact_id}
        return {**row, "created": case.created} if case.created else row

    def why_no_cases(self, read: int) -> str:
        if read:
            return f"The eval has no cases: the filter matches none of its {read}."
        if self.dataset is not None:
            return (
                f"The eval has no cases: dataset '{self.dataset.name}' gave no rows. "
                "Check its name and project, because init_dataset() creates a dataset that does not exist."
            )
        return "The eval has no cases: its data is empty, or is an iterator that has been used up."
