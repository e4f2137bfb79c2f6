import json

import pytest
import requests


@pytest.fixture
def attachment(local):
    org_id = local.objects("organization")[0]["id"]
    return {"key": "k", "filename": "a.bin", "content_type": "image/png", "org_id": org_id}


def test_an_attachment_is_initialised_once_and_uploaded_once(local, http, attachment):
    upload = http.ok("POST", "/attachment", attachment)
    assert upload["signedUrl"].startswith(local.store_url + "/") and local.store_url != local.url
    assert http.post("/attachment", json=attachment).status_code == 409
    assert "contentLength" not in http.ok("GET", "/attachment", **attachment)
    puts = [requests.put(upload["signedUrl"], data, headers=upload["headers"]) for data in (b"\xff\x00", b"other")]
    assert [put.status_code for put in puts] == [200, 412]
    assert local.attachment("k") == (b"\xff\x00", {"upload_status": "uploading"})
    http.ok("POST", "/attachment/status", {**attachment, "status": {"upload_status": "done"}})
    metadata = http.ok("GET", "/attachment", **attachment)
    assert (metadata["contentLength"], metadata["status"]) == (2, {"upload_status": "done"})
    assert requests.get(metadata["downloadUrl"]).content == b"\xff\x00"


def test_the_store_refuses_a_key_a_missing_header_and_a_wrong_signature(local, http, attachment):
    upload = http.ok("POST", "/attachment", attachment)
    url, headers = upload["signedUrl"], upload["headers"]
    assert requests.put(url, b"x", headers={**headers, "Authorization": "Bearer key"}).status_code == 400
    assert requests.put(url, b"x").status_code == 403
    assert requests.put(url + "0", b"x", headers=headers).status_code == 403
    assert requests.get(url).status_code == 403
    assert local.attachment("k").data is None


@pytest.mark.parametrize("method", ["PUT", "POST"])
def test_a_large_batch_goes_through_the_overflow(local, http, dataset, method):
    local.logs3_payload_max_bytes, local.overflow_method = 500, method
    assert http.ok("GET", "/version")["logs3_payload_max_bytes"] == 500
    body = json.dumps({"rows": [{"dataset_id": dataset, "input": "é" * 500}]}, ensure_ascii=False).encode()
    assert http.post("/logs3", data=body).status_code == 413
    size = {"size_bytes": len(body)}
    upload = http.ok("POST", "/logs3/overflow", {"content_type": "application/json", "rows": [], **size})
    reference = {"rows": {"type": "logs3_overflow", "key": upload["key"], **size}}
    assert http.post("/logs3", json=reference).status_code == 400
    form = {"data": upload["fields"], "files": {"file": body}} if method == "POST" else {"data": body}
    assert requests.request(upload["method"], upload["signedUrl"], **form).ok
    http.ok("POST", "/logs3", reference)
    assert [row["input"] for row in local.rows()] == ["é" * 500]


def test_without_a_limit_there_is_no_overflow(local, http):
    local.logs3_payload_max_bytes = None
    assert http.ok("GET", "/version")["logs3_payload_max_bytes"] is None
    assert "does not accept overflow" in http.post("/logs3/overflow", json={}).text


def test_a_bundle_upload_can_be_repeated_and_chunked(local, http):
    bundle = http.ok("POST", "/function/code", {"runtime_context": {"runtime": "python", "version": "3.12"}})
    assert [requests.put(bundle["url"], iter([b"z", b"ip"])).status_code for _ in range(2)] == [200, 200]
    assert local.requests("putObject")[-1].body == b"zip"
