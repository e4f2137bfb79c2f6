"""No value gives invalid JSON or costs another row."""

import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import types
import uuid

import pydantic
import pytest
from hypothesis import given, strategies as st

import braintrust
from braintrust._rows.values import Snapshot, encode


@dataclasses.dataclass
class Point:
    x: int
    _y: object = None


class Model(pydantic.BaseModel):
    a: int
    b: int | None = None


class Colour(enum.Enum):
    RED = ("r", 1)


class Unprintable:
    def __repr__(self):
        raise RuntimeError


class Array:
    dtype = "float32"

    def tolist(self):
        return [0.5]


class BrokenMapping(dict):
    def keys(self):
        raise OSError

    __iter__ = keys


def nested(depth, leaf):
    return leaf if depth == 0 else [nested(depth - 1, leaf)]


cycle = {"a": []}
cycle["a"].append(cycle)
shared = [1]
CASES = {
    "not finite": ([float("nan"), float("inf"), -float("inf")], ["NaN", "Infinity", "-Infinity"]),
    "containers": (((1,), {2}, types.MappingProxyType({"a": 1})), [[1], [2], {"a": 1}]),
    "keys": ({1: 1, None: 2, (1, 2): 3, Colour: 4}, {"1": 1, "None": 2, "(1, 2)": 3, "<enum 'Colour'>": 4}),
    "dataclass": (Point(1), {"x": 1, "_y": None}),
    "model": (Model(a=1), {"a": 1}),
    "model class": (Model, Model.model_json_schema()),
    "datetime": (datetime.datetime(2024, 1, 2, 3, 4, 5), "2024-01-02T03:04:05"),
    "enum": ([Colour.RED, braintrust.SpanTypeAttribute.LLM], [["r", 1], "llm"]),
    "text": (
        [b"ab", decimal.Decimal("1.5"), pathlib.PurePosixPath("/a"), KeyError("k")],
        ["ab", "1.5", "/a", "'k'"],
    ),
    "uuid": (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    "array": (Array(), [0.5]),
    "cycle": (cycle, {"a": ["<circular reference>"]}),
    "shared": ([shared, shared], [[1], [1]]),
    "deepest": (nested(96, 1), nested(96, 1)),
    "too deep": (nested(500, 1), nested(96, "<max depth exceeded>")),
    "surrogates": ({"k\ud800": "a\udc00b \ud83d\ude00"}, {"k\ufffd": "a\ufffdb 😀"}),
    "line breaks": ("a\nb\r\u2028\0", "a\nb\r\u2028\0"),
    "long integer": (2**70, 2**70),
    "huge integer": (10**5000, "1" + "0" * 5000),
    "unprintable": (Unprintable(), "<unprintable Unprintable>"),
    "broken": (BrokenMapping(a=1), "<BrokenMapping could not be logged: OSError>"),
    "span": (braintrust.NOOP_SPAN, "<span>"),
}


def test_every_kind_of_value_arrives_as_documented(backend):
    logger = braintrust.init_logger("p")
    handles = [logger, braintrust.init("p"), braintrust.init_dataset("p")]
    cases = {**CASES, "handles": (handles, ["<logger>", "<experiment>", "<dataset>"])}
    for name, (value, _) in cases.items():
        logger.log(id=name, input=value)
    assert logger.flush().ok
    assert {row["id"]: row["input"] for row in backend.rows()} == {name: case[1] for name, case in cases.items()}


def test_values_are_copied_when_they_are_logged(backend):
    value = {"list": [1]}
    braintrust.init_logger("p").log(input=value)
    value["list"].append(2)
    braintrust.flush()
    assert backend.rows()[0]["input"] == {"list": [1]}


def test_a_value_that_is_exponentially_large_is_cut_off(monkeypatch):
    monkeypatch.setattr("braintrust._rows.values.MAX_CONTAINERS", 1000)
    value = []
    for _ in range(80):
        value = [value, value]
    assert b"<max size exceeded>" in encode(Snapshot().copy(value))


def refuse(constant):
    pytest.fail(f"{constant} is not JSON")


texts = st.text(st.characters(exclude_categories=()))
leaves = st.none() | st.floats() | st.integers() | texts | st.binary() | st.decimals() | st.datetimes()


@given(st.recursive(leaves, lambda v: st.lists(v) | st.dictionaries(texts | st.integers(), v), max_leaves=8))
def test_any_value_becomes_one_line_of_strict_json(value):
    data = encode(Snapshot().copy(value))
    json.dumps(json.loads(data.decode(), parse_constant=refuse), ensure_ascii=False).encode()
    assert b"\n" not in data


def test_masking_sees_each_field_of_every_kind_of_row_and_spares_the_caller_s_data(backend):
    def mask(value):
        if isinstance(value, dict) and "password" in value:
            value["password"] = "***"
        return value

    braintrust.set_masking_function(mask)
    secret = {"password": "hunter2"}
    logger = braintrust.init_logger("p")
    row_id = logger.log(input=secret, output=secret, metadata=secret)
    logger.log_feedback(row_id, expected=secret, comment="fine", metadata=secret)
    with logger.start_span() as span:
        span.log(output=secret)
    braintrust.init_dataset("p").insert(input=secret)
    braintrust.flush()
    sent = b"".join(request.body for request in backend.requests("logs3"))
    assert b"hunter2" not in sent and sent.count(b"***") >= 6
    assert secret == {"password": "hunter2"}


def test_a_failing_mask_withholds_the_value(backend):
    def mask(value):
        raise KeyError(value)

    braintrust.set_masking_function(mask)
    braintrust.init_logger("p").log(input="hunter2", metadata={"a": "hunter2"}, scores={"hunter2": 1}, tags=["t"])
    braintrust.flush()
    (row,) = backend.rows()
    assert "hunter2" not in json.dumps(row)
    assert row["input"] == "ERROR: Failed to mask field 'input' - KeyError"
    assert "'metadata'" in row["metadata"]["error"] and "'scores'" in row["error"] and "'tags'" in row["tags"][0]
