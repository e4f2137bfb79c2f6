"""The writer against a server that fails or refuses."""

import asyncio
import json
import pickle
import threading
import time

import pytest
import requests

import braintrust
from braintrust import BraintrustDeliveryError
from braintrust.api import BraintrustHTTPError
from braintrust.testing.faults import CutBody, Delay, LoseResponse, Reset, Status
from programs import command, outbox_files, until


def inputs(backend, **where):
    return sorted(row["input"] for row in backend.rows(**where))


def test_nothing_is_requested_until_rows_are_sent(backend):
    braintrust.init_logger("p")
    braintrust.init("p", "e", dataset=braintrust.init_dataset("p", "d"))
    assert braintrust.flush() == braintrust.FlushResult()
    assert backend.requests() == []


def test_log_returns_while_uploads_stall_and_all_rows_arrive(backend):
    backend.fault("logs3", Delay(600), times=None)
    experiment = braintrust.init("p", "e")
    for n in range(15_000):
        experiment.log(input=n, output="x" * 200, scores={})
    assert backend.rows() == []
    backend.clear_faults()
    assert experiment.flush().delivered == 15_000
    assert inputs(backend) == list(range(15_000))
    assert outbox_files() == []


def test_a_429_pauses_all_sending_for_as_long_as_it_asks(backend):
    first, second = braintrust.init_logger("a"), braintrust.init_logger("b")
    assert first.id != second.id
    backend.fault("logs3", Status(429, {"Retry-After": "1.5"}))
    first.log(input=1)
    until(lambda: first.flush(timeout=0.05).error)
    second.log(input=2)
    assert braintrust.flush().delivered == 2
    refused, *later = backend.requests("logs3")
    assert len(later) == 2
    assert all(request.time >= refused.time + 1.5 for request in later)


def test_flush_does_not_sit_out_a_wait_that_outlasts_it(backend, caplog):
    backend.fault("logs3", Status(429, {"Retry-After": "86400"}))
    logger = braintrust.init_logger("p")
    logger.log(input=1)
    result = logger.flush()
    assert (result.pending, result.error.status_code, len(backend.requests("logs3"))) == (1, 429, 1)
    assert "pauses delivery for up to a minute" in caplog.text


def test_a_query_s_429_does_not_pause_rows(backend):
    backend.fault("*", lambda r: Status(429, {"Retry-After": "600"}) if r.path == "/btql" else None, times=None)
    dataset = braintrust.init_dataset("p", "d", _internal_btql={"filter": {"op": "literal", "value": True}})
    with pytest.raises(BraintrustHTTPError, match="429"):
        list(dataset)
    dataset.insert(input=1)
    assert dataset.flush(timeout=20).delivered == 1


@pytest.mark.parametrize(
    "fault", [Status(503), Status(408), Reset(), LoseResponse(), CutBody(), Status(200, body="<p>")]
)
def test_each_failure_costs_exactly_one_more_request(backend, quick_retries, fault):
    for operation in ("login", "postProject", "logs3"):
        backend.fault(operation, fault, times=5)
    logger = braintrust.init_logger("p")
    logger.log(input=1)
    assert logger.flush().delivered == 1
    assert [len(backend.requests(name)) for name in ("login", "postProject", "logs3")] == [6, 6, 6]
    assert inputs(backend) == [1]


def test_the_writer_keeps_retrying_through_an_injected_adapter(backend, quick_retries):
    class Counting(requests.adapters.HTTPAdapter):
        sent = 0

        def send(self, *args, **kwargs):
            self.sent += 1
            return super().send(*args, **kwargs)

    logger = braintrust.init_logger("p")
    braintrust.set_http_adapter(adapter := Counting())
    backend.fault("logs3", Status(503), times=2)
    logger.log(input=braintrust.Attachment(data=b"x", filename="x", content_type="text/plain"))
    assert logger.flush().delivered == 2
    assert len(backend.requests("logs3")) == 3
    assert adapter.sent == len(backend.requests())


