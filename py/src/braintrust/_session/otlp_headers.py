"""The headers that a program adds to requests for OpenTelemetry spans.

Any of them may be a proxy's secret, so the outbox gets only their names. A process that takes spans over sends them
with the values that its own span processors have.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

#: By the API's URL and the names, so that values never go to another server. Then by their checksum.
_known: dict[tuple[str | None, tuple[str, ...]], dict[str, Mapping[str, str]]] = {}


def describe(headers: Mapping[str, str]) -> dict[str, Any]:
    """The checksum tells a program's processors apart. It is too short to give a value away."""
    checksum = hashlib.sha256(repr(sorted(headers.items())).encode()).hexdigest()[:4]
    return {"header_names": sorted(headers), "header_checksum": checksum} if headers else {}


def remember(api_url: str | None, headers: Mapping[str, str]) -> None:
    if about := describe(headers):
        _known.setdefault((api_url, tuple(about["header_names"])), {})[about["header_checksum"]] = headers


def find(api_url: str | None, about: Mapping[str, Any]) -> Mapping[str, str]:
    """Other values under the same names will do, because a secret may have been replaced since."""
    known = _known.get((api_url, tuple(about.get("header_names", ()))), {}).copy()
    return known.get(about.get("header_checksum", "")) or next(reversed(known.values()), {})
