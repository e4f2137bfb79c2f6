"""Datasets: versioned collections of cases."""

import copy
import time
from collections.abc import Mapping, Sequence
from typing import Any

from braintrust._delivery.results import FlushResult
from braintrust._rows import events, ids
from braintrust._rows.masking import masked_settings
from braintrust._rows.xact_ids import last_xact_of_second
from braintrust._session.account import Account
from braintrust._session.destinations import Destination
from braintrust._session.once import Once
from braintrust._session.provenance import DatasetLink
from braintrust._session.state import BraintrustState, get_state

from .links import Links
from .reading import Reader, Row, Source
from .registered import Registered
from .rows import NextPage, Rows, checked_batch_size
from .summary import DatasetSummary, DataSummary
from .versions import latest_version
from .writing import carried_fields, is_fetched_row, whole_row


def init_dataset(
    project: str | None = None,
    name: str | None = None,
    description: str | None = None,
    version: str | int | None = None,
    app_url: str | None = None,
    api_key: str | None = None,
    org_name: str | None = None,
    project_id: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    use_output: bool = False,
    _internal_btql: Mapping[str, Any] | None = None,
    state: BraintrustState | None = None,
    environment: str | None = None,
    dataset_id: str | None = None,
) -> "Dataset":
    """Open a dataset, which is created on first use if need be. It makes no request.

    Ids win over names, and `version` over `environment`. `_internal_btql` holds BTQL clauses for reads, such as
    `filter`, and `limit`, which caps the total. `use_output` renames `expected` to `output` on reads.
    """
    if not (project or project_id or dataset_id):
        raise ValueError("init_dataset needs project, project_id or dataset_id")
    if version is not None and not (str(version).isascii() and str(version).isdigit()):
        raise ValueError(f"version must be a transaction id, which is a whole number from 0, got {version!r}")
    if environment == "" and version is None:
        # An unset variable often arrives as "", and must not quietly select the latest rows.
        raise ValueError("environment cannot be empty. Pass None to read the latest version.")
    limit = (_internal_btql or {}).get("limit")
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise ValueError(f"The limit in _internal_btql must be a whole number from 0, got {limit!r}")
    state = get_state(state)
    account = state.account(api_key=api_key, app_url=app_url, org_name=org_name, make_default=True)
    fields = events.checked({"name": name or "logs", "description": description, "metadata": metadata})
    fields = masked_settings(fields, state.masking_function)
    destination = (
        Destination(account, "dataset", id=dataset_id)
        if dataset_id
        else Destination(account, "dataset", project_name=project, project_id=project_id, fields=fields)
    )
    return Dataset(
        state, destination, None if version is None else str(version), environment, use_output, _internal_btql
    )


