"""Reads the Markdown pages of the manual."""

import re
import textwrap

_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    found = _FENCED.findall(page.read_text(encoding="utf-8"))
    return [textwrap.dedent(code) for name, code in found if name == language]


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))
