"""Trace context in W3C headers: `traceparent` has the span, and the `braintrust.parent` baggage its container."""

import re
from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from braintrust._session.destinations import Kind

from .parents import Parent

_HEADERS = ("traceparent", "tracestate", "baggage")
PARENT_MEMBER = "braintrust.parent"
_KINDS: dict[str, Kind] = {"project_id": "project_logs", "experiment_id": "experiment"}
# What the W3C format obliges a receiver to pass on. Beyond it, any member might be dropped.
_MAX_MEMBERS, _MAX_BAGGAGE_BYTES = 64, 8192
_TRACEPARENT = re.compile(
    r"(?!ff)(?P<version>[0-9a-f]{2})-(?!0{32})(?P<trace>[0-9a-f]{32})-(?!0{16})(?P<span>[0-9a-f]{16})"
    r"-(?P<flags>[0-9a-f]{2})(?P<more>-.*)?"
)


class Upstream(NamedTuple):
    """What a trace passes on unchanged from the service that called."""

    flags: str = "01"
    state: str | None = None


class Incoming(NamedTuple):
    root_span_id: str
    span_id: str
    upstream: Upstream
    container: Parent | None


def extract_trace_context(headers: Mapping[Any, Any]) -> dict[str, str] | None:
    """What to pass as `parent=` to continue the trace in these request headers, or None if they hold none."""
    found: dict[str, str] = {}
    for raw_name, raw_value in (headers or {}).items():
        name = _text(raw_name).lower()
        if name in _HEADERS and raw_value:
            values = raw_value if isinstance(raw_value, list | tuple) else [raw_value]
            found[name] = ",".join(filter(None, (found.get(name), *map(_text, values)))).strip()
    return found if _match(found) else None


def read(headers: Mapping[Any, Any]) -> Incoming | None:
    found = extract_trace_context(headers)
    match = found and _match(found)
    if not found or not match:
        return None
    members = (member.split(";")[0].partition("=") for member in found.get("baggage", "").split(","))
    value = next((unquote(value.strip()) for key, _, value in members if key.strip() == PARENT_MEMBER), "")
    upstream = Upstream(match["flags"], found.get("tracestate"))
    return Incoming(match["trace"], match["span"], upstream, container_named(value))


def container_named(label: str) -> Parent | None:
    """The experiment or log that a label such as `project_name:shop` stands for."""
    form, _, name = label.partition(":")
    if name and form == "project_name":
        return Parent("project_logs", project_name=name)
    return Parent(_KINDS[form], name) if name and form in _KINDS else None


def label_of(container: Parent) -> str | None:
    """None for a playground, which has no label."""
    if container.object_id is None:
        return f"project_name:{container.project_name}"
    return next((f"{form}:{container.object_id}" for form, kind in _KINDS.items() if kind == container.kind), None)


def traceparent(root_span_id: str | None, span_id: str | None, upstream: Upstream) -> str | None:
    """None for legacy ids, which do not fit the format."""
    header = f"00-{root_span_id}-{span_id}-{upstream.flags}"
    return header if _TRACEPARENT.fullmatch(header) else None


def inject(carrier: MutableMapping[str, str], span: Parent, upstream: Upstream) -> None:
    """Other baggage stays if it fits. Legacy ids do not fit the format, so such a span adds nothing."""
    header = traceparent(span.root_span_id, span.span_id, upstream)
    if header is None:
        return
    earlier = {name.lower(): carrier.pop(name) for name in list(carrier) if name.lower() in _HEADERS}
    label = label_of(span)
    own = label and f"{PARENT_MEMBER}={quote(label, safe='')}"
    state = upstream.state or earlier.get("tracestate")
    headers = {"traceparent": header, "tracestate": state, "baggage": _baggage(earlier.get("baggage", ""), own)}
    carrier.update({name: value for name, value in headers.items() if value})


def _baggage(earlier: str, own: str | None) -> str:
    """Our member, after as many whole members of `earlier` as fit beside it."""
    last = [own] if own and len(own) <= _MAX_BAGGAGE_BYTES else []
    kept: list[str] = []
    # Each member is counted with a comma, which the first does not have.
    room = _MAX_BAGGAGE_BYTES + 1 - sum(len(member) + 1 for member in last)
    for member in map(str.strip, earlier.split(",")):
        if len(kept) + len(last) == _MAX_MEMBERS:
            break
        size = len(member.encode(errors="replace")) + 1
        if member and member.partition("=")[0].strip() != PARENT_MEMBER and size <= room:
            kept.append(member)
            room -= size
    return ",".join(kept + last)


def _match(headers: Mapping[str, str]) -> "re.Match[str] | None":
    match = _TRACEPARENT.fullmatch(headers.get("traceparent", ""))
    return None if match and match["version"] == "00" and match["more"] else match


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
