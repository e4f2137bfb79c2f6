import asyncio
import logging
import random
import re
import uuid
from decimal import Decimal
from fractions import Fraction
from urllib.parse import parse_qs, urlsplit

import pytest

import braintrust
from braintrust.testing.faults import Status


@pytest.fixture
def logger(braintrust_local):
    return braintrust.init_logger("p")


def by_name(backend):
    return {row["span_attributes"].get("name"): row for row in backend.rows()}


def test_a_trace_has_its_shape_ids_and_origin(braintrust_local, logger):
    with logger.start_span(input=1, tags=["a"]) as root:
        with braintrust.start_span(type=braintrust.SpanTypeAttribute.LLM, metadata={"a": {"x": 1}}) as child:
            assert braintrust.current_span() is child
            child.log(metadata={"a": {"y": 2}}, output=None, scores={"ok": True, "none": None})
        root.log(tags=("b", "a"))
        root.set_attributes(name="renamed", span_attributes={"k": 1})
    assert braintrust.current_span() is braintrust.NOOP_SPAN
    rows = by_name(braintrust_local)
    top, below = rows["renamed"], rows[child.name]
    assert re.fullmatch(r"test_a_trace_has_its_shape_ids_and_origin:test_spans\.py:\d+", child.name)
    assert (top["span_attributes"]["type"], below["span_attributes"]["type"]) == ("task", "llm")
    assert (below["span_parents"], below["root_span_id"]) == ([top["span_id"]], top["root_span_id"])
    assert (uuid.UUID(top["id"]).version, uuid.UUID(top["root_span_id"]).version, len(top["span_id"])) == (4, 7, 16)
    assert (below["metadata"], below["scores"]) == ({"a": {"x": 1, "y": 2}}, {"ok": 1, "none": None})
    assert top["tags"] == ["a", "b"] and top["context"]["caller_filename"] == __file__
    assert top["metrics"]["start"] <= below["metrics"]["start"] <= below["metrics"]["end"] <= top["metrics"]["end"]


def test_seeding_random_does_not_repeat_ids(logger):
    ids = set()
    for _ in range(2):
        random.seed(0)
        ids.add(logger.log())
    assert len(ids) == 2


def test_the_first_end_stands(braintrust_local, logger):
    with logger.start_span("a", start_time=1) as span:
        assert span.end(5) == span.close(9) == 5
    with logger.start_span("b", start_time=1) as span:
        span.log(metrics={"end": 7})
    assert [row["metrics"]["end"] for row in braintrust_local.rows()] == [5, 7]


def test_exceptions_and_cancellation(braintrust_local, logger):
    with pytest.raises(KeyError), logger.start_span("failed"):
        raise KeyError("why")
    with pytest.raises(asyncio.CancelledError), logger.start_span("cancelled"):
        raise asyncio.CancelledError
    rows = by_name(braintrust_local)
    assert rows["failed"]["error"].startswith("Traceback") and rows["failed"]["error"].endswith("KeyError: 'why'\n")
    assert (rows["cancelled"]["error"], rows["cancelled"]["metadata"]) == (None, {"cancelled": True})


def test_with_nothing_current_every_call_is_harmless(braintrust_local):
    with braintrust.start_span("x", input=1) as span:
        span.log(output=1)
        span.log_feedback(scores={"a": 1})
        assert span.start_span() is span is braintrust.NOOP_SPAN
        assert (span.id, span.export(), span.inject(), span.flush().ok) == ("", "", {}, True)
        assert span.permalink() == braintrust.permalink("") == "https://www.braintrust.dev/noop-span"
    assert braintrust_local.rows() == braintrust_local.requests() == []


