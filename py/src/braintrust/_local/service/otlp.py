"""`POST /otel/v1/traces`: OpenTelemetry spans, as protobuf or JSON."""

import zlib
from functools import cache, partial
from typing import NamedTuple

from braintrust._local.http_types import Refusal, Request, Response

from .call import Call
from .otlp_body import read_spans
from .otlp_mapping import row_of
from .resources import project_named
from .routing import route
from .row_writes import Transaction
from .rows import Container, open_container

_MAX_INFLATED_BYTES = 64 * 2**20
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"


class _Parent(NamedTuple):
    container: Container
    span_id: str | None = None
    root_span_id: str | None = None


@route("otelTraces", "POST /otel/v1/traces")
def _traces(call: Call) -> Response:
    media_type = call.request.headers.get_content_type()
    if media_type not in (_PROTOBUF, _JSON):
        raise Refusal(415, f"The Content-Type must be {_PROTOBUF} or {_JSON}, not {media_type}")
    find, transaction = cache(partial(_find_parent, call)), Transaction(call)
    rows = []
    for span in read_spans(_inflated(call.request), media_type == _JSON):
        parent = find(str(span.attributes.get("braintrust.parent") or call.request.headers.get("x-bt-parent", "")))
        row = row_of(span)
        if parent.span_id is not None:
            row.update(root_span_id=parent.root_span_id, span_parents=row["span_parents"] or [parent.span_id])
        rows.append((parent.container, row))
    transaction.write_all(rows)
    return Response(b"{}" if media_type == _JSON else b"", media_type)


def _inflated(request: Request) -> bytes:
    if request.headers.get("Content-Encoding", "").lower() not in ("gzip", "deflate"):
        return request.body
    try:
        # With these window bits, zlib takes either header.
        body = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(request.body, _MAX_INFLATED_BYTES + 1)
    except zlib.error as error:
        raise Refusal(400, f"The body cannot be decompressed: {error}") from None
    if len(body) > _MAX_INFLATED_BYTES:
        raise Refusal(413, f"The body decompresses to more than {_MAX_INFLATED_BYTES} bytes")
    return body


def _find_parent(call: Call, text: str) -> _Parent:
    form, _, name = text.partition(":")
    if form == "project_name" and name:
        return _Parent(open_container(call, "project_logs", project_named(call, name)["id"]))
    if form in ("project_id", "experiment_id"):
        return _Parent(open_container(call, "project_logs" if form == "project_id" else "experiment", name))
    from braintrust.tracing.parents import from_export

    try:
        exported = from_export(text)
    except ValueError:
        forms = "project_id:..., project_name:..., experiment_id:... or the export string of a span"
        raise Refusal(400, f"x-bt-parent or braintrust.parent must be {forms}, not {text[:60]!r}") from None
    id = exported.object_id or project_named(call, exported.project_name or "Global")["id"]
    return _Parent(open_container(call, exported.kind, id), exported.span_id, exported.root_span_id)
