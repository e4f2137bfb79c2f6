"""Describes what differs between two versions of the spec, for the person who reviews an update."""

import re
from typing import Any

from .config import Json
from .operations import spec_operations

_PROSE = ("description", "summary", "example", "examples", "externalDocs")
# The keys of these are names, which may well be "description".
_NAMED = ("properties", "schemas", "parameters", "requestBodies", "responses")


def describe_changes(old: Json, new: Json) -> str:
    old, new = _without_prose(old), _without_prose(new)
    sections = [_section("Operations", _operations(old), _operations(new))]
    for kind in ("schemas", "parameters"):
        before, after = (spec.get("components", {}).get(kind, {}) for spec in (old, new))
        sections.append(_section(kind.capitalize(), before, after))
    return "\n".join(sections)


def _without_prose(node: Any, keys_are_names: bool = False) -> Any:
    if isinstance(node, list):
        return [_without_prose(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: _without_prose(value, not keys_are_names and key in _NAMED)
        for key, value in node.items()
        if keys_are_names or key not in _PROSE
    }


def _operations(spec: Json) -> Json:
    return {
        f"{operation.get('operationId')} ({verb} {path})": operation
        for verb, path, operation in spec_operations(spec)
        if verb != "OPTIONS"
    }


def _section(title: str, old: Json, new: Json) -> str:
    lines = [f"- Added {_code(name)}" for name in sorted(new.keys() - old.keys())]
    lines += [f"- **Removed** {_code(name)}" for name in sorted(old.keys() - new.keys())]
    lines += [
        f"- Changed {_code(name)}: {', '.join(_differences(old[name], new[name]))}"
        for name in sorted(old.keys() & new.keys())
        if old[name] != new[name]
    ]
    return f"## {title}\n\n" + "\n".join(lines or ["No changes."]) + "\n"


def _differences(old: Json, new: Json) -> list[str]:
    """The fields that differ, and then the other keywords."""
    before, after = old.get("properties", {}), new.get("properties", {})
    found = [
        f"{'added' if key not in before else 'removed' if key not in after else 'changed'} {_code(key)}"
        for key in sorted(before.keys() | after.keys())
        if before.get(key) != after.get(key)
    ]
    return found + [_code(key) for key in sorted({*old, *new} - {"properties"}) if old.get(key) != new.get(key)]


def _code(text: str) -> str:
    """Upstream's names stay text in the pull request."""
    return "`" + re.sub(r"[`\s]+", " ", text) + "`"
