"""The object store, which has its own origin and signed URLs, and the routes that hand out those URLs."""

import email
import hmac
import uuid
from urllib.parse import urlencode

from braintrust._local.http_types import Json, Refusal, Request, Response, unsupported

from .call import Call, Service
from .database import Store
from .routing import route
from .validation import optional, required

_UPLOAD_STATUSES = ("uploading", "done", "error")


def _signature(service: Service, method: str, name: str) -> str:
    return hmac.new(service.signing_key, f"{method} {name}".encode(), "sha256").hexdigest()


def _signed_url(service: Service, method: str, name: str) -> str:
    return f"{service.store_url}/{name}?{urlencode({'signature': _signature(service, method, name)})}"


def _check_signature(service: Service, request: Request, name: str) -> None:
    if "Authorization" in request.headers:
        raise Refusal(400, "A signed URL takes no Authorization header: the API key must not come here", text=True)
    given = request.query.get("signature", [""])[-1]
    if not hmac.compare_digest(given.encode(), _signature(service, request.method, name).encode()):
        raise Refusal(403, "The signature does not match this request", text=True)


def read_file(store: Store, name: str) -> bytes | None:
    data: bytes | None = store.value("SELECT data FROM files WHERE name = ?", name)
    return data


def _size(store: Store, name: str) -> int | None:
    size: int | None = store.value("SELECT length(data) FROM files WHERE name = ?", name)
    return size


def _write_file(store: Store, name: str, content_type: str, data: bytes) -> None:
    store.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (name, content_type, data))


@route("putObject", "PUT /{}/{}", origin="store", keyless=True)
def _put_object(service: Service, request: Request, folder: str, id: str) -> Response:
    name = f"{folder}/{id}"
    _check_signature(service, request, name)
    only_if_new = request.headers.get("If-None-Match") == "*"
    if folder == "attachments" and not only_if_new:
        raise Refusal(403, "This URL was signed with the header If-None-Match, which the request lacks", text=True)
    if only_if_new and _size(service.store, name) is not None:
        raise Refusal(412, "The object exists already", text=True)
    _write_file(service.store, name, request.headers.get_content_type(), request.body)
    return Response.text("")


@route("postObject", "POST /{}/{}", origin="store", keyless=True)
def _post_object(service: Service, request: Request, folder: str, id: str) -> Response:
    name = f"{folder}/{id}"
    _check_signature(service, request, name)
    form = email.message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body)
    parts = {
        part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True) for part in form.walk()
    }
    data = parts.get("file")
    if parts.get("key") != name.encode() or list(parts)[-1] != "file" or not isinstance(data, bytes):
        raise Refusal(400, "Expected a multipart form with the given fields and then a part named file", text=True)
    _write_file(service.store, name, "application/json", data)
    return Response(status=204)


@route("getObject", "GET /{}/{}", origin="store", keyless=True)
def _get_object(service: Service, request: Request, folder: str, id: str) -> Response:
    name = f"{folder}/{id}"
    _check_signature(service, request, name)
    found = service.store.execute("SELECT data, content_type FROM files WHERE name = ?", (name,)).fetchone()
    if found is None:
        raise Refusal(404, "No such object", text=True)
    return Response(found[0], found[1], headers={"Content-Disposition": "attachment"})


def _attachment(call: Call, source: Json) -> Json:
    call.check_org(source)
    key = required(source, "key")
    found = call.store.match("attachment", call.org_id, key)
    if found is None:
        raise Refusal(400, f"No attachment has the key {key}")
    return found


def attachment_file(attachment: Json) -> str:
    return f"attachments/{attachment['id']}"


@route("initAttachment", "POST /attachment")
def _init_attachment(call: Call) -> Json:
    call.check_org(call.body)
    fields = {name: required(call.body, name) for name in ("key", "filename", "content_type", "org_id")}
    if call.store.match("attachment", call.org_id, fields["key"]):
        raise Refusal(409, f"An attachment with the key {fields['key']} already exists")
    attachment = {**fields, "id": str(uuid.uuid4()), "status": {"upload_status": "uploading"}}
    call.store.put("attachment", call.org_id, attachment, call.org_id, fields["key"])
    headers = {"Content-Type": fields["content_type"], "If-None-Match": "*"}
    return {"signedUrl": _signed_url(call.service, "PUT", attachment_file(attachment)), "headers": headers}


@route("setAttachmentStatus", "POST /attachment/status")
def _set_attachment_status(call: Call) -> Json:
    attachment, status = _attachment(call, call.body), required(call.body, "status", dict)
    if status.get("upload_status") not in _UPLOAD_STATUSES:
        raise Refusal(400, f"upload_status must be one of {', '.join(_UPLOAD_STATUSES)}")
    call.store.put("attachment", call.org_id, {**attachment, "status": status}, call.org_id, attachment["key"])
    return {}


@route("getAttachment", "GET /attachment")
def _get_attachment(call: Call) -> Json:
    if "url" in call.query:
        raise unsupported("external attachments, which are in a store that it cannot reach")
    attachment = _attachment(call, call.query)
    name = attachment_file(attachment)
    metadata = {"downloadUrl": _signed_url(call.service, "GET", name), "status": attachment["status"]}
    size = _size(call.store, name)
    return metadata if size is None else {**metadata, "contentLength": size}


@route("logs3Overflow", "POST /logs3/overflow")
def _allocate_overflow(call: Call) -> Json:
    if call.service.logs3_payload_max_bytes is None:
        raise Refusal(400, "This server does not accept overflow uploads")
    required(call.body, "size_bytes", int)
    required(call.body, "rows", list)
    method, name = call.service.overflow_method, f"overflow/{uuid.uuid4()}"
    upload = {"method": method, "signedUrl": _signed_url(call.service, method, name), "key": name}
    upload_headers = {"headers": {"Content-Type": required(call.body, "content_type")}}
    return {**upload, **upload_headers, **({"fields": {"key": name}} if method == "POST" else {})}


def read_overflow(call: Call, reference: Json) -> bytes:
    key = required(reference, "key")
    data = read_file(call.store, key) if key.startswith("overflow/") else None
    if reference.get("type") != "logs3_overflow" or data is None:
        raise Refusal(400, f"Nothing was uploaded for the overflow key {key}")
    if optional(reference, "size_bytes", int) not in (None, len(data)):
        raise Refusal(400, f"size_bytes is {reference['size_bytes']}, but {len(data)} bytes were uploaded")
    return data


@route("allocateBundle", "POST /function/code")
def _allocate_bundle(call: Call) -> Json:
    call.check_org(call.body)
    bundle = {"id": str(uuid.uuid4()), "runtime_context": required(call.body, "runtime_context", dict)}
    call.store.put("bundle", call.org_id, bundle)
    return {"url": _signed_url(call.service, "PUT", f"bundles/{bundle['id']}"), "bundleId": bundle["id"]}
