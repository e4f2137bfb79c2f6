"""Which field of a row the service makes of each OpenTelemetry attribute. It needs the standard library only."""

import re
from collections.abc import Mapping
from typing import Any

OBJECT_FIELDS = ("metadata", "metrics", "scores", "span_attributes", "origin")
#: A name that ends in a dot stands for the attributes that begin with it. Where two give one field, the later wins.
FIELDS = {
    **dict.fromkeys(("ai.prompt", "llm.input_messages", "llm.input_messages."), "input"),
    **dict.fromkeys(("ai.response.text", "llm.output_messages", "llm.output_messages."), "output"),
    **dict.fromkeys(("gen_ai.prompt", "gen_ai.prompt.", "gen_ai.prompt_json", "gen_ai.input.messages"), "input"),
    **dict.fromkeys(("gen_ai.completion", "gen_ai.completion.", "gen_ai.completion_json"), "output"),
    "gen_ai.output.messages": "output",
    "gen_ai.request.": "metadata",
    "gen_ai.usage.": "metrics",
    **{f"braintrust.{field}{form}": field for field in ("input", "output", "expected") for form in ("", ".", "_json")},
    **{f"braintrust.{field}{form}": field for field in OBJECT_FIELDS for form in ("", ".")},
    "braintrust.context_json": "context",
    "braintrust.tags": "tags",
}
# Messages are numbered. `gen_ai.prompt.name`, for one, is something else.
_FLATTENED = re.compile(
    r"(?:gen_ai\.(?:prompt|completion)|llm\.(?:in|out)put_messages)\.(?=\d)"
    r"|(?:gen_ai\.(?:request|usage)|braintrust\.\w+)\.(?=.)"
)
_MAX_DEPTH = 16


def grouped(attributes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values by their names in `FIELDS`, with flattened ones put together, and the attributes that are left."""
    known: dict[str, Any] = {}
    others = {}
    for key, value in attributes.items():
        match = _FLATTENED.match(key)
        if match and match[0] in FIELDS:
            depth = 0 if FIELDS[match[0]] in ("metrics", "scores") else _MAX_DEPTH
            _put(known.setdefault(match[0], {}), key[match.end() :].split(".", depth), value)
        elif key in FIELDS and not key.endswith("."):
            known[key] = value
        else:
            others[key] = value
    for name, value in known.items():
        if name.endswith(".") and FIELDS[name] not in OBJECT_FIELDS:
            known[name] = _with_lists(value)
    return known, others


def _put(target: dict[str, Any], path: list[str], value: Any) -> None:
    """Where `a.b` and `a.b.c` both have a value, the longer name keeps its dots."""
    while len(path) > 1 and type(target.setdefault(path[0], _Branch())) is _Branch:
        target, path = target[path[0]], path[1:]
    key = ".".join(path)
    if type(target.get(key)) is _Branch:
        target.update({f"{key}.{below}": each for below, each in target[key].items()})
    target[key] = value


class _Branch(dict[str, Any]):
    """An object made of flattened attributes, as opposed to one that was an attribute's value."""


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value and all(re.fullmatch("[0-9]{1,9}", key) for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=int)]
    return {key: _with_lists(each) for key, each in value.items()}
