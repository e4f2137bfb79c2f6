"""A row's writes take effect in the order in which they were logged."""

import json
import os

import pytest
from hypothesis import given, strategies as st

import braintrust
from braintrust._rows.merging import fold
from braintrust.testing.faults import Delay, LoseResponse, Reset, Status
from programs import command, outbox_files, run, start, until
from row_model import apply


@pytest.mark.parametrize("fault", [Status(503), Reset(), LoseResponse(), Delay(0.7)])
def test_a_retried_first_write_does_not_erase_a_later_merge(backend, fault):
    backend.fault("logs3", fault)
    span = braintrust.init_logger("p").start_span(input="in")
    until(lambda: backend.requests("logs3"))
    span.log(output="out")
    assert braintrust.flush().ok
    assert [(row["input"], row["output"]) for row in backend.rows()] == [("in", "out")]


def test_order_holds_between_a_project_s_name_and_its_id(backend):
    by_id = braintrust.init_logger(project_id=braintrust.init_logger("p").id)
    by_name = braintrust.init_logger("p")
    backend.fault("postProject", Status(503))
    by_id.log(id="other", input=0)
    by_name.log(id="row", input=1)
    by_id.update_span("row", output=2)
    assert braintrust.flush().ok
    assert {row["id"]: (row["input"], row["output"]) for row in backend.rows()}["row"] == (1, 2)


def test_a_later_process_sends_what_was_left_before_its_own_merge(backend):
    backend.fault("logs3", Status(503), times=None)
    process = start("braintrust.init_logger('p').log(id='row', input='in'); time.sleep(60)")
    until(lambda: backend.requests("logs3"))
    process.kill()
    process.communicate()
    backend.clear_faults()
    backend.fault("logs3", Status(503))
    run("braintrust.init_logger('p').update_span('row', output='out')")
    assert [(row["input"], row["output"]) for row in backend.rows()] == [("in", "out")]


def test_a_saved_write_that_was_delivered_is_not_replayed_over_a_later_merge(backend):
    backend.fault("logs3", Status(503), times=None)
    process = start("""
        span = braintrust.init_logger("p").start_span(input="in")
        sys.stdin.readline()
        braintrust.flush()
        span.log(output="out")
        braintrust.flush()
        os._exit(0)
    """)
    until(outbox_files)
    backend.clear_faults()
    process.communicate("\n")
    assert braintrust.flush().delivered == 0
    assert [(row["input"], row["output"]) for row in backend.rows()] == [("in", "out")]


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_an_ended_process_s_write_takes_its_place_between_those_of_a_running_one(backend):
    program = """
        logger = braintrust.init_logger("p")
        logger.log(id="row", input="parent", output="parent", expected="parent")
        if os.fork() == 0:
            logger.update_span("row", output="child", expected="child")
            os._exit(0)
        os.wait()
        logger.update_span("row", expected="parent again")
    """
    run(program, env={"BRAINTRUST_SYNC_FLUSH": "1"})
    (row,) = backend.rows()
    assert (row["input"], row["output"], row["expected"]) == ("parent", "child", "parent again")


def test_no_request_holds_a_row_twice(backend):
    with braintrust.init_logger("p").start_span() as span:
        for n in range(50):
            span.log(metadata={f"k{n}": n})
    braintrust.flush()
    assert all(len(request.json()["rows"]) == 1 for request in backend.requests("logs3"))
    assert len(backend.rows()[0]["metadata"]) == 50


keys = st.sampled_from("ab")
values = st.recursive(st.none() | st.integers(0, 3) | st.just([1]), lambda v: st.dictionaries(keys, v), max_leaves=5)
merges = st.fixed_dictionaries(
    {"_is_merge": st.just(True)},
    optional={"a": values, "b": values, "_merge_paths": st.lists(st.lists(keys, min_size=1, max_size=2), max_size=2)},
)
writes = merges | st.dictionaries(keys, values) | st.just({"_object_delete": True})


@given(stored=st.none() | st.dictionaries(keys, values), sequence=st.lists(writes, min_size=1, max_size=5))
def test_a_folded_write_does_what_its_writes_would_have_done(stored, sequence):
    expected = stored
    for write in sequence:
        expected = apply(expected, write)
    ((_, folded),) = fold(("row", json.dumps(write).encode()) for write in sequence)
    assert apply(stored, json.loads(folded)) == expected


def test_a_rejected_write_is_sent_again_before_a_later_one_that_still_waits(backend):
    def refuse_once_the_update_waits(request):
        process.stdin.write("\n")
        process.stdin.flush()
        until(lambda: any(b'"out"' in path.read_bytes() for path in outbox_files()))
        return Status(403)

    backend.fault("logs3", refuse_once_the_update_waits, Delay(600))
    program = """
        logger = braintrust.init_logger("p")
        logger.log(id="row", input="in")
        input()
        logger.update_span("row", output="out")
        time.sleep(60)
    """
    process = start(program)
    until(lambda: len(backend.requests("logs3")) == 2)
    process.kill()
    process.communicate()
    command("outbox", "send", "--rejected")
    assert [(row["input"], row.get("output")) for row in backend.rows()] == [("in", "out")]


def test_what_was_left_goes_first_when_the_key_is_loaded_after_init(backend):
    save_only = {"BRAINTRUST_DISABLE_ATEXIT_FLUSH": "1", "BRAINTRUST_SYNC_FLUSH": "1"}
    run("braintrust.init_logger('p').log(id='row', input='old')", env=save_only)
    program = """
        key = os.environ.pop("BRAINTRUST_API_KEY")
        logger = braintrust.init_logger("p")
        os.environ["BRAINTRUST_API_KEY"] = key
        logger.log(id="row", input="new")
        logger.flush()
    """
    run(program)
    assert braintrust.flush().ok
    assert [row["input"] for row in backend.rows()] == ["new"]
