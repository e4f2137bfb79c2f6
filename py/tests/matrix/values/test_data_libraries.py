"""Tables, arrays and declared classes of the real libraries keep their data."""

import datetime

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
import pydantic.v1
import pytest
from google.protobuf import descriptor_pb2, json_format, struct_pb2

from braintrust import Prompt
from value_paths import captured, inserted, logged

RECORDS = [{"a": 1, "b": "x"}, {"a": None, "b": None}]
COLUMNS = {"a": [1, None], "b": ["x", None]}
CASES = {
    "frame": (pd.DataFrame(COLUMNS), RECORDS),
    "nullable frame": (pd.DataFrame(COLUMNS).convert_dtypes(), RECORDS),
    "filtered frame": (pd.DataFrame({"a": [1, 2, 3]}).query("a != 2"), [{"a": 1}, {"a": 3}]),
    "labelled frame": (pd.DataFrame({"a": [1]}, index=["r"]), [{"index": "r", "a": 1}]),
    "grouped": (
        pd.DataFrame({"k": [7], "j": [8], "a": [1]}).groupby(["k", "j"]).sum(),
        [{"k": 7, "j": 8, "a": 1}],
    ),
    "repeated columns": (pd.DataFrame([[1, 2]], columns=["a", "a"]), [{"a": 1, "a.1": 2}]),
    "large integers": (pd.DataFrame({"a": [2**60 + 1], "b": [0.5]}), [{"a": 2**60 + 1, "b": 0.5}]),
    "times": (pd.DataFrame({"t": pd.to_datetime(["2024-01-02", None])}), [{"t": "2024-01-02T00:00:00"}, {"t": None}]),
    "nested cells": (pd.DataFrame({"v": [np.array([1, 2]), [3]]}), [{"v": [1, 2]}, {"v": [3]}]),
    "series": (pd.Series({"q": "why", "n": np.nan}), {"q": "why", "n": None}),
    "counts": (pd.Series([5, 5, 7]).value_counts(), {"5": 2, "7": 1}),
    "counts of rows": (pd.DataFrame({"k": ["a", "a"]}).value_counts(), {"a": 2}),
    "repeated arrow columns": (pa.table([[1], [2]], names=["a", "a"]), [{"a": 1, "a.1": 2}]),
    "unlabelled series": (pd.Series([1.5, None]), [1.5, None]),
    "repeated labels": (pd.Series([1, 2], index=[0, 0]), [{"index": 0, "value": 1}, {"index": 0, "value": 2}]),
    "missing": ([pd.NA, pd.NaT, np.datetime64("NaT"), np.ma.masked], [None] * 4),
    "pandas arrays": ([pd.Categorical(["a", None]), pd.Index([1]), pd.array([1, None])], [["a", None], [1], [1, None]]),
    "pandas scalars": ([pd.Period("2024-01"), pd.Timedelta(seconds=1)], ["2024-01", "0 days 00:00:01"]),
    "polars": ([pl.DataFrame(COLUMNS), pl.Series([datetime.date(2024, 1, 2), None])], [RECORDS, ["2024-01-02", None]]),
    "arrow": ([pa.table(COLUMNS), pa.array([1, None])], [RECORDS, [1, None]]),
    "array": (np.arange(2000).reshape(2, -1), [list(range(1000)), list(range(1000, 2000))]),
    "scalars": (
        [np.float32(0.5), np.bool_(1), np.str_("s"), np.longdouble(2), np.int8(1)],
        [0.5, True, "s", 2, 1],
    ),
    "numpy times": (np.array(["2024-01-02"], "datetime64[ns]"), ["2024-01-02T00:00:00.000000000"]),
    "structured": (np.array([(1, 0.5)], [("a", "i4"), ("b", "f4")]), [{"a": 1, "b": 0.5}]),
    "masked": (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
    "attrs": (attrs.make_class("A", ["x", "_y"], slots=True)(1, (2,)), {"x": 1, "_y": [2]}),
    "protobuf": (
        descriptor_pb2.FieldDescriptorProto(json_name="n", number=3, type="TYPE_BOOL"),
        {"json_name": "n", "number": 3, "type": "TYPE_BOOL"},
    ),
    "protobuf struct": (json_format.ParseDict({"a": [1, None]}, struct_pb2.Struct()), {"a": [1, None]}),
    "repeated field": (descriptor_pb2.FileDescriptorProto(dependency=["a"]).dependency, ["a"]),
    "url": (pydantic.HttpUrl("http://h/p"), "http://h/p"),
    "url with several hosts": (pydantic.PostgresDsn("postgres://a,b/x"), "postgres://a,b/x"),
    "root model": (pydantic.RootModel[list[int]]([1]), [1]),
}


def test_each_value_is_stored_whole(braintrust_local):
    values, expected = ({name: case[side] for name, case in CASES.items()} for side in (0, 1))
    assert logged(braintrust_local, values) == expected
    assert captured(braintrust_local, values) == expected
    assert inserted(values) == expected


def test_a_lazy_frame_is_not_collected(braintrust_local):
    assert logged(braintrust_local, pl.LazyFrame(COLUMNS)) == "<LazyFrame>"
    with pytest.raises(ValueError, match="input is a lazy LazyFrame"):
        inserted(pl.LazyFrame(COLUMNS))


def test_a_column_of_credentials_is_redacted(braintrust_local):
    assert captured(braintrust_local, pd.DataFrame({"password": ["x"]})) == [{"password": "<redacted>"}]


def test_hidden_fields_are_left_out_of_logs(braintrust_local):
    @attrs.define
    class Settings:
        name: str
        code: str = attrs.field(repr=False)
        pin: str = attrs.field(repr=lambda pin: "***")

    class Old(pydantic.v1.BaseModel):
        name: str
        code: str = pydantic.v1.Field(repr=False)

    @pydantic.dataclasses.dataclass
    class Checked:
        name: str
        code: str = pydantic.Field(repr=False)

    values = [Settings("n", "c", "p"), Old(name="n", code="c"), Checked("n", "c")]
    assert logged(braintrust_local, values) == [{"name": "n"}] * 3
    assert [row["code"] for row in inserted(values)] == ["c"] * 3


@pytest.mark.parametrize(
    ("template", "value", "text"),
    [
        ("{{#x}}{{b}};{{/x}}", pd.DataFrame(COLUMNS), "x;;"),
        ("{{#x}}{{b}};{{/x}}", pl.DataFrame(COLUMNS), "x;;"),
        ("{{x.b}}", pd.DataFrame(COLUMNS), '["x",null]'),
        ("{{x.name}} {{#x}}{{size}}{{/x}}", pd.DataFrame({"name": ["Ann"], "size": ["L"]}).iloc[0], "Ann L"),
        ("{{x.0}} of {{x.length}}", np.array([5, 6]), "5 of 2"),
        *(("{{#x}}yes{{/x}}{{^x}}no{{/x}}", false, "no") for false in (np.False_, np.int64(0), np.float32("nan"))),
    ],
)
def test_a_prompt_reads_them_as_data(template, value, text):
    data = {"prompt": {"type": "completion", "content": template}, "options": {"model": "m"}}
    assert Prompt.from_prompt_data("p", data).build(x=value, strict=True)["prompt"] == text
