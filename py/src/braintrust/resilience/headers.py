"""Checks on header text. Errors never quote a value, because it may be a secret."""

import re
from collections.abc import Mapping

_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_RESERVED = frozenset({"authorization", "content-length", "host", "transfer-encoding"})


def checked_headers(headers: Mapping[str, str], allow_authorization: bool = False) -> dict[str, str]:
    """A copy with lower-case names, so that later sources replace earlier ones."""
    checked = {}
    for name, value in headers.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError("A header name is empty or holds a character that HTTP does not allow")
        if name.lower() in _RESERVED and not (allow_authorization and name.lower() == "authorization"):
            raise ValueError(f"The {name} header is set by the client and cannot be replaced")
        if not isinstance(value, str) or _CONTROL.search(value):
            raise ValueError(f"The value of the {name} header must be a string without line breaks")
        value = value.strip()
        # Headers travel as Latin-1. Other text goes as its UTF-8 bytes.
        checked[name.lower()] = value if max(value, default="") <= "\xff" else value.encode().decode("latin-1")
    return checked


def as_utf8(headers: Mapping[str, str]) -> Mapping[str, str]:
    """Checked headers for a library that writes UTF-8, which would otherwise encode their text twice."""
    if "".join(headers.values()).isascii():
        return headers
    return {name: _as_utf8(value) for name, value in headers.items()}


def _as_utf8(value: str) -> str:
    try:
        return value.encode("latin-1").decode()
    except UnicodeError:
        return value
