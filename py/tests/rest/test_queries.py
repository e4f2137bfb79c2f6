import gzip
from itertools import islice

import pytest

from braintrust.api import BraintrustHTTPError, BraintrustJSONDecodeError, BraintrustPaginationError
from braintrust.testing import LocalBraintrust
from braintrust.testing.faults import Status

NEWEST_FIRST = list("6543210")


def tree(*datasets, **clauses):
    sources = [{"op": "literal", "value": dataset} for dataset in datasets]
    source = {"op": "function", "name": {"op": "ident", "name": ["dataset"]}, "args": sources}
    return {"select": [{"op": "star"}], "from": source, "limit": 3, **clauses}


FORMS = {
    "tree": tree,
    "sql": "SELECT * FROM dataset('{}') LIMIT 3".format,
    "pipes": "select: * | from: dataset('{}') | limit: 3".format,
}


def ids(rows):
    return [row["id"] for row in rows]


def page(row_ids, cursor=None):
    return Status(200, body={"data": [{"id": one} for one in row_ids], "cursor": cursor})


@pytest.mark.parametrize("fmt", ["json", "jsonl"])
@pytest.mark.parametrize("form", FORMS)
def test_one_page_and_all_pages(client, backend, dataset, form, fmt):
    query = FORMS[form](dataset)
    first = client.queries.query(query, fmt=fmt)
    assert ids(first["data"]) == list("654")
    assert ids(client.queries.query(query, fmt=fmt, cursor=first["cursor"])["data"]) == list("321")

    rows = client.queries.iterate(query, fmt=fmt)
    assert len(backend.requests("btql")) == 2
    assert [ids(items) for items in rows.pages()] == [list("654"), list("321"), ["0"]]
    assert len(backend.requests("btql")) == 6
    assert query == FORMS[form](dataset)


def test_only_what_was_given_is_sent(client, backend):
    backend.fault("btql", page([]), times=2)
    client.queries.query("q")
    list(
        client.queries.iterate("limit: 1", version="5", audit_log=False, tz_offset=0, extra_body={"query_source": "me"})
    )
    assert [request.json() for request in backend.requests()] == [
        {"query": "q"},
        {"query": "limit: 1", "version": "5", "audit_log": False, "tz_offset": 0, "query_source": "me"},
    ]


def test_versions_of_a_row(client, dataset):
    version = client.queries.query(tree(dataset))["data"][0]["_xact_id"]
    client.datasets.post_dataset_id_insert(dataset, body={"events": [{"id": "0", "input": "new"}]})

    def inputs(**options):
        return [row["input"] for row in client.queries.iterate(tree(dataset), **options) if row["id"] == "0"]

    assert inputs() == ["new"]
    assert inputs(version=version) == [0]


def test_the_audit_log_keeps_every_entry_of_a_row(client, backend):
    backend.fault("btql", page("a", "x"), page("a", "y"), page([]))
    assert ids(client.queries.iterate(tree("d"), audit_log=True)) == list("aa")


def test_writing_while_reading_repeats_no_id(client, dataset):
    read = []
    for row in client.queries.iterate(tree(dataset)):
        read.append(row["id"])
        client.datasets.post_dataset_id_insert(dataset, body={"events": [{"id": row["id"], "input": "new"}]})
    assert read == NEWEST_FIRST


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (tree("d"), "aab"),
        ("SELECT id, input AS identity FROM dataset('d') WHERE input = 'x as id'", "aab"),
        (tree("d", select=[{"alias": "id", "expr": {"op": "ident", "name": ["id"]}}]), "aab"),
        (tree("d", select=[{"alias": "id", "expr": {"op": "ident", "name": ["metadata", "user"]}}]), "aaab"),
        ("SELECT metadata.user AS id FROM dataset('d')", "aaab"),
        ('select: metadata.user as "id" | from: dataset("d")', "aaab"),
        (tree("d", "e"), "aaab"),
        ("SELECT * FROM dataset('d', 'e')", "aaab"),
        ("SELECT * FROM dataset('d', shape => 'traces')", "aab"),
    ],
)
def test_a_repeated_id_is_dropped_only_where_it_means_an_older_version(client, backend, query, expected):
    backend.fault("btql", page("aa", "x"), page("ab", "y"), page([]))
    assert ids(client.queries.iterate(query)) == list(expected)


def test_rows_without_a_text_id_are_all_kept(client, backend):
    rows = [{"n": 1}, {"id": None}, {"id": ["unhashable"]}]
    backend.fault("btql", *(Status(200, body={"data": rows, "cursor": cursor}) for cursor in ("x", None)))
    assert list(client.queries.iterate("q")) == rows * 2


