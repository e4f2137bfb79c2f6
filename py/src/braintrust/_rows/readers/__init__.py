"""Finds how to read the data in an object.

The choice is made from the class alone: even `isinstance` on a lazy proxy would evaluate it. A library's class is
known by its package and name, so no library is imported. A class may choose for itself with `_logged_value()`.
"""

import dataclasses
import enum
from collections.abc import ItemsView, KeysView, Mapping, ValuesView

from . import models, orm, records, standard, tables, web
from .base import Lossy, Reader, display_text, names_of, per_class, without_json_form
from .lazy import text_may_load

_BY_NAME = {**standard.READERS, **tables.READERS, **orm.READERS, **web.READERS, **models.READERS}


@per_class
def reader_for(kind: type) -> Reader:
    if hasattr(kind, "_logged_value"):
        return standard.own_choice
    if issubclass(kind, enum.Enum):
        return lambda member, hide: member.value
    if issubclass(kind, type):
        return models.schema
    names = names_of(kind)
    if names[0] in _BY_NAME:
        return _BY_NAME[names[0]]
    if orm.is_mapped(kind):
        return orm.sqlalchemy_row
    if dataclasses.is_dataclass(kind) or hasattr(kind, "__attrs_attrs__"):
        return records.reader_of_fields(kind)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return records.reader_of_fields(kind)
    for name in names:
        if name in _BY_NAME:
            return _BY_NAME[name]
    if issubclass(kind, Mapping):
        return standard.mapping
    if issubclass(kind, KeysView | ValuesView | ItemsView):
        return standard.sequence
    if hasattr(kind, "model_dump"):
        return lambda model, hide: model.model_dump(exclude_none=True)
    if hasattr(kind, "tolist") and hasattr(kind, "dtype"):
        return tables.array
    return _text_unless_lazy


def _text_unless_lazy(value: object, hide: bool) -> Lossy:
    return without_json_form(value, f"<{type(value).__name__}>") if text_may_load(value) else display_text(value, hide)
