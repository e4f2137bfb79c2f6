"""Mustache as Braintrust's JavaScript SDK renders it: nothing is HTML-escaped, and non-strings are written as JSON.

The Python Mustache libraries drop or keep other whitespace than mustache.js does, call what they are given, and
read private attributes. A prompt has to reach the model as it does from the playground, so it is parsed here.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from numbers import Number
from typing import Any, NamedTuple

MAX_DEPTH = 100
_MISSING: Any = object()
_JSON_ESCAPE_OR_QUOTE = re.compile(r'\\.|"', re.DOTALL)
_TEXT, _VARIABLE = "text", "variable"


class _Partial(NamedTuple):
    """`{{> name}}`. A prompt has no other templates to include."""

    name: str


class _Tag(NamedTuple):
    name: str
    path: tuple[str, ...]
    #: None for a variable.
    body: "list[_Node] | None"
    inverted: bool
    in_json_string: bool


_Node = str | _Tag | _Partial


class Renderer:
    """Fills templates with one set of variables. `on_missing` is told of each that is left blank."""

    def __init__(self, variables: Mapping[str, Any], strict: bool, on_missing: Callable[[str], None]) -> None:
        self._variables = variables
        self._strict = strict
        self._on_missing = on_missing
        #: An iterator gives its items once, and templates may use it again. It is kept so that its id stays its own.
        self._iterated: dict[int, tuple[Iterator[Any], list[Any]]] = {}

    def render(self, template: str, as_json: bool) -> str:
        """With `as_json` the template is JSON text, and a value that lands inside one of its strings stays there."""
        if "{{" not in template:
            return template
        parts: list[str] = []
        self._write(_parse(template, as_json), [self._variables], parts)
        return "".join(parts)

    def _write(self, nodes: Sequence[_Node], scopes: list[Any], parts: list[str]) -> None:
        for node in nodes:
            if isinstance(node, str):
                parts.append(node)
                continue
            if isinstance(node, _Partial):
                if self._strict:
                    raise ValueError(f"The prompt includes the partial {node.name!r}, and prompts have no partials")
                continue
            value = _look_up(node.path, scopes)
            if type(value) is not str:
                value = self._usable(node, value)
            if node.body is None:
                text = value if type(value) is str else _as_text(value, node.name)
                parts.append(json.dumps(text, ensure_ascii=False)[1:-1] if node.in_json_string else text)
            elif node.inverted:
                if not _items(value):
                    self._write(node.body, scopes, parts)
            elif value is True:
                self._write(node.body, scopes, parts)
            else:
                for item in _items(value):
                    self._write(node.body, [item, *scopes], parts)

    def _usable(self, tag: _Tag, value: Any) -> Any:
        if value is _MISSING:
            if self._strict:
                raise ValueError(f"The prompt uses the variable {tag.name!r}, which was not given")
            if tag.body is None:  # A section is how a template says that something is optional.
                self._on_missing(tag.name)
            return None
        if isinstance(value, Iterator):
            if id(value) not in self._iterated:
                self._iterated[id(value)] = value, list(value)
            return self._iterated[id(value)][1]
        return _as_data(value) if _is_array(value) else value


def _look_up(path: tuple[str, ...], scopes: list[Any]) -> Any:
    if not path:
        return scopes[0]
    for value in scopes:
        if isinstance(value, str):
            continue
        for name in path:
            value = value.get(name, _MISSING) if type(value) is dict else _member(value, name)
            if value is _MISSING:
                break
        else:
            return value
    return _MISSING


def _member(value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        return value.get(name, _MISSING)
    if isinstance(value, Sequence):
        if name == "length":
            return len(value)
        if name.isdecimal():
            return value[int(name)] if int(name) < len(value) else _MISSING
    # A pandas row may have a column called `name` or `size`, which its attributes would hide.
    if _is_array(value) and len(value.shape) == 1 and (cell := _member(_as_data(value), name)) is not _MISSING:
        return cell
    # Templates are edited outside the program, so they may read an object's public data and nothing else.
    if name.startswith("_") or isinstance(value, int | float) or type(value).__module__ == "builtins":
        return _MISSING
    member = getattr(value, name, _MISSING)
    return _MISSING if callable(member) else member


def _items(value: Any) -> Sequence[Any]:
    """What a section repeats over. As in JavaScript, an empty mapping counts as present and NaN does not."""
    if value is None or isinstance(value, str | bytes | Number):
        return (value,) if value and value == value else ()
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Mapping) or hasattr(value, "model_dump") or not hasattr(value, "__iter__"):
        return (value,)
    return list(value)


def _as_text(value: Any, name: str) -> str:
    if value is None:
        return ""
    if type(value) is int:
        return str(value)
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()  # Such as the result of `b64encode`.
        except UnicodeDecodeError:
            raise ValueError(f"The variable {name!r} holds bytes that are not text. Encode them as base64.") from None
    # A date, an enum or a UUID becomes a string here, and is written without quotes.
    plain = _as_data(value)
    if isinstance(plain, str):
        return plain
    from braintrust._rows.values import encode

    return encode(plain).decode()


def _is_array(value: Any) -> bool:
    """A table, array or boolean of NumPy, pandas and the like. A section would misread it, as by looping on columns."""
    kind = type(value)
    return hasattr(kind, "shape") and hasattr(kind, "__array__") and not issubclass(kind, Number)


def _as_data(value: Any) -> Any:
    from braintrust._rows.values import ArgumentCopy  # Most programs give only text, and need not load it.

    return ArgumentCopy().copy(value)


@lru_cache(maxsize=1024)
def _parse(template: str, as_json: bool) -> list[_Node]:
    root: list[_Node] = []
    nodes = root
    open_sections: list[tuple[str, list[_Node]]] = []
    in_string = False
    for kind, text in _without_tag_lines(_tokens(template)):
        if kind == _TEXT:
            if nodes and isinstance(nodes[-1], str) and len(nodes[-1]) < 4096:
                nodes[-1] += text
            else:
                nodes.append(text)
            if as_json:
                in_string ^= _JSON_ESCAPE_OR_QUOTE.findall(text).count('"') % 2 == 1
        elif kind == "/":
            if not open_sections or open_sections[-1][0] != text:
                raise ValueError(f"The prompt's template closes the section {text!r}, which is not the open one")
            nodes = open_sections.pop()[1]
        elif kind == ">":
            nodes.append(_Partial(text))
        elif kind in (_VARIABLE, "#", "^"):
            body: list[_Node] | None = None if kind == _VARIABLE else []
            nodes.append(_Tag(text, () if text == "." else tuple(text.split(".")), body, kind == "^", in_string))
            if body is not None:
                open_sections.append((text, nodes))
                nodes = body
                if len(open_sections) > MAX_DEPTH:
                    raise ValueError(f"The prompt's template nests sections more than {MAX_DEPTH} deep")
    if open_sections:
        raise ValueError(f"The prompt's template never closes the section {open_sections[-1][0]!r}")
    return root


def _tokens(template: str) -> Iterator[tuple[str, str]]:
    """Tags as (sigil or "variable", name), and the text between them, cut after each newline."""
    opener, closer, position = "{{", "}}", 0
    while True:
        start = template.find(opener, position)
        for line in re.findall(r"[^\n]*\n|[^\n]+", template[position : start if start >= 0 else None]):
            yield _TEXT, line
        if start < 0:
            return
        position = start + len(opener)
        while template[position : position + 1].isspace():
            position += 1
        sigil = template[position : position + 1]
        if sigil and sigil in "#^/>{&=!":
            position += 1
        ending = {"{": "}", "=": "="}.get(sigil, "") + closer
        end = template.find(ending, position)
        if end < 0:
            raise ValueError(f"The prompt's template never closes the tag at {template[start : start + 40]!r}")
        name, position = template[position:end].strip(), end + len(ending)
        if sigil == "=":
            if len(name.split()) != 2:
                raise ValueError(f"The prompt's template must name two delimiters, got {name!r}")
            opener, closer = name.split()
        yield sigil if sigil in "#^/>=!" else _VARIABLE, name


def _without_tag_lines(tokens: Iterator[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """A line that holds only sections and comments leaves no blank line behind."""
    line: list[tuple[str, str]] = []
    for token in tokens:
        line.append(token)
        if token[0] == _TEXT and token[1].endswith("\n"):
            yield from _kept(line)
            line = []
    yield from _kept(line)


def _kept(line: list[tuple[str, str]]) -> list[tuple[str, str]]:
    tags = [token for token in line if token[0] != _TEXT]
    prints = any(kind == _VARIABLE or (kind == _TEXT and not text.isspace()) for kind, text in line)
    return tags if tags and not prints else line