@pytest.mark.parametrize(
    ("query", "following"),
    [
        ("SELECT * FROM t('d') LIMIT 9; -- all\n", "SELECT * FROM t('d') LIMIT 9 OFFSET 'a+/b'"),
        ("/* note: */ select * from t('d')", "/* note: */ select * from t('d') OFFSET 'a+/b'"),
        ("SELECT * FROM t('d') OFFSET 'old'", "SELECT * FROM t('d') OFFSET 'a+/b'"),
        ("SELECT * FROM (SELECT 1 OFFSET 2)", "SELECT * FROM (SELECT 1 OFFSET 2) OFFSET 'a+/b'"),
        ("select: *\r\nfrom: t('d') // all", "select: *\r\nfrom: t('d') | cursor: 'a+/b'"),
        ("from: t('d') | cursor: 'old' | select: *", "from: t('d') | cursor: 'a+/b' | select: *"),
        ("filter: a = 'it\\'s -- cursor: 1'", "filter: a = 'it\\'s -- cursor: 1' | cursor: 'a+/b'"),
        ({"limit": 9, "cursor": "old"}, {"limit": 9, "cursor": "a+/b"}),
    ],
)
def test_the_cursor_goes_inside_the_query(client, backend, query, following):
    backend.fault("btql", page([]))
    client.queries.query(query, cursor="a+/b")
    assert backend.requests()[0].json()["query"] == following


@pytest.mark.parametrize(
    ("query", "sent"),
    [
        ("SELECT * FROM t('limit 5') ORDER BY a;", "SELECT * FROM t('limit 5') ORDER BY a LIMIT 1000"),
        ("SELECT * FROM (SELECT 1 LIMIT 5) OFFSET 'c'", "SELECT * FROM (SELECT 1 LIMIT 5) LIMIT 1000 OFFSET 'c'"),
        ("select: a | sort: a -- limit: 5", "select: a | sort: a | limit: 1000"),
        ({"sort": []}, {"sort": [], "limit": 1000}),
    ],
)
def test_a_query_without_a_limit_gets_one_so_that_a_cut_is_noticed(client, backend, query, sent):
    backend.fault("btql", page(map(str, range(1000))))
    with pytest.raises(BraintrustPaginationError, match="filled its limit of 1000 rows"):
        list(client.queries.iterate(query))
    assert [request.json()["query"] for request in backend.requests()] == [sent]


@pytest.mark.parametrize("query", [tree("d"), "SELECT * FROM t('d') ORDER BY a LIMIT 3", "sort: a | limit: 3"])
def test_a_full_page_without_a_cursor_does_not_pass_for_the_whole_result(client, backend, query):
    backend.fault("btql", page("ab"), page("abc"))
    assert ids(client.queries.iterate(query)) == list("ab")
    rows = client.queries.iterate(query)
    assert ids(islice(rows, 3)) == list("abc")
    with pytest.raises(BraintrustPaginationError, match="filled its limit of 3 rows"):
        next(rows)
    assert len(backend.requests()) == 2


def test_a_failure_carries_the_cursor(client, backend, dataset):
    backend.fault("btql", None, Status(400))
    with pytest.raises(BraintrustHTTPError) as failure:
        list(client.queries.iterate(tree(dataset)))
    assert ids(client.queries.iterate(tree(dataset), cursor=failure.value.cursor)) == list("3210")


def test_the_rate_limit_is_waited_out(client, backend, dataset, waits):
    backend.fault("btql", None, Status(429, {"retry-after": "59.9"}), Status(429, {"retry-after": "0.381"}))
    assert ids(client.queries.iterate(tree(dataset))) == NEWEST_FIRST
    assert waits == [pytest.approx(59.9, abs=1), pytest.approx(0.381, abs=1)]
    assert len(backend.requests("btql")) == 6


def test_jsonl_lines_end_only_at_a_newline(client, backend):
    backend.fault("btql", Status(200, body='{"a":"x\u2028y\x85"}\r\n\r\n{"a":2}'.encode()), Status(200, body=b""))
    assert client.queries.query("q", fmt="jsonl") == {"data": [{"a": "x\u2028y\x85"}, {"a": 2}]}
    assert client.queries.query("q", fmt="jsonl") == {"data": []}


def test_jsonl_cursor_survives_a_redirect_to_storage(client, backend):
    with LocalBraintrust() as storage:
        storage.fault("*", Status(200, body=gzip.compress(b'{"id":"big"}\n')))
        backend.fault("btql", Status(303, {"location": f"{storage.url}/page", "x-bt-cursor": "next"}))
        assert client.queries.query("q", fmt="jsonl") == {"data": [{"id": "big"}], "cursor": "next"}


@pytest.mark.parametrize(
    ("fmt", "body"),
    [("json", b"{}"), ("json", b"[]"), ("json", b'{"data":[1]}'), ("jsonl", b'{"a":1}\n{"a"'), ("jsonl", b"<html>")],
)
def test_an_answer_that_is_not_rows_raises(client, backend, fmt, body):
    backend.fault("btql", Status(200, body=body))
    with pytest.raises(BraintrustJSONDecodeError) as failure:
        list(client.queries.iterate("q", fmt=fmt))
    assert failure.value.response_body == body.decode()


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        (None, {}, "must be BTQL text or a syntax tree"),
        (" ", {}, "query is empty"),
        ("q", {"fmt": "parquet"}, "fmt must be 'json' or 'jsonl'"),
        ("q", {"cursor": "x' OR '1"}, "cursor must be a token"),
        ("q", {"extra_body": {"fmt": "jsonl"}}, r"extra_body cannot hold \['fmt'\]"),
        ("limit: 0", {}, "must be at least 1"),
    ],
)
def test_wrong_use_is_refused_before_any_request(client, backend, query, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        list(client.queries.iterate(query, **options))
    assert backend.requests() == []