def test_the_order_of_parents(braintrust_local, logger):
    other = braintrust.init_logger("other", set_current=False)
    braintrust.start_span("logger").end()
    experiment = braintrust.init("p", "e")
    braintrust.start_span("experiment").end()
    with braintrust.parent_context(other.export()), braintrust.start_span("context") as outer:
        braintrust.start_span("span").end()
        braintrust.start_span("explicit", parent=experiment.export()).end()
    rows = by_name(braintrust_local)
    places = {name: row.get("experiment_id") or row["project_id"] for name, row in rows.items()}
    assert places == {
        "logger": logger.id,
        "experiment": experiment.id,
        "context": other.id,
        "span": other.id,
        "explicit": experiment.id,
    }
    assert (rows["span"]["span_parents"], rows["explicit"]["span_parents"]) == ([outer.span_id], None)


def test_current_only_when_asked_and_across_threads(logger):
    with logger.start_span(set_current=False):
        assert braintrust.current_span() is braintrust.NOOP_SPAN
    span = logger.start_span()
    span.set_current()
    with braintrust.TracedThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: braintrust.current_span(), range(2))) == [span, span]
    span.unset_current()
    assert braintrust.current_span() is braintrust.NOOP_SPAN


def test_a_propagated_event_reaches_every_descendant(braintrust_local, logger):
    root = logger.start_span("root", propagated_event={"metadata": {"run": 1}})
    child = root.start_span("child", metadata={"own": 2})
    braintrust.start_span("remote", parent=child.export())
    metadata = {name: row["metadata"] for name, row in by_name(braintrust_local).items()}
    assert metadata == {"root": {"run": 1}, "child": {"run": 1, "own": 2}, "remote": {"run": 1}}


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"scores": {"a": float("nan")}}, "score 'a'"),
        ({"scores": {"a": 1.5}}, "score 'a'"),
        ({"scores": {"a": "1"}}, "score 'a'"),
        ({"scores": [1]}, "scores must be a dict"),
        ({"metrics": {"m": "1"}}, "metric 'm'"),
        ({"metadata": {1: 2}}, "keys of metadata"),
        ({"metadata": "text"}, "metadata must be a dict"),
        ({"tags": "one"}, "tags must be"),
        ({"tags": ["a", "a"]}, "distinct"),
        ({"id": 5}, "id must be"),
        ({"project_id": "elsewhere"}, "project_id is set by the SDK"),
    ],
)
def test_bad_fields_are_refused_and_nothing_is_logged(braintrust_local, logger, event, message):
    with pytest.raises(ValueError, match=message):
        logger.start_span(**event)
    assert braintrust_local.rows() == []


def test_log_is_refused_once_spans_are_in_use(logger):
    logger.start_span().end()
    with pytest.raises(ValueError, match="allow_concurrent_with_spans"):
        logger.log(input=1)
    assert logger.log(input=1, id="mine", allow_concurrent_with_spans=True) == "mine"


def test_feedback_and_updates(braintrust_local, logger):
    with logger.start_span(input=1) as span:
        span.log_feedback(scores={"thumbs": 1}, comment="good", metadata={"user": "u"})
    braintrust.update_span(span.export(), output=2)
    logger.update_span(span.id, metadata={"late": True})
    (row,) = braintrust_local.rows()
    assert (row["input"], row["output"], row["scores"], row["metadata"]) == (1, 2, {"thumbs": 1}, {"late": True})
    sent = [row for request in braintrust_local.requests("logs3") for row in request.json()["rows"]]
    (comment,) = [row for row in sent if "comment" in row]
    assert (comment["origin"], comment["_audit_metadata"]) == ({"id": span.id}, {"user": "u"})
    for wrong, message in [
        (lambda: logger.log_feedback(span.id), "at least one"),
        (lambda: logger.log_feedback(span.id, comment="c", source="me"), "source"),
        (lambda: braintrust.update_span(span.export(), id="x"), "id cannot"),
        (lambda: braintrust.update_span(logger.export(), output=1), "not a span"),
    ]:
        with pytest.raises(ValueError, match=message):
            wrong()


