import copy
import json
import pickle

import pytest

import braintrust
from braintrust import Attachment, BraintrustDeliveryError
from braintrust.testing.faults import LoseResponse, Reset, Status
from programs import outbox_files, run, start, until

DONE = {"upload_status": "done"}


def text(data=b"hello"):
    return Attachment(data=data, filename="ü &.txt", content_type="text/plain")


def counts(backend):
    return [len(backend.requests(name)) for name in ("initAttachment", "putObject", "setAttachmentStatus")]


def test_it_is_uploaded_once_from_any_depth_and_read_back(backend):
    attachment = text()
    dataset = braintrust.init_dataset("p", "d")
    dataset.insert(input={"files": [attachment, copy.deepcopy(attachment)]}, metadata={"again": attachment})
    (row,) = dataset
    read = row["input"]["files"][0]
    assert (read.reference, read.data, read.status()) == (attachment.reference, b"hello", DONE)
    assert str(row["metadata"]["again"]) == "data:text/plain;base64,aGVsbG8="
    assert backend.api_key.encode() not in pickle.dumps(row)
    dataset.insert(input=read)
    assert [row["input"].data for row in dataset.fetch() if not isinstance(row["input"], dict)] == [b"hello"]
    assert attachment.upload() == DONE
    assert counts(backend) == [1, 1, 1]
    assert not any(r.headers.get("authorization") for r in backend.requests() if r.operation.endswith("Object"))


def test_json_and_external_attachments(backend):
    external = braintrust.ExternalAttachment(url="s3://bucket/a.pdf", filename="a.pdf", content_type="application/pdf")
    data = braintrust.JSONAttachment({"a": (1, "é")}, pretty=True)
    braintrust.init_logger("p").log(input=external, output=data)
    assert braintrust.flush().delivered == 2
    (row,) = backend.rows()
    assert row["input"] == external.reference
    assert backend.attachment(row["output"]["key"]).data.decode() == json.dumps(
        {"a": [1, "é"]}, indent=2, ensure_ascii=False
    )


def test_a_file_may_go_once_it_is_logged(backend, tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes(b"from disk")
    attachment = text(path)
    braintrust.init_logger("p").log(input=attachment)
    path.unlink()
    assert braintrust.flush().ok
    assert backend.attachment(attachment.reference["key"]).data == b"from disk"


def test_a_missing_file_fails_the_experiment_s_flush_but_not_its_row(backend, tmp_path):
    attachment = text(str(tmp_path / "missing"))
    experiment = braintrust.init("p", "e")
    experiment.log(input=attachment, scores={})
    with pytest.raises(BraintrustDeliveryError, match=r"1 dropped; 1 delivered.*missing"):
        experiment.flush()
    assert attachment.upload()["upload_status"] == "error"


def test_a_masked_attachment_is_not_uploaded(backend):
    braintrust.set_masking_function(lambda value: "hidden" if isinstance(value, Attachment) else value)
    kept = text()
    braintrust.init_logger("p").log(input=text(b"secret"), output=[kept])
    braintrust.flush()
    assert [request.body for request in backend.requests("putObject")] == [b"hello"]


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ({"putObject": [LoseResponse()]}, [1, 1, 1]),
        ({"putObject": [LoseResponse()], "getAttachment": [Status(503)]}, [1, 2, 1]),
        ({"putObject": [Reset(), Status(503)]}, [1, 3, 1]),
        ({"setAttachmentStatus": [LoseResponse(), Status(503)]}, [1, 1, 3]),
        ({"initAttachment": [Status(429)]}, [2, 1, 1]),
        ({"initAttachment": [Status(503)]}, [2, 1, 1]),
    ],
)
def test_it_ends_as_done_after_any_passing_failure(backend, quick_retries, faults, expected):
    for operation, sequence in faults.items():
        backend.fault(operation, *sequence)
    attachment = text()
    assert attachment.upload() == DONE
    assert backend.attachment(attachment.reference["key"]) == (b"hello", DONE)
    assert counts(backend) == expected