def test_flush_gives_up_without_progress_and_the_rows_still_arrive_later(backend, quick_retries, monkeypatch):
    monkeypatch.setattr("braintrust._delivery.writer.PATIENCE", 0.5)
    experiment = braintrust.init("p", "e")
    assert experiment.id
    backend.fault("logs3", Status(503), times=None)
    experiment.log(input=1, scores={})
    until(lambda: braintrust.flush().error)
    with pytest.raises(BraintrustDeliveryError, match=r"experiment 'e'.*1 pending.*503") as caught:
        experiment.summarize()
    assert isinstance(caught.value.__cause__, BraintrustHTTPError)
    assert pickle.loads(pickle.dumps(caught.value)).pending == 1
    backend.clear_faults()
    until(lambda: braintrust.flush().delivered == 1)


def test_flush_keeps_to_a_timeout_and_to_a_deadline(backend):
    backend.fault("logs3", Delay(600), times=None)
    logger = braintrust.init_logger("p")
    logger.log(input=1)
    assert logger.flush(timeout=0.1).pending == 1
    with braintrust.call_options(deadline=0.1):
        assert braintrust.flush().pending == 1


def test_call_options_do_not_reach_background_delivery(backend):
    logger = braintrust.init_logger("p")
    with braintrust.call_options(headers={"x-mine": "1"}):
        logger.log(input=1)
        logger.flush()
    assert [request.headers.get("x-mine") for request in backend.requests()] == [None] * 3


def test_flush_returns_although_other_threads_keep_logging(backend):
    logger, stop = braintrust.init_logger("p"), threading.Event()

    def log_for_ever():
        while not stop.wait(0.001):
            logger.log(input=0)

    thread = threading.Thread(target=log_for_ever)
    thread.start()
    try:
        logger.log(input=1)
        assert logger.flush().ok
        assert 1 in inputs(backend)
    finally:
        stop.set()
        thread.join()


def test_a_413_splits_the_batch(backend):
    backend.logs3_payload_max_bytes = 50_000
    dataset = braintrust.init_dataset("p", "d")
    for n in range(500):
        dataset.insert(input=n, expected="x" * 1000)
    assert dataset.flush().delivered == 500
    assert inputs(backend) == list(range(500))
    assert 413 in {request.status for request in backend.requests("logs3")}


@pytest.mark.parametrize("method", ["PUT", "POST"])
@pytest.mark.parametrize(("limit", "size"), [(20_000, 30_000), (5 * 2**20, 6 * 2**20)])
def test_a_row_over_the_limit_goes_through_overflow_once(backend, quick_retries, method, limit, size):
    backend.logs3_payload_max_bytes, backend.overflow_method = limit, method
    backend.fault("version", Status(503), Status(403, body="<html>Access denied</html>"))
    backend.fault("logs3", lambda request: Status(503) if b"logs3_overflow" in request.body else None, times=6)
    dataset = braintrust.init_dataset("p", "d")
    dataset.insert(input="x" * size)
    assert dataset.flush().delivered == 1
    assert inputs(backend) == ["x" * size]
    (upload,) = backend.requests(f"{method.lower()}Object")
    assert upload.headers.get("authorization") is None
    assert len(backend.requests("version")) == 3


def test_a_row_too_large_for_a_server_without_overflow_is_kept(backend):
    backend.logs3_payload_max_bytes = None
    backend.fault("logs3", lambda request: Status(413) if len(request.body) > 9000 else None, times=None)
    logger = braintrust.init_logger("p")
    for value in ("a", "x" * 10_000, "b"):
        logger.log(input=value)
    assert logger.flush().rejected == 1
    assert inputs(backend) == ["a", "b"]


