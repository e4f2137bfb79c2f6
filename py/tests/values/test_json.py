"""No value gives invalid JSON or costs another row."""

import array
import collections
import dataclasses
import datetime
import decimal
import enum
import json
import os
import pathlib
import subprocess
import sys
import types
import uuid

import msgspec
import pydantic
import pytest
from hypothesis import given, strategies as st

import braintrust
from braintrust._rows import ids
from braintrust._rows.encoding import encode_row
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
    "named tuple": (collections.namedtuple("Pair", "a b")(1, 2), {"a": 1, "b": 2}),
    "struct": (msgspec.defstruct("S", ["a", "b"])(float("nan"), msgspec.UNSET), {"a": "NaN"}),
    "collections": (
        [collections.deque([1]), frozenset("cab"), range(2), {"k": 1}.keys(), array.array("i", [3])],
        [[1], ["a", "b", "c"], [0, 1], ["k"], [3]],
    ),
    "sets of other things": (
        [{"b", None, "a", 1, "c"}, {("c", 1), ("b", 2), ("a", 3), ("d", None)}],
        [["a", "b", "c", 1, None], [["a", 3], ["b", 2], ["c", 1], ["d", None]]],
    ),
    "namespace": (types.SimpleNamespace(a=1), {"a": 1}),
    "keys that collide": ({1: "a", "1": "b", b"k": "c"}, {"1 (0)": "a", "1": "b", "k": "c"}),
    "key of a subclass": ({type("Name", (str,), {})("k"): 1, braintrust.SpanTypeAttribute.LLM: 2}, {"k": 1, "llm": 2}),
    "vector": ([0.5] * 40 + [float("nan")], [0.5] * 40 + ["NaN"]),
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


def test_every_kind_of_value_arrives_as_documented(braintrust_local):
    logger = braintrust.init_logger("p")
    handles = [logger, braintrust.init("p"), braintrust.init_dataset("p")]
    cases = {**CASES, "handles": (handles, ["<logger>", "<experiment>", "<dataset>"])}
    for name, (value, _) in cases.items():
        logger.log(id=name, input=value)
    assert logger.flush().ok
    assert {row["id"]: row["input"] for row in braintrust_local.rows()} == {
        name: case[1] for name, case in cases.items()
    }


def test_values_are_copied_when_they_are_logged(braintrust_local):
    value = {"list": [1]}
    braintrust.init_logger("p").log(input=value)
    value["list"].append(2)
    braintrust.flush()
    assert braintrust_local.rows()[0]["input"] == {"list": [1]}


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


json_data = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | texts | st.lists(st.floats(), min_size=33, max_size=34),
    lambda v: st.lists(v) | st.dictionaries(texts | st.integers() | st.none(), v),
    max_leaves=8,
)


@given(json_data)
def test_data_that_is_encoded_without_a_copy_gives_the_same_json(value):
    assert encode_row({"input": value}, None)[0] == encode({"input": Snapshot().copy(value)})


def test_a_value_that_shares_its_containers_is_not_walked_for_ever(monkeypatch):
    monkeypatch.setattr("braintrust._rows.values.MAX_CONTAINERS", 1000)
    monkeypatch.setattr("braintrust._rows.plain._ROOM", 1000)
    value = []
    for _ in range(80):
        value = [value, value]
    assert b"<max size exceeded>" in encode_row({"input": value}, None)[0]


def test_binary_bytes_become_attachments(braintrust_local):
    png, zeros = b"\x89PNG\r\n\x1a\n\0", bytes(4)
    experiment = braintrust.init("p", metadata={"logo": png})
    experiment.log(input=[png, bytearray(zeros), "é".encode()], scores={})
    image, other, text = next(iter(experiment))["input"]
    assert (image.data, image.reference["content_type"], other.data, text) == (png, "image/png", zeros, "é")
    assert experiment.data["metadata"] == {"logo": "data:image/png;base64,iVBORw0KGgoA"}


def test_metrics_that_were_not_measured_are_left_out(braintrust_local):
    braintrust.init_logger("p").log(metrics={"tokens": 3, "cached": None, "cost": float("nan"), "end": None})
    (row,) = braintrust_local.rows()
    assert row["metrics"].keys() == {"tokens", "start", "end", "duration"}


def test_a_score_within_rounding_of_its_range_is_clamped(braintrust_local):
    logger = braintrust.init_logger("p")
    logger.log(scores={"high": 1.0000001, "low": -1e-9, "yes": True})
    assert braintrust_local.rows()[0]["scores"] == {"high": 1, "low": 0, "yes": 1}
    with pytest.raises(ValueError, match="score 'high'"):
        logger.log(scores={"high": 1.0001})


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"])
def test_ids_repeat_neither_after_a_seed_nor_in_a_fork(fork):
    program = f"""
import ctypes, os, random, time
from braintrust._rows import ids
time.time_ns = lambda: 0
for _ in range(2):
    random.seed(1)
    print(ids.new_uuid(), flush=True)
child = {fork}()
os.write(1, " ".join([ids.new_uuid(), *ids.new_span_ids(False, None, 0), ""]).encode())
child and os.wait()
"""
    made = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert len(set(made)) == len(made) == 10
    assert uuid.UUID(made[0]).version == 4 and sorted(map(len, made)) == [16, 16, 32, 32, *[36] * 6]


@pytest.mark.parametrize("fraction", [2**-19, 2**-7, 0.5])
def test_a_timestamp_keeps_its_leading_zeros(fraction):
    parsed = datetime.datetime.fromisoformat(ids.timestamp(1_700_000_000 + fraction))
    assert parsed.timestamp() == pytest.approx(1_700_000_000 + fraction, abs=2e-6)
