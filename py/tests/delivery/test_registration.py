"""An experiment is created once, whatever happens to the request or the process."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import braintrust
from braintrust import BraintrustDeliveryError
from braintrust.api import BraintrustTransportError
from braintrust.testing.faults import Delay, LoseResponse, Status
from programs import command, has_stored_rows, outbox_files, run, start, until

LOG_ONE = """
braintrust.init("p", "e", metadata={"m": 1}).log(input=1, scores={})
time.sleep(60)
"""


def kill(process):
    process.kill()
    process.communicate()


def test_threads_log_in_and_register_once(backend):
    backend.fault("*", Delay(0.05), times=None)
    experiment = braintrust.init("p", "e")
    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(lambda _: experiment.id, range(16)))) == 1
    assert [request.operation for request in backend.requests()] == ["login", "postProject", "postExperiment"]
    assert outbox_files("registrations/*") == []


@pytest.mark.parametrize("vouched", [None, True])
def test_a_lost_answer_is_never_followed_by_a_second_creation(backend, vouched):
    backend.fault("postExperiment", LoseResponse())
    experiment = braintrust.init("p", "e")
    with braintrust.call_options(idempotent=vouched), pytest.raises(BraintrustTransportError):
        _ = experiment.id
    with pytest.raises(ValueError, match="not created again"):
        _ = experiment.id
    assert len(backend.requests("postExperiment")) == 1


def test_rows_of_an_experiment_in_doubt_are_kept_and_can_be_sent_into_it(backend):
    backend.fault("postExperiment", LoseResponse())
    experiment = braintrust.init("p", "e")
    experiment.log(input=1, scores={})
    with pytest.raises(BraintrustDeliveryError, match=r"1 rejected.*not created again"):
        experiment.flush()
    (created,) = backend.objects("experiment")
    entry = json.loads(command("outbox", "list", "--jsonl").stdout)
    command("outbox", "send", entry["id"], "--into", created["id"])
    assert [row["experiment_id"] for row in backend.rows()] == [created["id"]]
    assert len(backend.requests("postExperiment")) == 1


def test_a_person_can_have_it_created_again(backend):
    backend.fault("postExperiment", Status(503))
    braintrust.init("p", "e").log(input=1, scores={})
    assert braintrust.flush().rejected == 1
    command("outbox", "send", json.loads(command("outbox", "list", "--jsonl").stdout)["id"])
    assert len(backend.rows(experiment="e")) == 1


def test_sending_all_rejected_rows_does_not_repeat_a_creation_in_doubt(backend):
    backend.fault("postExperiment", LoseResponse())
    run("braintrust.init('p', 'e').log(input=1, scores={})")
    assert "not created again" in command("outbox", "send", "--rejected", status=1).stderr
    assert len(backend.requests("postExperiment")) == 1
    assert json.loads(command("outbox", "list", "--jsonl").stdout)["rows"] == 1


@pytest.mark.parametrize("days_later", [0, 2])
def test_rows_of_a_refused_registration_join_the_experiment_that_a_later_one_made(backend, days_later):
    backend.fault("postExperiment", Status(403))
    program = """
        experiment = braintrust.init("p", "e")
        for n in range(2):
            experiment.log(input=n, scores={})
            braintrust.flush()
    """
    run(program)
    for path in outbox_files("registrations/*"):
        os.utime(path, (time.time() - days_later * 86400,) * 2)
    run("braintrust.flush()")
    command("outbox", "send", json.loads(command("outbox", "list", "--jsonl").stdout)["id"])
    assert (len(backend.objects("experiment")), len(backend.rows(experiment="e"))) == (1, 2)


def test_a_registration_that_was_turned_away_is_sent_again(backend, quick_retries):
    backend.fault("postExperiment", Status(429), times=2)
    experiment = braintrust.init("p", "e")
    experiment.log(input=1, scores={})
    assert experiment.flush().delivered == 1
    assert (len(backend.requests("postExperiment")), len(backend.objects("experiment"))) == (3, 1)


def test_with_a_name_and_update_it_is_safe_to_retry(backend):
    backend.fault("postExperiment", LoseResponse())
    assert braintrust.init("p", "e", update=True).name == "e"
    assert (len(backend.requests("postExperiment")), len(backend.objects("experiment"))) == (2, 1)


def test_rows_logged_while_login_is_down_are_registered_by_the_next_process(backend):
    backend.fault("login", Status(503), times=None)
    process = start(LOG_ONE)
    until(has_stored_rows)
    kill(process)
    backend.clear_faults()
    assert braintrust.flush().delivered == 1
    assert [(each["name"], each["metadata"]) for each in backend.objects("experiment")] == [("e", {"m": 1})]


def test_a_kill_during_registration_does_not_lead_to_a_second_one(backend):
    backend.fault("postExperiment", Delay(600))
    process = start(LOG_ONE)
    until(lambda: has_stored_rows() and backend.requests("postExperiment"))
    kill(process)
    assert braintrust.flush().rejected == 1
    assert len(backend.requests("postExperiment")) == 1


def test_rows_saved_before_the_registration_go_to_the_experiment_that_it_made(backend):
    backend.fault("logs3", Status(503), times=None)
    process = start(LOG_ONE)
    until(lambda: backend.requests("logs3"))
    kill(process)
    backend.clear_faults()
    assert run("print(braintrust.flush().delivered)").stdout == "1\n"
    assert len(backend.requests("postExperiment")) == 1


def test_waiting_for_another_thread_s_login_keeps_to_the_deadline(backend):
    backend.fault("login", Delay(600))
    logger = braintrust.init_logger("p")
    logger.log(input=1)
    until(backend.requests)
    with braintrust.call_options(deadline=0.1), pytest.raises(BraintrustTransportError, match="deadline"):
        _ = logger.id


def test_into_is_refused_for_rows_that_it_would_not_redirect(backend):
    backend.fault("logs3", Status(400))
    run("braintrust.init_logger('p').log(input=1)")
    entry = json.loads(command("outbox", "list", "--jsonl").stdout)
    refused = command("outbox", "send", entry["id"], "--into", braintrust.init("p").id, status=1)
    assert "--into is for an experiment whose registration is in doubt" in refused.stderr
    assert backend.rows() == []
