import asyncio
import sys

import pytest

import braintrust
from braintrust import start_span, traced
from braintrust._session.destinations import Destination
from braintrust.tracing import faults


class Unreadable(Exception):
    def __getattr__(self, name):
        raise KeyError(name)


@pytest.mark.parametrize(
    ("error", "is_failure"),
    [
        (SystemExit(0), False),
        (SystemExit(2), True),
        (KeyboardInterrupt(), True),
        (asyncio.CancelledError(), False),
        (StopIteration(), True),
        (type("GraphInterrupt", (Exception,), {})(), True),
        (Unreadable(), True),
    ],
    ids=lambda value: type(value).__name__,
)
def test_which_exceptions_are_errors(rows, error, is_failure):
    with pytest.raises(type(error)), start_span("s"):
        raise error
    assert (type(error).__name__ in (rows()["s"]["error"] or "")) is is_failure


def test_the_end_of_an_iterator_is_no_error(rows):
    class Empty:
        @traced
        def __next__(self):
            raise StopIteration

    assert next(Empty(), None) is None and rows()["__next__"]["error"] is None


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Exception groups are new in 3.11")
@pytest.mark.parametrize(("other", "is_failure"), [(GeneratorExit(), False), (OSError(), True)])
def test_a_group_is_an_error_if_any_part_is(rows, other, is_failure):
    group = BaseExceptionGroup("tasks", [asyncio.CancelledError(), other])  # noqa: F821
    with pytest.raises(type(group)), start_span("s"):
        raise group
    assert bool(rows()["s"]["error"]) is is_failure


def test_a_field_that_cannot_be_read_costs_only_itself(rows):
    class Changing(dict):
        def __iter__(self):
            raise RuntimeError("dictionary changed size during iteration")

    with start_span("s", input=1, metrics=Changing(a=1)) as span:
        span.log(output=2, scores=Changing(a=1))
        with pytest.raises(ValueError, match="score"):
            span.log(scores={"a": 7})
    assert (rows()["s"]["input"], rows()["s"]["output"]) == (1, 2)


def test_a_fault_of_ours_is_a_warning_for_logs_and_an_error_for_experiments(braintrust_local, monkeypatch, caplog):
    logger = braintrust.init_logger("p")
    monkeypatch.setattr(faults, "_reported", set())
    monkeypatch.setattr(Destination, "write", lambda *_: 1 / 0)
    logger.log_feedback(logger.log(input=1), comment="c")
    logger.info("text")
    assert list(traced(lambda: (n for n in [1]))()) == [1]
    with pytest.raises(KeyError), start_span() as span:
        braintrust.update_span(span.export(), output=1)
        raise KeyError
    [warning] = caplog.messages
    assert "ZeroDivisionError" in warning
    with pytest.raises(ZeroDivisionError):
        braintrust.init("p").log(input=1, output=1, scores={})


def test_an_update_that_comes_before_its_span_is_in_the_right_trace(braintrust_local):
    logger = braintrust.init_logger("p")
    logger.update_span("early", span_id="s", root_span_id="r", output=1)
    with start_span() as span:
        exported = span.export()
    braintrust.flush()
    braintrust.update_span(exported, output=2)
    rows = {row["id"]: row for row in braintrust_local.rows()}
    assert (rows["early"]["span_id"], rows["early"]["root_span_id"], rows[span.id]["output"]) == ("s", "r", 2)
    [update] = braintrust_local.requests("logs3")[-1].json()["rows"]
    assert (update["span_id"], update["root_span_id"]) == (span.span_id, span.root_span_id)
    with pytest.raises(ValueError, match="together"):
        logger.update_span("early", span_id="s")
    with pytest.raises(ValueError, match="exported span"):
        braintrust.update_span(exported, span_id="s", root_span_id="r")