@pytest.mark.parametrize("status", [400, 403, 422])
def test_a_refused_row_is_kept_with_the_reason_and_its_neighbours_arrive(backend, status, caplog):
    refuse = Status(status, {"x-bt-internal-trace-id": "1"}, body="no poison here")
    backend.fault("logs3", lambda request: refuse if b"poison" in request.body else None, times=None)
    experiment = braintrust.init("p", "e")
    for n in range(200):
        experiment.log(input=n, output="poison" if n in (0, 77) else "fine", scores={})
    with pytest.raises(BraintrustDeliveryError, match=r"2 rejected; 198 delivered.*no poison here"):
        experiment.flush()
    assert inputs(backend) == [n for n in range(200) if n not in (0, 77)]
    assert "no poison here" in caplog.text
    kept = json.loads(command("outbox", "list", "--jsonl").stdout)
    assert (kept["state"], kept["rows"]) == ("rejected", 2) and "no poison here" in kept["reason"]

    sent = len(backend.requests("logs3"))
    assert sent < 40
    with pytest.raises(BraintrustDeliveryError):
        experiment.summarize(strict=False)
    command("outbox", "send")
    assert len(backend.requests("logs3")) == sent


def test_many_bad_rows_do_not_condemn_the_good_one(backend):
    backend.fault("logs3", lambda request: Status(400) if b"poison" in request.body else None, times=None)
    logger = braintrust.init_logger("p")
    for n in range(60):
        logger.log(input="fine" if n == 41 else "poison")
    assert logger.flush().rejected == 59
    assert inputs(backend) == ["fine"]


PROXY_PAGE = Status(403, {"content-type": "text/html"}, body="<html>Access denied</html>")


@pytest.mark.parametrize("operation", ["login", "postProject", "postExperiment", "logs3"])
@pytest.mark.parametrize("page", [PROXY_PAGE, Status(403, body={"message": "Forbidden"})])
def test_a_403_that_is_not_the_service_s_is_an_outage(backend, quick_retries, operation, page):
    backend.fault(operation, page, times=8)
    experiment = braintrust.init("p", "e")
    for n in range(4):
        experiment.log(input=n, scores={})
    assert experiment.flush().delivered == 4


@pytest.mark.parametrize("fault", [Status(500), Status(502), PROXY_PAGE])
def test_a_row_that_always_fails_does_not_hold_up_the_rest(backend, quick_retries, fault):
    backend.fault("logs3", lambda request: fault if b"poison" in request.body else None, times=None)
    logger = braintrust.init_logger("p")
    for n in range(16):
        logger.log(input=n, output="poison" if n == 5 else None)
    result = logger.flush()
    assert (result.delivered, result.pending, result.rejected) == (15, 1, 0)


def test_a_long_run_of_500s_rejects_nothing(backend, quick_retries):
    backend.fault("logs3", Status(500), times=150)
    logger = braintrust.init_logger("p")
    for n in range(8):
        logger.log(input=n)
    assert logger.flush().delivered == 8


def test_a_forbidden_project_costs_few_requests_and_no_other_rows(backend):
    allowed, forbidden = braintrust.init_logger("allowed"), braintrust.init_logger("forbidden")
    experiment = braintrust.init("allowed", "e")
    backend.forbid(forbidden.id)
    for n in range(500):
        allowed.log(input=n)
        forbidden.log(input=n)
    experiment.log(input=0, scores={})
    assert experiment.flush().delivered == 1
    assert (allowed.flush().delivered, forbidden.flush().rejected) == (500, 500)
    assert len(backend.requests("logs3")) < 100

    backend.allow(forbidden.id)
    assert "500 delivered" in command("outbox", "send", "--rejected").stdout
    assert inputs(backend, project="forbidden") == list(range(500))
    assert outbox_files() == []


def test_a_wrong_key_fails_at_once_and_the_rows_wait_for_it(backend):
    experiment = braintrust.init("p", "e", api_key="sk-not-known-yet")
    experiment.log(input=1, scores={})
    with pytest.raises(BraintrustDeliveryError, match=r"1 pending.*API key was refused"):
        experiment.flush()
    assert len(backend.requests()) == 1
    backend.add_api_key("sk-not-known-yet")
    assert experiment.flush().delivered == 1