class Dataset(Registered):
    """Get one from `init_dataset`. Writes are queued, and reads wait for them."""

    def __init__(
        self,
        state: BraintrustState,
        destination: Destination,
        version: str | None,
        environment: str | None,
        use_output: bool,
        clauses: Mapping[str, Any] | None,
    ) -> None:
        self._state = state
        self._destination = destination
        self._environment = environment
        self._version: Once[str] = Once("the dataset's version")
        self._version.value = version
        self._use_output = use_output
        self._clauses = dict(clauses or {})
        self._links = Links()
        self._new_records = 0

    def insert(
        self,
        input: Any = None,
        expected: Any = None,
        tags: Sequence[str] | None = None,
        metadata: Any = None,
        id: str | None = None,
        output: Any = None,
        **others: Any,
    ) -> str:
        """Add a row, or replace the one with that id. Returns the id. `output` is an older name for `expected`.

        A row that was read from a dataset can be passed as `insert(row)` or `insert(**row)`. A value that cannot be
        stored whole is a ValueError.
        """
        if is_fetched_row(input) and not others and all(arg is None for arg in (expected, tags, metadata, id, output)):
            return self.insert(**input)
        if expected is not None and output is not None:
            raise ValueError("Pass expected or output, not both: they are one field")
        fields = {"input": input, "expected": output if expected is None else expected, "tags": tags}
        row = whole_row({**fields, "metadata": metadata, **carried_fields(others)}, self._destination.account)
        for name in fields:
            row.setdefault(name, None)
        row["created"] = ids.timestamp(time.time())
        id = self._write(ids.new_uuid() if id is None else id, row)
        self._new_records += 1
        return id

    def update(
        self, id: str, input: Any = None, expected: Any = None, tags: Sequence[str] | None = None, metadata: Any = None
    ) -> str:
        """Merge the arguments that are not None into a row. Returns the id."""
        fields = {"input": input, "expected": expected, "tags": tags, "metadata": metadata}
        return self._write(id, {**whole_row(fields, self._destination.account), "_is_merge": True})

    def delete(self, id: str) -> str:
        return self._write(id, {"created": ids.timestamp(time.time()), "_object_delete": True})

    def flush(self, timeout: float | None = None) -> FlushResult:
        """Wait for the writes so far. Raises BraintrustDeliveryError if any has not arrived."""
        destination = self._destination
        return destination.flush(timeout).raise_unless_ok(str(destination))

    def fetch(self, batch_size: int | None = None, *, cursor: str | None = None) -> Rows[Row]:
        """Stream the rows, newest first. `cursor` resumes from the `cursor` of an error."""
        size = checked_batch_size(batch_size)
        return Rows(lambda: self._start_read(size, cursor), self._prepare)

    def __iter__(self) -> Rows[Row]:
        return self.fetch()

    @property
    def version(self) -> str:
        """The pinned version, else the newest transaction, or "0" for a dataset that was never written to."""
        return self._pinned_version() or latest_version(self._source())

    def summarize(self, summarize_data: bool = True) -> DatasetSummary:
        self.flush()
        account = self._destination.account
        summary = account.api.datasets.get_dataset_id_summarize(self.id, summarize_data=summarize_data)
        counts = summary.get("data_summary") if summarize_data else None
        project_name, name = summary["project_name"], summary["dataset_name"]
        return DatasetSummary(
            project_name=project_name,
            dataset_name=name,
            project_url=account.project_url(project_name),
            dataset_url=account.project_url(project_name, "datasets", name),
            data_summary=counts and DataSummary(new_records=self._new_records, total_records=counts["total_records"]),
        )

    def __enter__(self) -> "Dataset":
        return self

    def __exit__(self, *exc_info: object) -> None:
        pass

    def _write(self, id: str, row: Row) -> str:
        id = row["id"] = events.row_id(id)
        self._destination.write(row, self._state.masking_function)
        self._links.forget()
        return id

    def _pinned_version(self) -> str | None:
        environment, account = self._environment, self._destination.account
        if not environment:
            return self._version.value

        def assigned() -> str:
            found = account.client.environment_objects.get("dataset", self.id, environment, org_name=account.org.name)
            return str(found["object_version"])

        return self._version.get(assigned)

    def _source(self) -> Source:
        self._flush_own_rows()
        return Source(self._destination.account, "dataset", self.id, self._clauses)

    def _start_read(self, batch_size: int | None, cursor: str | None) -> NextPage:
        source, version = self._source(), self._pinned_version()
        if version is not None:
            return Reader(source, version, batch_size, cursor).next_page
        return self._links.start_read(source, batch_size, cursor)

    def _link(self, account: Account) -> DatasetLink:
        """For a new experiment of `account`, which records the version of the rows that the program runs it on."""
        link, destination = self._links.link(), self._destination

        def describe() -> dict[str, Any] | None:
            if destination.known_id is None and destination.account is not account:
                return None  # Under the experiment's key, the name would stand for another dataset.
            is_pinned = self._version.value or self._environment
            return {
                "destination": destination.describe(),
                **({"version": self._version.value} if is_pinned else self._links.known(link)),
                "environment": self._environment,
                "as_of": last_xact_of_second(int(time.time())),
            }

        return DatasetLink(
            lambda: self.id, lambda: self._pinned_version() or self._links.version_for(link, self._source), describe
        )

    def _at(self, version: str | None) -> "Dataset":
        pinned = copy.copy(self)
        pinned._environment, pinned._version = None, Once("the dataset's version")
        pinned._version.value = version
        return pinned

    def _for_one_run(self) -> tuple["Dataset", Rows[Row]]:
        """The rows, and the dataset at their version. Other users of this object do not affect either."""
        reading = copy.copy(self)
        reading._links = Links()
        link = reading._link(self._destination.account)
        # The read comes first, so that the version is found from its own rows.
        next_page = reading._start_read(None, None)
        return self._at(link.version()), Rows(lambda: next_page, self._prepare)

    def _prepare(self, page: list[Row]) -> list[Row]:
        # Old datasets have `output` in place of `expected`.
        wanted, other = ("output", "expected") if self._use_output else ("expected", "output")
        for row in page:
            if other in row and row.get(wanted) is None:
                row[wanted] = row.pop(other)
        return page
