"""Reads database rows from what is loaded, so that no query runs. Related rows are left out."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from .base import Lossy, Reader, distinct_names, exact_text, per_class, unread
from .records import declared_fields, has_own_repr


@per_class
def is_mapped(kind: Any) -> bool:
    return "sqlalchemy.orm" in sys.modules and sys.modules["sqlalchemy"].inspect(kind, raiseerr=False) is not None


def sqlalchemy_row(row: Any, hide: bool) -> Any:
    kind, state = type(row), sys.modules["sqlalchemy"].inspect(row)
    mapper = state.mapper
    names = [column.key for column in mapper.column_attrs]
    # A commit expires every column, but the row still knows its primary key.
    keys = (mapper.get_property_by_column(column).key for column in mapper.primary_key)
    loaded = {**dict(zip(keys, state.identity or (), strict=False)), **state.dict}
    if hide:
        shown = _shown_fields(kind)
        names = [name for name in names if shown.get(name, not (name.startswith("_") and has_own_repr(kind)))]
    # A row that was never saved has no columns to load.
    return _columns(row, [name for name in names if state.has_identity or name in loaded], loaded)


def _shown_fields(kind: Any) -> dict[str, bool]:
    if dataclasses.is_dataclass(kind):
        return declared_fields(kind)
    # A table of SQLModel is a pydantic model too.
    return {name: field.repr and not field.exclude for name, field in getattr(kind, "model_fields", {}).items()}


def _django_row(row: Any, hide: bool) -> Any:
    return _columns(row, [field.attname for field in row._meta.concrete_fields], vars(row))


def _columns(row: object, names: list[str], loaded: dict[str, Any]) -> Any:
    found = {name: loaded[name] for name in names if name in loaded}
    if missing := [name for name in names if name not in loaded]:
        return Lossy(found, f"is a {type(row).__name__} row with columns that are not loaded ({', '.join(missing)})")
    return found


def _result_row(names: Sequence[str], row: Any) -> Any:
    """A join may repeat a name, and SQLAlchemy gives an aliased class none."""
    if len(names) < len(row):
        return Lossy(row._asdict(), "is a row with a column that has no name")
    return dict(zip(distinct_names(names), row, strict=True))


READERS: dict[str, Reader] = {
    "sqlalchemy.Row": lambda row, hide: _result_row(row._fields, row),
    "sqlite3.Row": lambda row, hide: _result_row(row.keys(), row),
    "sqlalchemy.URL": lambda url, hide: url.render_as_string(hide_password=hide),
    "sqlalchemy._AssociationCollection": unread,
    "django.Model": _django_row,
    "django.Promise": exact_text,
    **dict.fromkeys(("django.QuerySet", "django.RawQuerySet", "django.LazyObject", "django.SessionBase"), unread),
}
