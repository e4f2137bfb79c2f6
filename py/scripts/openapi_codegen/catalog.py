"""Every type that the client needs, each with a name of its own.

Inline records are named here, after the path that leads to them. datamodel-code-generator would number them
(`Config7`), and one new schema upstream would then rename its neighbours.
"""

import keyword
import re
from collections.abc import Iterable, Iterator

from .config import CodegenError, Json
from .naming import Namespace, pascal_case
from .shapes import NULL, Shapes, reference, referenced_name, union, variants

TYPING_NAMES = ("Any", "Literal", "Mapping", "NotRequired", "Optional", "Sequence", "TypeAlias", "TypedDict", "Union")
_ANY_OBJECT: Json = {"type": "object", "additionalProperties": {}}


class Catalog:
    def __init__(self, shapes: Shapes) -> None:
        self.types: dict[str, Json] = {}
        self._shapes = shapes
        self._names = Namespace((*TYPING_NAMES, "Operation", "RetryMode", "Service"))
        self._components: set[str] = set()

    def add(self, shape: Json, name: str, source: str) -> Json:
        """Register what a shape needs, and return it with each record replaced by a reference."""
        if "$ref" in shape:
            return self._use_component(referenced_name(shape))
        if "anyOf" in shape:
            options = variants(shape)
            labels = _labels(options)
            return union([self.add(one, name + label, source) for one, label in zip(options, labels, strict=True)])
        if "items" in shape:
            return {**shape, "items": self.add(self._or_as_fetched(shape["items"]), f"{name}Item", source)}
        if "additionalProperties" in shape:
            return {**shape, "additionalProperties": self.add(shape["additionalProperties"], f"{name}Value", source)}
        if "properties" not in shape:
            return shape
        # A TypedDict would make type checkers reject the caller's own keys, in `metadata` for one.
        return _ANY_OBJECT if shape["open"] else self.define(shape, name, source)

    def define(self, shape: Json, name: str, source: str) -> Json:
        """Give a shape the name, whatever its form."""
        if not re.fullmatch("[A-Z][A-Za-z0-9]*", name) or keyword.iskeyword(name):
            raise CodegenError(f"{source} cannot become the Python type {name!r}: use a capital, letters and digits")
        self._names.claim(name, source)
        if record := _sole_record(shape):
            properties = {
                key: self.add(value, name + pascal_case(key), f"{source}.{key}")
                for key, value in record["properties"].items()
            }
            self.types[name] = {"type": "object", "properties": properties, "required": record["required"]}
        else:
            self.types[name] = self.add(
                shape, name if "anyOf" not in shape or _tagged(shape) else f"{name}Object", source
            )
        return _use(name, shape)

    def _or_as_fetched(self, item: Json) -> Json:
        """Where a list of `InsertX` is taken, so is the `X` that a read gave. TypedDicts do not convert unless told."""
        name = referenced_name(item) if "$ref" in item else ""
        fetched = name.removeprefix("Insert")
        return union([item, reference(fetched)]) if fetched != name and self._shapes.has(fetched) else item

    def _use_component(self, name: str) -> Json:
        shape = self._shapes.named(name)
        if name not in self._components:
            self._components.add(name)
            self._shapes.expanded(reference(name))  # refuses an alias of itself
            self.define(shape, name, f"schema {name}")
        return _use(name, shape)

    def reachable(self, shapes: Iterable[Json]) -> set[str]:
        found: set[str] = set()
        pending = [name for shape in shapes for name in mentions(shape)]
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += mentions(self.types[name])
        return found


def mentions(shape: Json) -> Iterator[str]:
    """The names that a shape refers to directly."""
    if "$ref" in shape:
        yield referenced_name(shape)
    inner = [shape[key] for key in ("items", "additionalProperties") if key in shape]
    for child in (*inner, *shape.get("anyOf", []), *shape.get("properties", {}).values()):
        yield from mentions(child)


def _sole_record(shape: Json) -> Json | None:
    options = [variant for variant in variants(shape) if variant != NULL]
    return options[0] if len(options) == 1 and "properties" in options[0] else None


def _use(name: str, shape: Json) -> Json:
    """A class cannot be null or hold unknown keys, so each place that uses it has to say so."""
    record = _sole_record(shape)
    if record is None:
        return reference(name)
    return union([reference(name), *[_ANY_OBJECT] * record["open"], *[NULL] * (NULL in variants(shape))])


def _tagged(shape: Json) -> bool:
    return any(_labels(variants(shape)))


def _labels(options: list[Json]) -> list[str]:
    """What tells a union's alternatives apart in their names: a constant such as `type`, or else the position."""
    if sum(map(_holds_record, options)) < 2:
        return [""] * len(options)
    tags = [_tag(option) for option in options]
    return [tag if tag and tags.count(tag) == 1 else f"{tag or 'Variant'}{at + 1}" for at, tag in enumerate(tags)]


def _holds_record(shape: Json) -> bool:
    inner = shape.get("items") or shape.get("additionalProperties")
    return "properties" in shape or (inner is not None and any(map(_holds_record, variants(inner))))


def _tag(shape: Json) -> str:
    constants = (shape["properties"][key].get("enum", []) for key in shape.get("required", []))
    return next((pascal_case(str(values[0])) for values in constants if len(values) == 1), "")