EXPIRED = Status(403, body="<Error><Code>AccessDenied</Code><Message>Request has expired</Message></Error>")


@pytest.mark.parametrize(
    ("operation", "faults"),
    [("initAttachment", [LoseResponse()]), ("initAttachment", [Status(409)]), ("putObject", [Status(503), EXPIRED])],
)
def test_without_its_upload_url_it_arrives_under_a_new_key_that_its_rows_point_at(backend, operation, faults):
    backend.fault(operation, *faults)
    attachment, experiment = text(), braintrust.init("p", "e")
    with experiment.start_span(input=[attachment]) as span:
        until(backend.rows)
        span.log(output="later")
    assert experiment.flush().delivered == 2
    experiment.log(input=[attachment], output="again", scores={}, allow_concurrent_with_spans=True)
    experiment.flush()
    (key,) = {row["input"][0]["key"] for row in backend.rows()}
    assert sorted(row["output"] for row in backend.rows()) == ["again", "later"]
    assert key != attachment.reference["key"] and backend.attachment(key) == (b"hello", DONE)
    assert (len(backend.requests("initAttachment")), outbox_files()) == (2, [])


def test_an_attachment_that_is_uploaded_alone_takes_its_new_key(backend, quick_retries):
    backend.fault("initAttachment", LoseResponse())
    attachment = text()
    assert attachment.upload() == DONE
    assert braintrust.ReadonlyAttachment(attachment.reference).data == b"hello"


def test_a_function_is_invoked_with_the_key_that_arrived(backend, quick_retries):
    backend.register_function("p", "read", lambda input: backend.attachment(input["key"]).data.decode())
    backend.fault("initAttachment", LoseResponse())
    assert braintrust.invoke(project_name="p", slug="read", input=text()) == "hello"


def test_a_refused_upload_is_marked_as_an_error_and_kept(backend):
    backend.fault("putObject", Status(400), times=None)
    attachment = text()
    assert "400" in attachment.upload()["error_message"]
    with pytest.raises(RuntimeError, match="error"):
        _ = braintrust.ReadonlyAttachment(attachment.reference).data
    assert len(backend.requests("putObject")) == 2
    assert b"hello" in outbox_files("rejected/*/*")[0].read_bytes()


def test_each_destination_s_flush_waits_for_an_attachment_that_they_share(backend):
    backend.fault("putObject", Status(503), times=None)
    attachment, dataset = text(), braintrust.init_dataset("p", "d")
    braintrust.init_logger("p").log(input=attachment)
    dataset.insert(input=attachment)
    until(lambda: len(backend.rows()) == 2)
    with pytest.raises(BraintrustDeliveryError):
        dataset.flush(timeout=0.3)
    backend.clear_faults()
    assert braintrust.flush().ok
    assert [backend.attachment(row["input"]["key"]).data for row in backend.rows()] == [b"hello"] * 2


def test_an_outage_of_the_store_does_not_hold_rows_back(backend):
    backend.fault("putObject", Status(503), times=None)
    logger = braintrust.init_logger("p")
    for _ in range(30):
        logger.log(input=text())
    until(lambda: len(backend.rows()) == 30)
    until(lambda: logger.flush(timeout=0).pending == 30)


@pytest.mark.parametrize("operation", ["login", "putObject", "setAttachmentStatus"])
def test_the_next_process_finishes_an_upload(backend, operation):
    backend.fault(operation, Status(503), times=None)
    process = start("""
        data = braintrust.Attachment(data=bytes(range(256)), filename="a", content_type="a/b")
        braintrust.init_logger("p").log(input=data)
        time.sleep(60)
    """)
    until(lambda: backend.requests(operation))
    process.kill()
    process.communicate()
    backend.clear_faults()
    run("assert braintrust.flush().ok")
    assert backend.attachment(backend.rows()[0]["input"]["key"]) == (bytes(range(256)), DONE)
    assert len(backend.requests("initAttachment")) == (2 if operation == "putObject" else 1)
    assert outbox_files() == []
