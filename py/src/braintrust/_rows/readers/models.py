"""Reads pydantic models, msgspec structs and protobuf messages."""

import dataclasses
import importlib
import sys
from collections import deque
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from .base import Reader, display_text, exact_text, per_class
from .orm import is_mapped
from .records import declared_fields, has_own_repr, masked_by_repr, reader_of_fields

_SCALARS = frozenset((str, int, float, bool, type(None)))


def schema(kind: Any, hide: bool) -> Any:
    """A pydantic class stands for its JSON Schema."""
    if hasattr(kind, "model_json_schema"):
        return kind.model_json_schema()
    return kind.schema() if hasattr(kind, "__fields__") else display_text(kind, hide)


def _pydantic(model: Any, hide: bool) -> Any:
    """The model's own dump is used, because its serializers and `exclude=True` may be what hides a secret."""
    excluded = _excluded(model, set()) if hide else {}
    with_rows = _fields_with_orm_rows(model, excluded) if "sqlalchemy.orm" in sys.modules else {}
    excluded.update(dict.fromkeys(with_rows, True))
    if hasattr(type(model), "__pydantic_serializer__"):
        # Providers build their models without validation, which would draw a warning at each dump.
        dump = model.model_dump(exclude_none=True, exclude=excluded or None, warnings=False)
    else:
        dump = model.dict(exclude_none=True, exclude=excluded or None)
    if excluded and type(dump) is dict:
        # A model's own serializer is free to ignore `exclude`.
        return {**{name: item for name, item in dump.items() if excluded.get(name) is not True}, **with_rows}
    return dump


def _excluded(value: Any, ancestors: set[int]) -> dict[Any, Any]:
    """Pydantic's `exclude` argument for all that is hidden or lazy in a value, at any depth."""
    kind = type(value)
    if getattr(kind, "__pydantic_root_model__", False):
        return _excluded(value.root, ancestors)
    excluded: dict[Any, Any] = {}
    if (rules := _rules(kind)) is not None:
        hidden, lazy = rules
        stored = _stored(value)
        excluded = dict.fromkeys([*hidden, *(name for name in lazy if name not in stored)], True)
        if has_own_repr(kind):
            private = (name for name in stored if name.startswith("_"))
            excluded.update(dict.fromkeys([*private, *masked_by_repr(value, stored)], True))
    if id(value) not in ancestors:
        ancestors.add(id(value))
        for key, item in _parts(value):
            if type(item) not in _SCALARS and key not in excluded and (inner := _excluded(item, ancestors)):
                excluded[key] = inner
        ancestors.discard(id(value))
    return excluded


def _fields_with_orm_rows(model: Any, excluded: dict[Any, Any]) -> dict[str, Any]:
    """Pydantic reads every attribute of a row that is a dataclass, even an excluded one, and so runs queries."""
    found = {name: item for name, item in _parts(model) if excluded.get(name) is not True and _has_row(item, set())}
    fields = getattr(type(model), "model_fields", {})
    return {name: item for name, item in found.items() if not (name in fields and fields[name].exclude)}


def _has_row(value: Any, seen: set[int]) -> bool:
    if type(value) in _SCALARS or id(value) in seen:
        return False
    seen.add(id(value))
    return (dataclasses.is_dataclass(type(value)) and is_mapped(type(value))) or any(
        _has_row(item, seen) for _, item in _parts(value)
    )


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    """What pydantic descends into, by the keys that `exclude` takes."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict.items(value)
    if issubclass(kind, list | tuple | deque):
        return enumerate(value)
    return () if _rules(kind) is None else _stored(value).items()


def _stored(value: Any) -> dict[str, Any]:
    if not hasattr(value, "__dict__"):
        return {name: getattr(value, name, None) for name in declared_fields(type(value))}
    extra = value.model_extra if hasattr(type(value), "model_extra") else None
    return {**vars(value), **extra} if extra else vars(value)


@per_class
def _rules(kind: Any) -> tuple[list[str], list[str]] | None:
    """The hidden and the lazy fields of a class that pydantic dumps field by field."""
    if dataclasses.is_dataclass(kind):
        return [name for name, is_shown in declared_fields(kind).items() if not is_shown], []
    if hasattr(kind, "model_computed_fields"):
        computed = kind.model_computed_fields
        hidden = [name for name, field in {**kind.model_fields, **computed}.items() if not field.repr]
        return hidden, [name for name, field in computed.items() if isinstance(field.wrapped_property, cached_property)]
    if hasattr(kind, "__fields__") and hasattr(kind, "__config__"):
        return [name for name, field in kind.__fields__.items() if not field.field_info.repr], []
    return None


def _protobuf(message: Any, hide: bool) -> Any:
    # The package is loaded already, since this is one of its messages.
    json_format = importlib.import_module("google.protobuf.json_format")
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


READERS: dict[str, Reader] = {
    "pydantic.BaseModel": _pydantic,
    **dict.fromkeys(("pydantic.AnyUrl", "pydantic_core.Url", "pydantic.NameEmail"), exact_text),
    **dict.fromkeys(("pydantic.PostgresDsn", "pydantic.MongoDsn", "pydantic.NatsDsn"), exact_text),
    "msgspec.Struct": lambda struct, hide: reader_of_fields(type(struct))(struct, hide),
    "google.Message": _protobuf,
    "google.RepeatedScalarContainer": lambda items, hide: list(items),
    "google.RepeatedCompositeContainer": lambda items, hide: list(items),
    "proto.Repeated": lambda items, hide: list(items),
    "proto.Message": lambda message, hide: type(message).pb(message),
}
