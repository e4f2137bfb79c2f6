"""BTQL expressions, compiled from their tree form to functions of a row."""

import operator
from collections.abc import Callable, Collection
from typing import Any

from braintrust._local.http_types import Json, Refusal, encode, unknown_name, unsupported

from .row_writes import is_number
from .validation import items, required

Expression = Callable[[Json], Any]


def _comparable(left: Any, right: Any) -> bool:
    return type(left) is type(right) or (is_number(left) and is_number(right))


def _equal(left: Any, right: Any) -> bool:
    return _comparable(left, right) and bool(left == right)


def ordering(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def checked(left: Any, right: Any) -> Any:
        if not _comparable(left, right) or isinstance(left, dict | list):
            raise unsupported(f"BTQL's ordering of {encode(left)[:40]} and {encode(right)[:40]}")
        return compare(left, right)

    return checked


def _arithmetic(calculate: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def checked(left: Any, right: Any) -> Any:
        if not (is_number(left) and is_number(right)):
            raise unsupported("BTQL arithmetic on anything but numbers")
        return calculate(left, right)

    return checked


def _contains(item: Any, values: Any) -> bool:
    if not isinstance(values, list):
        raise Refusal(400, "The right side of `in` must be a list")
    return any(_equal(item, value) for value in values)


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "eq": _equal,
    "ne": lambda left, right: not _equal(left, right),
    "in": _contains,
    **{name: ordering(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
    **{name: _arithmetic(getattr(operator, name)) for name in ("add", "sub")},
}


def _field(path: list[str], columns: Collection[str]) -> Expression:
    if path == ["name"] and "span_attributes" in columns:
        path = ["span_attributes", "name"]
    if not path or path[0] not in columns:
        raise unknown_name("BTQL column", "".join(path[:1]), columns)

    def read(value: Any) -> Any:
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    return read


def operands(node: Json) -> list[Json]:
    return items(node, "children") or [required(node, "left", dict), required(node, "right", dict)]


def _logical(parts: list[Expression], decisive: bool) -> Expression:
    def evaluate(row: Json) -> bool | None:
        values = [part(row) for part in parts]
        if any(value is decisive for value in values):
            return decisive
        return None if None in values else not decisive

    return evaluate


def compile_expression(node: Json, columns: Collection[str]) -> Expression:
    """As in SQL, an operation on null gives null."""
    op = required(node, "op")
    if op == "literal":
        return lambda row: node.get("value")
    if op == "ident":
        return _field(items(node, "name", str), columns)
    if op in ("and", "or"):
        return _logical([compile_expression(part, columns) for part in operands(node)], decisive=op == "or")
    if op in ("not", "isnull", "isnotnull"):
        inner = compile_expression(required(node, "expr", dict), columns)
        if op == "not":
            return lambda row: None if (value := inner(row)) is None else not value
        return lambda row: (inner(row) is None) == (op == "isnull")
    if op not in _BINARY:
        raise unsupported(f"the BTQL operator or function {encode(node)[:80]}")
    if op in ("eq", "ne") and node.get("right") == {"op": "literal", "value": None}:
        return compile_expression({"op": "isnull" if op == "eq" else "isnotnull", "expr": node.get("left")}, columns)
    left, right = (compile_expression(required(node, side, dict), columns) for side in ("left", "right"))

    def evaluate(row: Json) -> Any:
        first, second = left(row), right(row)
        return None if first is None or second is None else _BINARY[op](first, second)

    return evaluate
