"""Reads and saves the rows of one request in a few statements.

SQLite gives up the interpreter's lock at each statement. Inside a busy program, such as an eval under `--local`,
getting it back takes milliseconds, and with a statement for each row a request would outlast the client's timeout.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from braintrust._local.http_types import Json, decode, encode

from .database import Store
from .rows import Container

#: Older versions of SQLite take 999 parameters.
_MOST_VALUES = 990
_CURRENT = (
    "SELECT id, seq, (SELECT body FROM versions WHERE row = rows.seq ORDER BY seq DESC LIMIT 1) "
    "FROM rows INDEXED BY rows_by_id WHERE container = ? AND ended IS NULL AND id IN ({})"
)
_TRACES = "SELECT DISTINCT root, trace FROM rows INDEXED BY rows_by_root WHERE container = ? AND root IN ({})"


class RowBatch:
    def __init__(self, store: Store, xact: int, events: Iterable[tuple[Container, Json]]) -> None:
        self._store, self._xact = store, xact
        self._last_seq: int = store.value("SELECT max(seq) FROM rows") or 0
        #: By container and id, the position and latest body of each row that was looked for.
        self._live: dict[tuple[str, str], tuple[int, Any] | None] = {}
        #: By container and root span.
        self._traces: dict[tuple[str, str], int | None] = {}
        self._rows: list[tuple[Any, ...]] = []
        self._versions: list[tuple[Any, ...]] = []
        self._ended: list[int] = []
        wanted: dict[str, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
        for container, event in events:
            ids, roots = wanted[container.id]
            ids.append(event.get("id"))
            roots.append(event.get("root_span_id") or event.get("span_id"))
        for container_id, (ids, roots) in wanted.items():
            self._find_rows(container_id, ids)
            self._find_traces(container_id, roots)

    def current(self, container: str, id: str) -> Json | None:
        if (container, id) not in self._live:
            self._find_rows(container, [id])
        found = self._live[container, id]
        return decode(found[1]) if found else None

    def expect_none(self, container: str, id: str) -> None:
        """For an id that has just been made up."""
        self._live[container, id] = None

    def end(self, container: str, id: str) -> None:
        if found := self._live[container, id]:
            self._ended.append(found[0])
            self._live[container, id] = None

    def place(self, container: str, id: str, root: str, is_new_trace: bool) -> None:
        if not is_new_trace and (container, root) not in self._traces:
            self._find_traces(container, [root])
        seq = self._last_seq = self._last_seq + 1
        trace = self._traces[container, root] = self._traces.get((container, root)) or seq
        self._rows.append((seq, container, id, root, trace))
        self._live[container, id] = seq, None

    def add_version(self, container: str, row: Json, audit: Json) -> None:
        found, body = self._live[container, row["id"]], encode(row)
        assert found is not None
        self._live[container, row["id"]] = found[0], body
        self._versions.append((found[0], self._xact, encode(audit), body))

    def save(self) -> None:
        self._insert("rows (seq, container, id, root, trace)", self._rows, 5)
        self._insert("versions (row, xact, audit, body)", self._versions, 4)
        list(self._for_each("UPDATE rows SET ended = ? WHERE seq IN ({})", self._xact, self._ended))

    def _find_rows(self, container: str, ids: Iterable[Any]) -> None:
        valid = _texts(ids)
        self._live.update(((container, id), None) for id in valid)
        self._live.update(
            ((container, id), (seq, body)) for id, seq, body in self._for_each(_CURRENT, container, valid)
        )

    def _find_traces(self, container: str, roots: Iterable[Any]) -> None:
        valid = _texts(roots)
        self._traces.update(((container, root), None) for root in valid)
        self._traces.update(((container, root), trace) for root, trace in self._for_each(_TRACES, container, valid))

    def _for_each(self, sql: str, first: object, values: Sequence[Any]) -> Iterator[Any]:
        for part in _parts(values, _MOST_VALUES):
            yield from self._store.execute(sql.format(_marks(len(part))), (first, *part))

    def _insert(self, table: str, rows: Sequence[tuple[Any, ...]], width: int) -> None:
        for part in _parts(rows, _MOST_VALUES // width):
            values = ",".join([f"({_marks(width)})"] * len(part))
            self._store.execute(f"INSERT INTO {table} VALUES {values}", list(chain.from_iterable(part)))


def _texts(values: Iterable[Any]) -> list[str]:
    """Other types are refused when their event is applied."""
    return list({value for value in values if isinstance(value, str)})


def _parts(values: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    return (values[start : start + size] for start in range(0, len(values), size))


def _marks(count: int) -> str:
    return ",".join("?" * count)