def test_rows_logged_before_the_program_has_a_key_arrive_once_it_has(backend, monkeypatch):
    monkeypatch.delenv("BRAINTRUST_API_KEY")
    logger = braintrust.init_logger("p")
    logger.log(input=1)
    assert "No Braintrust API key" in str(logger.flush().error)
    braintrust.login(api_key=backend.api_key)
    assert logger.flush().delivered == 1


def test_a_further_flush_in_a_known_outage_returns_sooner(backend, monkeypatch):
    monkeypatch.setattr("braintrust._delivery.writer.PATIENCE", 1.5)
    monkeypatch.setattr("braintrust._delivery.flushes.KNOWN_OUTAGE_PATIENCE", 0)
    backend.fault("logs3", Delay(600), times=None)
    logger = braintrust.init_logger("p")
    logger.log(input=1)
    until(lambda: backend.requests("logs3"))
    assert logger.flush().pending == 1
    monkeypatch.setattr("braintrust._delivery.writer.PATIENCE", 1.4)
    threading.Timer(1.2, backend.clear_faults).start()
    assert logger.flush().pending == 1


def test_rows_go_with_the_key_that_replaces_a_revoked_one(backend):
    logger = braintrust.init_logger("p")
    assert logger.id
    new_key = backend.add_api_key(org_name=backend.org_name)
    braintrust.init_logger("other", api_key=backend.add_api_key(org_name="other")).log(input=0)
    backend.revoke_api_key(backend.api_key)
    logger.log(input=1)
    assert braintrust.flush().pending == 1
    braintrust.login(api_key=new_key, force_login=True)
    assert braintrust.flush().ok
    assert inputs(backend, project="p") == [1]


def test_flush_async_leaves_the_event_loop_free(backend):
    async def main():
        braintrust.init_logger("p").log(input=1)
        flushing = asyncio.ensure_future(braintrust.flush_async())
        while not backend.requests("logs3"):
            await asyncio.sleep(0.01)
        assert not flushing.done()
        backend.clear_faults()
        return await flushing

    backend.fault("logs3", Delay(600))
    assert asyncio.run(main()).delivered == 1


def test_two_keys_each_deliver_their_own_rows(backend):
    other_key = backend.add_api_key(org_name="other")
    loggers = [braintrust.init_logger("p"), braintrust.init_logger("p", api_key=other_key)]
    for n, logger in enumerate(loggers):
        with logger.start_span(input=n) as span:
            braintrust.update_span(span.export(), output=n)
    assert braintrust.flush().delivered == 2
    assert {row["project_id"]: row["output"] for row in backend.rows()} == {loggers[0].id: 0, loggers[1].id: 1}
    assert loggers[0].org_id != loggers[1].org_id


def test_a_synchronous_logger_raises_for_its_own_row_only(backend):
    backend.fault("logs3", Status(400))
    logger = braintrust.init_logger("p", async_flush=False)
    with pytest.raises(BraintrustDeliveryError):
        logger.log(input=1)
    logger.log(input=2)
    assert inputs(backend) == [2]


def test_sync_flush_sends_only_when_asked_and_raises(backend, monkeypatch):
    monkeypatch.setenv("BRAINTRUST_SYNC_FLUSH", "1")
    braintrust.init_logger("p").log(input=1)
    time.sleep(0.3)
    assert backend.requests() == []
    backend.fault("logs3", Status(400))
    with pytest.raises(BraintrustDeliveryError):
        braintrust.flush()


def test_batch_size_and_payload_folder_settings(backend, monkeypatch, tmp_path):
    monkeypatch.setenv("BRAINTRUST_DEFAULT_BATCH_SIZE", "4")
    monkeypatch.setenv("BRAINTRUST_SYNC_FLUSH", "1")
    monkeypatch.setenv("BRAINTRUST_ALL_PUBLISH_PAYLOADS_DIR", str(tmp_path))
    logger = braintrust.init_logger("p")
    for n in range(10):
        logger.log(input=n)
    logger.flush()
    assert sorted(len(request.json()["rows"]) for request in backend.requests("logs3")) == [2, 4, 4]
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {r.body for r in backend.requests("logs3")}
