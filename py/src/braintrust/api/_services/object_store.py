"""Uploads and downloads at signed URLs."""

import re
from collections.abc import Mapping

from braintrust.api._http.messages import Request, Response
from braintrust.api._http.operation import Operation
from braintrust.api._http.transport import Transport
from braintrust.api.policies import RetryMode
from braintrust.resilience.headers import checked_headers
from braintrust.resilience.urls import origin_of


class ObjectStore:
    """Transfers to and from signed URLs. It has no credential, so it cannot leak one."""

    _IDLE = 60.0
    _GET = Operation("getObject", "GET", "", RetryMode.SAFE_READ, idle_timeout=_IDLE)
    _PUT = Operation("putObject", "PUT", "", RetryMode.IDEMPOTENT_WRITE, idle_timeout=_IDLE)
    _POST = Operation("postObject", "POST", "", RetryMode.IDEMPOTENT_WRITE, idle_timeout=_IDLE)

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def get(self, url: str) -> bytes:
        return self._send(self._GET, url, {}, None).body

    def put(self, url: str, data: bytes, headers: Mapping[str, str] | None = None) -> None:
        sent = checked_headers(headers or {})
        if re.search(r"\.blob\.core\.windows\.net(:\d+)?$", origin_of(url) or ""):
            sent.setdefault("x-ms-blob-type", "BlockBlob")
        self._send(self._PUT, url, sent, data)

    def post_form(self, url: str, data: bytes, fields: Mapping[str, str], headers: Mapping[str, str]) -> None:
        """Upload `data` as the last part, named `file`, of a multipart form."""
        from urllib3 import encode_multipart_formdata

        kind = fields.get("Content-Type", "application/octet-stream")
        body, content_type = encode_multipart_formdata([*fields.items(), ("file", ("file", data, kind))])
        self._send(self._POST, url, {**checked_headers(headers), "content-type": content_type}, body)

    def _send(self, operation: Operation, url: str, headers: dict[str, str], body: bytes | None) -> Response:
        return self._transport.send(Request(operation, url, headers, body, api_key=None))
