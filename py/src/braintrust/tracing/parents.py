"""A parent in another process, and the export string that names it."""

import base64
import json
import re
from typing import Any, NamedTuple

from braintrust._rows.values import Snapshot, encode
from braintrust._session.destinations import Kind

_KINDS: dict[int, Kind] = {1: "experiment", 2: "project_logs", 3: "playground_logs"}
_KIND_CODES = {kind: code for code, kind in _KINDS.items()}
_TAGS = {1: "object_id", 2: "row_id", 3: "span_id", 4: "root_span_id"}
_UUID = re.compile("-".join(f"([0-9a-f]{{{width}}})" for width in (8, 4, 4, 4, 12)))
_UUID_PARTS = re.compile("(.{8})(.{4})(.{4})(.{4})(.{12})")
#: What each format version packs as raw bytes.
_PACKED = {
    3: dict.fromkeys(_TAGS, _UUID),
    4: {3: re.compile("[0-9a-f]{16}"), 4: re.compile("[0-9a-f]{32}")},
}


class Parent(NamedTuple):
    """An experiment or a log, and with the span ids a span in it."""

    kind: Kind
    object_id: str | None = None
    #: In place of `object_id`, for a logger whose project is not registered yet.
    project_name: str | None = None
    row_id: str | None = None
    span_id: str | None = None
    root_span_id: str | None = None
    propagated_event: dict[str, Any] | None = None


def to_export(parent: Parent, legacy: bool) -> str:
    version = 3 if legacy else 4
    rest: dict[str, Any] = {}
    packed = []
    for tag, field in _TAGS.items():
        value = getattr(parent, field)
        pattern = _PACKED[version].get(tag)
        if value and pattern and pattern.fullmatch(value):
            packed.append(bytes([tag]) + bytes.fromhex(value.replace("-", "")))
        elif value:
            rest[field] = value
    if parent.object_id is None:
        rest["compute_object_metadata_args"] = {"project_name": parent.project_name, "project_id": None}
    if parent.propagated_event:
        rest["propagated_event"] = Snapshot().copy(parent.propagated_event)
    head = bytes([version, _KIND_CODES[parent.kind], len(packed)])
    return base64.b64encode(b"".join([head, *packed, encode(rest) if rest else b""])).decode()


def from_export(exported: str) -> Parent:
    try:
        return _parse(base64.b64decode(exported.strip(), validate=True))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{str(exported)[:40]!r} is not a string from export(): {error}") from None


def _parse(data: bytes) -> Parent:
    version, kind, count = data[:3]
    if version not in _PACKED:
        raise ValueError(f"its format is version {version}, and only versions 3 and 4 can be read")
    fields: dict[str, Any] = {}
    at = 3
    for _ in range(count):
        tag = data[at]
        end = at + 1 + (8 if version == 4 and tag == 3 else 16)
        if end > len(data):
            raise ValueError("it is cut short")
        digits = data[at + 1 : end].hex()
        fields[_TAGS[tag]] = _UUID_PARTS.sub(r"\1-\2-\3-\4-\5", digits) if version == 3 else digits
        at = end
    fields.update(json.loads(data[at:] or b"{}"))
    project = fields.get("compute_object_metadata_args") or {}
    parent = Parent(
        _KINDS[kind],
        fields.get("object_id") or project.get("project_id"),
        project.get("project_name"),
        fields.get("row_id"),
        fields.get("span_id"),
        fields.get("root_span_id"),
        fields.get("propagated_event"),
    )
    if not all(isinstance(value, str | None) for value in parent[1:6]) or not isinstance(parent[6], dict | None):
        raise ValueError("a field has the wrong type")
    if parent.object_id is None and (parent.kind != "project_logs" or not project):
        raise ValueError("it names no experiment or project")
    if len({not parent.row_id, not parent.span_id, not parent.root_span_id}) > 1:
        raise ValueError("it has only some of a span's ids")
    return parent
