"""Reads pydantic models, msgspec structs and protobuf messages."""

import dataclasses
import importlib
from collections import deque
from functools import cached_property
from typing import Any

from .base import Reader, display_text, exact_text, per_class
from .orm import column_names, is_mapped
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
    if hasattr(type(model), "__pydantic_serializer__"):
        # Providers build their models without validation, which would draw a warning at each dump.
        dump = model.model_dump(exclude_none=True, exclude=excluded or None, warnings=False)
    else:
        dump = model.dict(exclude_none=True, exclude=excluded or None)
    if excluded and type(dump) is dict:
        # A model's own serializer is free to ignore `exclude`.
        return {name: item for name, item in dump.items() if excluded.get(name) is not True}
    return dump


def _excluded(value: Any, ancestors: set[int]) -> dict[Any, Any]:
    """Pydantic's `exclude` argument for all that is hidden or lazy in a value, at any depth."""
    kind = type(value)
    excluded: dict[Any, Any] = {}
    items: Any
    if issubclass(kind, dict):
        items = value.items()
    elif issubclass(kind, list | tuple | deque):
        items = enumerate(value)
    elif getattr(kind, "__pydantic_root_model__", False):
        return _excluded(value.root, ancestors)
    elif (rules := _rules(kind)) is not None:
        hidden, lazy = rules
        stored = _stored(value)
        excluded = dict.fromkeys([*hidden, *(name for name in lazy if name not in stored)], True)
        if has_own_repr(kind):
            excluded.update(dict.fromkeys(masked_by_repr(value, stored), True))
        items = stored.items()
    else:
        return excluded
    if id(value) not in ancestors:
        ancestors.add(id(value))
        for key, item in items:
            if type(item) not in _SCALARS and key not in excluded and (inner := _excluded(item, ancestors)):
                excluded[key] = inner
        ancestors.discard(id(value))
    return excluded


def _stored(value: Any) -> dict[str, Any]:
    if not hasattr(value, "__dict__"):
        return {name: getattr(value, name, None) for name in declared_fields(type(value))}
    extra = value.model_extra if hasattr(type(value), "model_extra") else None
    return {**vars(value), **extra} if extra else vars(value)


@per_class
def _rules(kind: Any) -> tuple[list[str], list[str]] | None:
    """The hidden and the lazy fields of a class that pydantic dumps field by field."""
    if dataclasses.is_dataclass(kind):
        fields = declared_fields(kind)
        hidden = [name for name, is_shown in fields.items() if not is_shown]
        if not is_mapped(kind):
            return hidden, []
        columns = column_names(kind)
        return hidden + [name for name in fields if name not in columns], columns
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
    "msgspec.Struct": lambda struct, hide: reader_of_fields(type(struct))(struct, hide),
    "google.Message": _protobuf,
    "google.RepeatedScalarContainer": lambda items, hide: list(items),
    "google.RepeatedCompositeContainer": lambda items, hide: list(items),
    "proto.Message": lambda message, hide: type(message).pb(message),
}
