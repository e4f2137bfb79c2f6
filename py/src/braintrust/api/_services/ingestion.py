"""The routes that take logged rows. Nothing here retries `/logs3`: the background writer owns that loop."""

from collections.abc import Mapping, Sequence
from typing import Any

from braintrust.api._http.json_bodies import encode_json
from braintrust.api._http.service import Operation, Service
from braintrust.api.policies import RetryMode

from .object_store import ObjectStore

VERSION = Operation("version", "GET", "/version", RetryMode.SAFE_READ)
LOGS = Operation("logs3", "POST", "/logs3", RetryMode.LOG_INGESTION)
# On a slow uplink, a large body may need longer than any fixed deadline.
LARGE_LOGS = Operation("logs3", "POST", "/logs3", RetryMode.LOG_INGESTION, idle_timeout=60.0)
OTLP = Operation("otelTraces", "POST", "/otel/v1/traces", RetryMode.LOG_INGESTION, idle_timeout=60.0)
# Repeating it only leaves an unused object behind.
OVERFLOW = Operation("logs3Overflow", "POST", "/logs3/overflow", RetryMode.IDEMPOTENT_WRITE)

_LARGE_BODY = 2 * 2**20
_OPENING, _CLOSING = b'{"rows":[', b'],"api_version":2}'


class IngestionAPI(Service):
    def payload_limit(self) -> int | None:
        """The largest body that `/logs3` takes, or None from a server that states none and has no overflow upload."""
        info = self._call(VERSION)
        limit = info.get("logs3_payload_max_bytes") if isinstance(info, dict) else None
        return int(limit) if isinstance(limit, int | float) and limit > 0 else None

    def send(self, body: bytes) -> None:
        """Send a body made by `rows_body` or `upload_overflow`."""
        response = self._send(LARGE_LOGS if len(body) > _LARGE_BODY else LOGS, body=body)
        # A captive portal's 200 must not pass for an acknowledgement.
        response.json()

    def send_otlp(self, body: bytes, headers: Mapping[str, str]) -> None:
        """Send a serialized `ExportTraceServiceRequest`."""
        response = self._send(OTLP, body=body, headers={**headers, "content-type": "application/x-protobuf"})
        if "html" in response.headers.get("content-type", ""):
            raise response.unexpected("an acknowledgement")

    def upload_overflow(self, body: bytes, rows: Sequence[Mapping[str, Any]]) -> bytes:
        """Put a body that is over the limit in object storage, and return the small body that refers to it."""
        request = {"content_type": "application/json", "size_bytes": len(body), "rows": rows}
        response = self._send(OVERFLOW, body=request)
        target = response.json()
        if not isinstance(target, dict) or not {"signedUrl", "key"} <= set(target):
            raise response.unexpected("an upload URL")
        store = ObjectStore(self._channel.transport)
        if target.get("method") == "POST":
            store.post_form(target["signedUrl"], body, target.get("fields") or {}, target.get("headers") or {})
        else:
            store.put(target["signedUrl"], body, target.get("headers"))
        reference = {"type": "logs3_overflow", "key": target["key"], "size_bytes": len(body)}
        return encode_json({"rows": reference, "api_version": 2})


def rows_body(rows: Sequence[bytes], routing: Mapping[str, str]) -> bytes:
    """The request body for rows that are JSON objects already, with the `routing` fields added to each."""
    if not rows:
        return _OPENING + _CLOSING
    opening = encode_json(routing)[:-1] + b","
    # A single join, and views of large rows, so that those are copied once.
    parts: list[bytes | memoryview] = [b"," + opening] * (2 * len(rows))
    parts[1::2] = [row[1:] if len(row) < 2**14 else memoryview(row)[1:] for row in rows]
    parts[0] = _OPENING + opening
    return b"".join([*parts, _CLOSING])
