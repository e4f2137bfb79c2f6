"""An eval's cases, and reading them from any kind of `data`."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic

from typing_extensions import TypeVar

from braintrust._rows.serializable import Serializable
from braintrust.api.policies import require_count

from .calls import resolved
from .threads import Threads

Input = TypeVar("Input", default=Any)
Output = TypeVar("Output", default=Any)
Expected = TypeVar("Expected", default=Any)

_ROWS_PER_READ = 200


@dataclass
class EvalCase(Serializable, Generic[Input, Expected]):
    input: Input
    expected: Expected | None = None
    metadata: Mapping[str, Any] | None = None
    tags: Sequence[str] | None = None
    #: Overrides the eval's `trial_count`.
    trial_count: int | None = None
    id: str | None = None
    _xact_id: str | None = None
    created: str | None = None
    origin: Mapping[str, Any] | None = None
    #: The id of the case's row in the experiment, so that a run with `update=True` replaces it.
    upsert_id: str | None = None


_CASE_KEYS = frozenset(EvalCase.__dataclass_fields__)


@dataclass
class BaseExperiment:
    """Use an earlier experiment as the data, by default the baseline. Its outputs stand in for missing `expected`."""

    name: str | None = None


async def open_data(data: Any) -> Any:
    """What `data` stands for, once it has been called and awaited."""
    if inspect.isclass(data):
        data = data()
    if callable(data) and not isinstance(data, Iterable | AsyncIterable):
        data = data()
    return await resolved(data)


async def read_cases(data: Any, unknown_keys: dict[Any, None]) -> AsyncGenerator[EvalCase, None]:
    """Adds the keys that mean nothing to `unknown_keys`.

    A plain iterable is read on the calling thread, because a database cursor may be tied to it.
    """
    number = 0
    if isinstance(data, AsyncIterable):
        async for item in data:
            number += 1
            yield _as_case(item, number, unknown_keys)
        return
    if isinstance(data, str) or not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        raise TypeError(f"data must be a list or other iterable of cases, got {data!r:.200}")
    for number, item in enumerate(_rows_of(data), 1):
        yield _as_case(item, number, unknown_keys)


def _rows_of(data: Any) -> Iterable[Any]:
    """Iterating a DataFrame gives its columns."""
    kind = type(data)
    if hasattr(kind, "iter_rows"):  # Polars
        return data.iter_rows(named=True)  # type: ignore[no-any-return]
    if hasattr(kind, "iterrows"):  # pandas
        return map(_pandas_case, data.astype(object).where(data.notna(), None).to_dict("records"))
    return data  # type: ignore[no-any-return]


def _pandas_case(row: dict[str, Any]) -> dict[str, Any]:
    # Lists come out of Parquet as arrays, and a column of integers with a gap is one of floats.
    if hasattr(row.get("tags"), "tolist"):
        row["tags"] = row["tags"].tolist()
    if isinstance(count := row.get("trial_count"), float) and count.is_integer():
        row["trial_count"] = int(count)
    return row


async def rows_from_thread(rows: Iterable[Any], threads: Threads) -> AsyncGenerator[Any, None]:
    """Read rows that come over the network without holding up the event loop."""
    remaining: Iterator[Any] = await threads.call(iter, rows)
    while batch := await threads.call(lambda: list(islice(remaining, _ROWS_PER_READ))):
        for row in batch:
            yield row


def _as_case(item: Any, number: int, unknown_keys: dict[Any, None]) -> EvalCase:
    if isinstance(item, EvalCase):
        case = item
    elif type(item) is not dict and not isinstance(item, Mapping):
        raise TypeError(f"Case {number} must be a dict or an EvalCase, got {item!r:.200}")
    elif "input" not in item:
        raise ValueError(f"Case {number} has no 'input'. Its keys are {list(item)!r:.200}")
    else:
        case = EvalCase(**{key: item[key] for key in _CASE_KEYS.intersection(item)})
        # A row from the service has many other columns.
        if case._xact_id is None and not _CASE_KEYS.issuperset(item):
            unknown_keys.update((key, None) for key in item if key not in _CASE_KEYS)
    if case.trial_count is not None:
        require_count(f"The trial_count of case {number}", case.trial_count)
    return case
