"""Reduces an OpenAPI schema to what a Python type can say.

A shape is a JSON Schema of one of these forms, with no prose, defaults or constraints: `{}` (anything), `$ref`, `enum`,
a scalar or null `type`, an array, a map (`additionalProperties`), a record (`properties`), or a flat `anyOf` of those.
"""

from functools import reduce

from .config import CodegenError, Json
from .spec import component

NULL: Json = {"type": "null"}
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_STRUCTURAL = {"$ref", "allOf", "anyOf", "oneOf", "enum", "type", "properties", "additionalProperties", "items"}


def reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def referenced_name(shape: Json) -> str:
    return str(shape["$ref"]).rpartition("/")[2]


def variants(shape: Json) -> list[Json]:
    return list(shape.get("anyOf", [shape]))


def union(shapes: list[Json]) -> Json:
    flat = [variant for shape in shapes for variant in variants(shape)]
    if {} in flat:
        return {}
    distinct = sorted((shape for at, shape in enumerate(flat) if shape not in flat[:at]), key=lambda s: s == NULL)
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


class Shapes:
    def __init__(self, spec: Json) -> None:
        self._spec = spec
        self._reducing: list[str] = []

    def has(self, name: str) -> bool:
        return name in self._spec["components"]["schemas"]

    def named(self, name: str) -> Json:
        if name in self._reducing:
            raise CodegenError(f"schema {name} is composed of itself; break the cycle")
        self._reducing.append(name)
        shape = self.of(self._spec["components"]["schemas"][name], f"schema {name}")
        self._reducing.pop()
        return shape

    def of(self, schema: Json, where: str) -> Json:
        shape = self._without_null(schema, where)
        return union([shape, NULL]) if schema.get("nullable") else shape

    def expanded(self, shape: Json, followed: tuple[str, ...] = ()) -> list[Json]:
        """The alternatives of a shape, with the references among them replaced by their definitions."""
        found = []
        for variant in variants(shape):
            if "$ref" not in variant:
                found.append(variant)
            elif (name := referenced_name(variant)) in followed:
                raise CodegenError(f"schema {name} is composed of itself; break the cycle")
            else:
                found += self.expanded(self.named(name), (*followed, name))
        return found

    def _without_null(self, schema: Json, where: str) -> Json:
        if "$ref" in schema:
            name, _ = component(self._spec, schema["$ref"], where)
            if schema["$ref"] != reference(name)["$ref"]:
                raise CodegenError(f"{where}: $ref {schema['$ref']!r} must name a schema")
            return {"$ref": schema["$ref"]}
        parts = [self.of(part, where) for part in schema.get("allOf", [])]
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                parts.append(union([self._variant(variant, where) for variant in schema[keyword]]))
        parts.append(self._plain(schema, where))
        shape = reduce(self._intersect, parts)
        if shape.get("anyOf") == []:
            raise CodegenError(f"{where}: no value can satisfy this composition; correct the schema")
        if "allOf" in schema:
            shape = self._requiring(shape, [schema, *schema["allOf"]])
        # OpenAPI 3.0 makes a reference nullable by pairing it with a part that says only that.
        nullable = any(_only_nullable(part) for part in schema.get("allOf", []))
        return union([shape, NULL]) if nullable else shape

    def _requiring(self, shape: Json, parts: list[Json]) -> Json:
        """One part of an `allOf` may require a key that another declares."""
        keys = [key for part in parts for key in part.get("required", []) if key not in part.get("properties", {})]
        if not keys:
            return shape
        options = self.expanded(shape)
        for option in options:
            if "properties" in option:
                option["required"] = [key for key in option["properties"] if key in (*option["required"], *keys)]
        return union(options)

    def _variant(self, schema: Json, where: str) -> Json:
        return NULL if _only_nullable(schema) else self.of(schema, where)

    def _plain(self, schema: Json, where: str) -> Json:
        kind = schema.get("type")
        if "enum" in schema:
            values = [value for value in schema["enum"] if value is not None]
            return union([*([{"enum": values}] if values else []), *([NULL] if None in schema["enum"] else [])])
        if kind == "array":
            return {"type": "array", "items": self.of(schema.get("items", {}), where)}
        if kind == "object" or (kind is None and schema.keys() & {"properties", "additionalProperties"}):
            return self._object(schema, where)
        if kind is None:
            return {}
        if kind not in (*SCALARS, "null"):
            raise CodegenError(f"{where}: unsupported type {kind!r}; use one OpenAPI 3.0 type")
        return {"type": kind}

    def _object(self, schema: Json, where: str) -> Json:
        extra = schema.get("additionalProperties", False)
        if not schema.get("properties"):
            return {"type": "object", "additionalProperties": self.of(extra, where) if isinstance(extra, dict) else {}}
        properties = {key: self.of(value, f"{where}.{key}") for key, value in schema["properties"].items()}
        required = [key for key in properties if key in schema.get("required", [])]
        return {"type": "object", "properties": properties, "required": required, "open": extra is not False}

    def _intersect(self, left: Json, right: Json) -> Json:
        """What satisfies both shapes: an empty `anyOf` when nothing does."""
        if not left or not right or left == right:
            return left or right
        pairs = [(one, other) for one in self.expanded(left) for other in self.expanded(right)]
        return union([shape for one, other in pairs if (shape := self._meet(one, other)) is not None])

    def _meet(self, left: Json, right: Json) -> Json | None:
        if not left or not right or left == right:
            return left or right
        if "enum" in left and "enum" in right:
            values = [value for value in left["enum"] if value in right["enum"]]
            return {"enum": values} if values else None
        if "enum" in left or "enum" in right:
            listed, other = (left, right) if "enum" in left else (right, left)
            return listed if other["type"] in SCALARS else None
        if {left["type"], right["type"]} == {"integer", "number"}:
            return {"type": "integer"}
        if left["type"] != right["type"]:
            return None
        if "properties" in left and "properties" in right:
            return self._merge_records(left, right)
        if "properties" in left or "properties" in right:
            return {**(left if "properties" in left else right), "open": True}
        key = "items" if left["type"] == "array" else "additionalProperties"
        return {**left, key: self._intersect(left[key], right[key])}

    def _merge_records(self, left: Json, right: Json) -> Json | None:
        properties = dict(left["properties"])
        for key, shape in right["properties"].items():
            properties[key] = self._intersect(properties.get(key, {}), shape)
            if properties[key].get("anyOf") == []:
                return None
        required = [key for key in properties if key in left["required"] + right["required"]]
        return {"type": "object", "properties": properties, "required": required, "open": left["open"] or right["open"]}


def _only_nullable(schema: Json) -> bool:
    return bool(schema.get("nullable")) and not schema.keys() & _STRUCTURAL
