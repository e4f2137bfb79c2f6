"""A few facts about each trace of a container, kept in memory so that summaries and pages read a row only once."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec

from braintrust._local.http_types import Json
from braintrust.evals.marks import case_id_in

from .btql_expressions import compile_expression
from .btql_parser import parse_expression
from .call import Call
from .database import Store
from .rows import Container
from .scoring import Example
from .validation import optional

T = TypeVar("T")

#: About 300 MB. Past it, the indexes that were used least recently are dropped.
_MOST_TRACES = 500_000

_BODY = "(SELECT CAST(body AS BLOB) FROM versions WHERE row = rows.seq ORDER BY seq DESC LIMIT 1)"
_LIVE = "FROM rows INDEXED BY rows_by_trace WHERE container = ? AND ended IS NULL"
_STEP = "ORDER BY trace LIMIT 1 OFFSET 1000"
_CHANGED = """
SELECT trace FROM versions CROSS JOIN rows ON rows.seq = row WHERE versions.seq > :seq AND container = :container
UNION SELECT trace FROM rows WHERE container = :container AND ended > :xact
"""

_canonical = msgspec.json.Encoder(order="sorted").encode


@dataclass(slots=True)
class Trace(Example):
    #: The position of the root span's row, or of the first row while the root has not arrived.
    root: int = 0
    #: The position of the first row that has an error.
    failed: int | None = None
    #: What pairs it with a case of another run: an id, and digests of two fields. None while it has no root.
    case_id: str | None = None
    input: str | None = None
    expected: str = ""


def _decode(body: bytes) -> Json:
    try:
        row: Json = msgspec.json.decode(body)
    except msgspec.DecodeError:  # A client sent half of a surrogate pair, which only the slower parser accepts.
        row = json.loads(json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace"))
    return row


def trace_ids(store: Store, container: str) -> list[int]:
    """Newest first."""
    return [trace for (trace,) in store.execute(f"SELECT DISTINCT trace {_LIVE} ORDER BY trace DESC", (container,))]


def spans(store: Store, container: str, traces: Iterable[int]) -> Iterator[tuple[int, int, Json]]:
    """The trace, position and latest version of each row in these traces, without its history."""
    for trace in traces:
        yield from _spans_between(store, container, trace, trace)


def _spans_between(store: Store, container: str, first: int, last: int) -> Iterator[tuple[int, int, Json]]:
    select = f"SELECT trace, seq, {_BODY} {_LIVE} AND trace BETWEEN ? AND ? ORDER BY trace, seq"
    for trace, seq, body in store.execute(select, (container, first, last)):
        yield trace, seq, _decode(body)


def row_at(store: Store, seq: int) -> Json:
    return _decode(store.value(f"SELECT {_BODY} FROM rows WHERE seq = ?", seq))


def _digest(value: Any) -> str:
    if value is None:
        return ""
    text = _canonical(value)
    if b"braintrust_attachment" in text:
        # The gate's slower digest leaves out the key that an attachment gets anew in each run.
        from braintrust.evals.cases import EvalCase
        from braintrust.evals.identity import identify

        return identify(EvalCase(value), None).input
    return blake2b(text, digest_size=12).hexdigest()


def _identify(trace: Trace, span: Json, key: Callable[[Json], Any]) -> None:
    # `pytest --braintrust` gives a test's id as an attribute.
    if trace.case_id is None and (id := case_id_in(span) or (span.get("span_attributes") or {}).get("test_id")):
        trace.case_id = str(id)
    if span["is_root"]:
        trace.input = _digest(span["input"])
        trace.expected = _digest(span["expected"])
        compared = key(span)
        trace.key = trace.input if compared is span["input"] else _digest(compared)


def gather(found: Iterable[tuple[int, int, Json]], key: Callable[[Json], Any] | None = None) -> dict[int, Trace]:
    traces: dict[int, Trace] = {}
    for id, seq, span in found:
        trace = traces.get(id)
        if trace is None:
            trace = traces[id] = Trace(root=seq)
        trace.add(span)
        if span.get("error") is not None and trace.failed is None:
            trace.failed = seq
        if span["is_root"]:
            trace.root = seq
        if key:
            _identify(trace, span, key)
    return traces


class TraceIndex:
    def __init__(self, store: Store, container: Container, key_text: str) -> None:
        self.key_text = key_text
        self._store = store
        self._container = container.id
        self._key = compile_expression(parse_expression(key_text), container.all_columns)
        self._seen = self._position()
        self._traces: dict[int, Trace] | None = None
        #: The trace from which `_traces` has yet to be filled in.
        self._unread: int | None = None
        self._results: dict[str, tuple[object, Any]] = {}
        #: Replaced whenever a row changes.
        self.revision = object()

    def _position(self) -> dict[str, int]:
        # Read from the database, as another process may be writing to the same file.
        seq, xact = self._store.execute("SELECT (SELECT max(seq) FROM versions), xact FROM clock").fetchone()
        return {"seq": seq or 0, "xact": xact}

    @property
    def traces(self) -> dict[int, Trace]:
        if self._traces is None:
            _make_room(self._store)
            self._traces, self._unread = {}, 0
        while self._unread is not None:
            self._store.give_way()
            first = self._unread
            last = self._store.value(f"SELECT trace {_LIVE} AND trace >= ? {_STEP}", self._container, first)
            found = _spans_between(self._store, self._container, first, last or sys.maxsize)
            self._traces.update(gather(found, self._key))
            self._unread = last and last + 1
        return self._traces

    def catch_up(self) -> None:
        position = self._position()
        if position == self._seen:
            return
        changed = [trace for (trace,) in self._store.execute(_CHANGED, {**self._seen, "container": self._container})]
        if changed:
            self.revision = object()
            self._results.clear()
        if self._traces is not None:
            fresh = gather(spans(self._store, self._container, changed), self._key)
            for trace in changed:
                self._traces.pop(trace, None)
            self._traces.update(fresh)
        self._seen = position

    def cached(self, name: str, compute: Callable[[], T], depends_on: object = None) -> T:
        """The result of `compute`, kept until a row or `depends_on` changes."""
        if name not in self._results or self._results[name][0] is not depends_on:
            self._store.give_way()
            self._results[name] = depends_on, compute()
        result: T = self._results[name][1]
        return result

    def shrink(self) -> None:
        """Keep only the results that rest on this index alone, which are small."""
        self._traces = None
        self._results = {name: entry for name, entry in self._results.items() if entry[0] is None}


def _make_room(store: Store) -> None:
    held = 0
    for index in reversed(store.derived.values()):
        if held > _MOST_TRACES:
            index.shrink()
        held += len(index._traces or ())


def index_of(call: Call, container: Container, project_id: str | None = None) -> TraceIndex:
    """The up-to-date index, keyed by the comparison key of this project, or else of the container's own."""
    settings = call.find("project", project_id or container.routing["project_id"])["settings"] or {}
    key_text = optional(settings, "comparison_key") or "input"
    index: TraceIndex | None = call.store.derived.pop(container.id, None)
    if index is None or index.key_text != key_text:
        index = TraceIndex(call.store, container, key_text)
    index.catch_up()
    call.store.derived[container.id] = index
    return index
