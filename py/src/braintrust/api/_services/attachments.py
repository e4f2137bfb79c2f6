"""The routes for attachments."""

from collections.abc import Mapping
from typing import Any

from braintrust.api._http.service import Operation, Service
from braintrust.api.policies import RetryMode

from .object_store import ObjectStore

INIT = Operation("initAttachment", "POST", "/attachment", RetryMode.NONE)
METADATA = Operation("getAttachment", "GET", "/attachment", RetryMode.SAFE_READ)
SET_STATUS = Operation("setAttachmentStatus", "POST", "/attachment/status", RetryMode.IDEMPOTENT_WRITE)


class AttachmentsAPI(Service):
    """A `reference` is what a row holds: `filename`, `content_type`, and `key` or, if external, `url`."""

    def init(self, reference: Mapping[str, Any], org_id: str) -> dict[str, Any]:
        """Reserve the key and get `signedUrl` and `headers`. A key that was used before is a 409."""
        response = self._send(INIT, body=_identity(reference, org_id))
        target = response.json()
        if not isinstance(target, dict) or "signedUrl" not in target:
            raise response.unexpected("an upload URL")
        return target

    def upload(self, target: Mapping[str, Any], data: bytes) -> None:
        """Send the bytes to what `init` returned. Its headers forbid overwriting, so a repeat fails if one arrived."""
        ObjectStore(self._channel.transport).put(target["signedUrl"], data, target.get("headers"))

    def set_status(self, key: str, org_id: str, status: Mapping[str, Any]) -> None:
        self._send(SET_STATUS, body={"key": key, "org_id": org_id, "status": status})

    def metadata(self, reference: Mapping[str, Any], org_id: str) -> dict[str, Any]:
        """`downloadUrl` and `status`, and `contentLength` once the object exists."""
        metadata: dict[str, Any] = self._call(METADATA, query=_identity(reference, org_id))
        return metadata

    def download(self, url: str) -> bytes:
        return ObjectStore(self._channel.transport).get(url)


def _identity(reference: Mapping[str, Any], org_id: str) -> dict[str, Any]:
    location = "key" if "key" in reference else "url"
    return {name: reference[name] for name in (location, "filename", "content_type")} | {"org_id": org_id}
