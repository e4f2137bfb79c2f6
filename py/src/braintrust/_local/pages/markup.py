"""Builds HTML and SVG. Every string is escaped unless it came out of `tag`."""

from collections.abc import Iterable
from html import escape
from typing import TypeAlias

_VOID = {"img", "input", "meta"}


class Html(str):
    """Markup made here. Any other string is text."""


Content: TypeAlias = "str | Iterable[Content] | None"


def join(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if content is None or isinstance(content, str):
        return Html(escape(content or ""))
    return Html("".join(map(join, content)))


def tag(selector: str, /, *children: Content, **attributes: object) -> Html:
    """`tag("a.quiet", "text", href=url)`. An attribute that is None or False is left out, and `_` stands for `-`."""
    name, *classes = selector.split(".")
    attributes["class"] = " ".join(filter(None, classes)) or None
    written = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return Html(f"<{name}{written}>" if name in _VOID else f"<{name}{written}>{join(children)}</{name}>")


def table(headings: Iterable[str], rows: Iterable[Html]) -> Html:
    head = tag("thead", tag("tr", (tag("th", heading) for heading in headings)))
    return tag("div.panel.scrolls", tag("table", head, tag("tbody", rows)))
