"""A dataset stores a value whole or refuses it, and its rows can be copied as they are."""

import contextlib
import datetime
import decimal
import pathlib
import re
import sqlite3
import uuid

import pydantic
import pytest

import braintrust
from braintrust.api import BraintrustOpenApiClient
from braintrust.testing import LocalBraintrust
from value_paths import inserted, logged


class Broken(dict):
    def keys(self):
        raise OSError

    __iter__ = keys


cycle = []
cycle.append(cycle)
deep = []
for _ in range(100):
    deep = [deep]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (object(), "is of type object"),
        ((n for n in ()), "is of type generator"),
        (pydantic.SecretStr("s"), "is of type SecretStr"),
        (braintrust.NOOP_SPAN, "is of type"),
        ({object(): 1}, "is of type object"),
        ({1: "a", "1": "b"}, "has two keys"),
        (cycle, "contains itself"),
        (deep, "is nested more than 96 deep"),
        (range(10**9), "is too large"),
        (Broken(a=1), "could not be read"),
    ],
)
def test_a_value_that_would_be_lost_is_refused_by_a_dataset_but_not_by_a_log(braintrust_local, value, reason):
    dataset = braintrust.init_dataset("p")
    for field in ("input", "expected", "metadata"):
        for write in (dataset.insert, dataset.update):
            with pytest.raises(ValueError, match=re.escape(f"{field}['a'][1]") + f".*{reason}"):
                write(id="row", **{field: {"a": [1, value]}})
    assert list(dataset) == []
    assert logged(braintrust_local, value)


def test_values_whose_text_is_exact_are_stored(braintrust_local):
    values = [decimal.Decimal("1.10"), uuid.UUID(int=1), pathlib.PurePosixPath("/a"), datetime.timedelta(1), 1j]
    assert inserted({"api_key": values}) == {"api_key": list(map(str, values))}


@pytest.mark.parametrize("copy", [lambda to, row: to.insert(row), lambda to, row: to.insert(**row)])
def test_a_row_that_was_read_can_be_inserted_as_it_is(braintrust_local, copy):
    source = braintrust.init_dataset("p", "source")
    source.insert(id="a", input={"file": b"\xff\0"}, expected=2, tags=["t"], metadata={"m": 1})
    (row,) = source
    with LocalBraintrust() as elsewhere:
        far = braintrust.init_dataset("p", "far", app_url=elsewhere.url, api_key=elsewhere.api_key)
        for target in (braintrust.init_dataset("q", "near"), far):
            assert copy(target, row) == "a"
            (got,) = target
            assert (got["expected"], got["tags"], got["metadata"]) == (2, ["t"], {"m": 1})
            assert (got["dataset_id"], got["input"]["file"].data) == (target.id, b"\xff\0")
    assert len(list(source)) == 1


def test_the_rest_client_inserts_a_row_that_was_read(braintrust_local):
    source, target = (braintrust.init_dataset("p", name) for name in ("source", "target"))
    source.insert(id="a", input=b"\xff", tags=["t"])
    (row,) = source
    with BraintrustOpenApiClient(api_url=braintrust_local.url) as api:
        (event,) = api.datasets.post_dataset_id_fetch(source.id, body={})["events"]
        api.datasets.post_dataset_id_insert(target.id, body={"events": [event, {**row, "id": "b"}]})
    assert sorted((got["id"], got["input"].data, got["tags"]) for got in target) == [
        (id, b"\xff", ["t"]) for id in "ab"
    ]


def test_a_misspelt_argument_is_still_an_error(braintrust_local):
    with pytest.raises(TypeError, match="expcted"):
        braintrust.init_dataset("p").insert(input=1, expcted=2)


def test_a_database_row_keeps_columns_of_the_same_name(braintrust_local):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        row = connection.execute('select 1 id, 2 id, 3 "id.1", 4 id').fetchone()
    assert inserted(row) == {"id": 1, "id.1": 2, "id.1.1": 3, "id.2": 4}