def test_links_keep_names_as_text_and_never_raise(braintrust_local):
    span = braintrust.init_logger("a/b ?", org_name="local").start_span(id="x&y")
    assert span.link() == f"{braintrust_local.url}/app/local/p/a%2Fb%20%3F/logs?oid=x%26y"
    braintrust_local.fault("postProject", Status(403))
    assert "error-generating-link" in span.permalink()
    link = urlsplit(span.permalink())
    project_id = braintrust.current_logger().id
    assert parse_qs(link.query) == {"object_type": ["project_logs"], "object_id": [project_id], "id": ["x&y"]}
    assert braintrust.permalink(span.export()) == span.link() == link.geturl()
    assert "error-generating-link" in braintrust.permalink("nonsense")


def test_messages_and_the_logging_handler(braintrust_local, logger, monkeypatch, caplog):
    handler = braintrust.BraintrustLogHandler(logger)
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", [handler])
    caplog.set_level(logging.DEBUG)
    with logger.start_span() as span:
        logger.info("hi {name} {unknown}", name="{x}")
    logging.getLogger("app").warning("disk %d%% full", 91, extra={"host": "h"})
    braintrust.flush()
    _, info, warning = braintrust_local.rows()
    assert (info["output"], info["root_span_id"]) == ("hi {x} {unknown}", span.root_span_id)
    assert (warning["output"], warning["span_attributes"]["log_level"]) == ("disk 91% full", "warn")
    assert {"host": "h", "logger.name": "app", "braintrust.template.parameter.0": 91}.items() <= warning[
        "metadata"
    ].items()
    with pytest.raises(ValueError, match="level must be"):
        logger.emit_log("x", "loud")


def test_the_environment_label(braintrust_local, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    braintrust.init_logger("p").log()
    braintrust.init_logger("p", environment={"type": "server", "name": "eu"}).log()
    monkeypatch.setenv("BRAINTRUST_ENVIRONMENT_NAME", "mine")
    braintrust.init_logger("p").log()
    assert [row["context"]["span_origin"]["environment"] for row in braintrust_local.rows()] == [
        {"type": "ci", "name": "github_actions"},
        {"type": "server", "name": "eu"},
        {"name": "mine"},
    ]


def test_messages_outside_spans_share_a_trace_and_the_handler_flushes_them(braintrust_local, monkeypatch):
    monkeypatch.setenv("BRAINTRUST_SYNC_FLUSH", "1")  # So that only a flush sends.
    handler = braintrust.BraintrustLogHandler(braintrust.init_logger("p"))
    for text in ("one", "two"):
        handler.handle(logging.makeLogRecord({"name": "app", "levelno": logging.INFO, "msg": text}))
    assert braintrust_local.rows(flush=False) == []
    handler.flush()
    handler.close()
    one, two = braintrust_local.rows(flush=False)
    assert one["root_span_id"] == two["root_span_id"]
    assert one["span_id"] != two["span_id"]


def test_any_kind_of_number_is_a_score(braintrust_local, logger):
    logger.log(scores={"decimal": Decimal("0.25"), "fraction": Fraction(1, 2)})
    assert braintrust_local.rows()[0]["scores"] == {"decimal": 0.25, "fraction": 0.5}


def test_a_logger_s_span_nests_under_a_current_one_of_its_own_project_only(braintrust_local, logger):
    with logger.start_span("outer") as outer:
        assert logger.start_span().span_parents == [outer.span_id]
        assert braintrust.init_logger("p", set_current=False).start_span().span_parents == [outer.span_id]
        assert braintrust.init_logger("other", set_current=False).start_span().span_parents is None
        assert braintrust.init("p", "e", set_current=False).start_span().span_parents is None


def test_a_credential_in_an_exception_s_message_is_not_logged(braintrust_local, logger):
    message = "cannot reach postgres://me:hunter2@db with api_key=sk-0123456789"
    with pytest.raises(OSError, match="hunter2"), logger.start_span("failing"):
        raise OSError(message)
    error = by_name(braintrust_local)["failing"]["error"]
    assert error.endswith("OSError: cannot reach postgres://me:<redacted>@db with api_key=<redacted>\n")
