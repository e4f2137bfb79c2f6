import dataclasses
import datetime
import decimal
import enum
import pathlib
import types
import uuid

import braintrust


@dataclasses.dataclass
class Point:
    x: int
    y: int | None = None


class Colour(enum.Enum):
    RED = "red"


class Size(int, enum.Enum):
    BIG = 3


class Model:
    def model_dump(self, exclude_none=False, **options):
        return {"a": 1} if exclude_none else {"a": 1, "b": None}


class Opaque:
    def __str__(self):
        return "opaque"


logger = braintrust.init_logger("shop")
cycle = {}
cycle["self"] = cycle
deep = "bottom"
for _ in range(120):
    deep = [deep]
values = {
    "floats": [float("nan"), float("inf"), float("-inf"), 0.1, 1e300],
    "containers": [(1, 2), {3}, types.MappingProxyType({1: 2, None: 3, (4, 5): 6})],
    "frozenset": frozenset([1]),
    "dataclass": Point(1),
    "model": Model(),
    "datetime": datetime.datetime(2024, 1, 2, 3, 4, 5),
    "date": [datetime.date(2024, 1, 2), datetime.time(3, 4), datetime.timedelta(seconds=5)],
    "bytes": b"ab",
    "enum": Colour.RED,
    "int enum": Size.BIG,
    "as text": [uuid.UUID(int=1), decimal.Decimal("1.50"), pathlib.PurePosixPath("/a"), KeyError("k"), Opaque()],
    "text": 'é 漢 😀 "quoted" \\ \n \u2028',
    "cycle": cycle,
    "deep": deep,
    "handles": [
        logger,
        braintrust.NOOP_SPAN,
        braintrust.init_dataset("shop"),
        braintrust.init("shop", set_current=False),
    ],
}
for name, value in values.items():
    logger.log(input=name, output=value)
logger.log(input="metadata of a dataclass", metadata=Point(1))
braintrust.flush()
