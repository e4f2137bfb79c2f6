"""The masking function sees all of the user's text, and cannot break a row."""

import base64
import json

import pytest

import braintrust

SECRET = "hunter2"


def hide(value):
    if isinstance(value, dict):
        return {key: hide(item) for key, item in value.items()}
    if isinstance(value, list):
        return [hide(item) for item in value]
    return value.replace(SECRET, "***") if isinstance(value, str) else value


def test_no_text_goes_around_the_function(braintrust_local):
    braintrust.set_masking_function(hide)
    text = f"a {SECRET}"
    logger = braintrust.init_logger("p")
    options = {
        "span_attributes": {"note": text},
        "tags": [text, "a ***"],
        "propagated_event": {"metadata": {"k": text}},
    }
    with pytest.raises(ValueError), logger.start_span(text, "llm", **options) as span:
        exported = span.export()
        span.start_span("child", own_field=text, classifications={"c": [{"id": text}]}).end()
        span.log_feedback(comment=text, tags=[f"b {SECRET}"], metadata={"k": text})
        raise ValueError(text)
    logger.info("{x}", x=text)
    assert braintrust.init("p", description=text, metadata={"k": text}, tags=[text]).data["metadata"] == {"k": "a ***"}
    assert braintrust.init_dataset("p", description=text, metadata={"k": text}).data["description"] == "a ***"
    row = next(row for row in braintrust_local.rows() if row["id"] == span.id)
    assert row["tags"] == ["a ***", "b ***"] and row["error"].endswith("ValueError: a ***\n")
    assert [row["span_attributes"][name] for name in ("name", "note", "type")] == ["a ***", "a ***", "llm"]
    sent = b"".join(request.body for request in braintrust_local.requests())
    assert SECRET.encode() not in sent + base64.b64decode(exported)


@pytest.mark.parametrize("result", ["[hidden]", None, 7, [1], {"a": "b"}, {1: 2}, object()])
def test_a_result_of_any_type_leaves_a_valid_row(braintrust_local, result):
    braintrust.set_masking_function(lambda value: result)
    logger = braintrust.init_logger("p")
    fields = {"metadata": {"k": SECRET}, "tags": [SECRET], "scores": {SECRET: 1}, "metrics": {SECRET: 1}}
    with logger.start_span(SECRET, span_attributes={"k": SECRET}, input=SECRET, **fields) as fine:
        fine.log_feedback(comment=SECRET, metadata={"k": SECRET})
    failed = logger.log(error=SECRET, allow_concurrent_with_spans=True)
    assert braintrust.init("p", description=SECRET, metadata={"k": SECRET}, tags=[SECRET]).id
    assert logger.flush().ok
    rows = {row["id"]: row for row in braintrust_local.rows()}
    assert SECRET not in json.dumps(rows)
    assert rows[failed]["error"] and not rows[fine.id]["error"]
    assert isinstance(rows[fine.id]["span_attributes"]["name"], str) and rows[fine.id]["metrics"]["duration"] >= 0


def test_a_function_that_turns_everything_into_text_keeps_scores_and_metrics(braintrust_local):
    braintrust.set_masking_function(lambda value: str(value).replace(SECRET, "***"))
    braintrust.init_logger("p").log(scores={"match": 1}, metrics={"tokens": 3})
    (row,) = braintrust_local.rows()
    assert (row["scores"], row["metrics"]["tokens"]) == ({"match": 1}, 3)


def test_a_scorer_s_trace_is_what_was_sent(braintrust_local):
    braintrust.set_masking_function(hide)
    traces = []

    def task(input):
        with braintrust.start_span("step", tags=["a"], input=[b"\xff", (1, SECRET)], metadata={"a": {"b": 1}}) as span:
            span.log_feedback(tags=["b"], scores={"s": 1})
            span.log(metadata={"a": {"c": 2}})

    async def scorer(trace):
        for is_fresh in (False, True):
            (span,) = await trace.get_spans(filters={"name": ["step"]}, include_scorers=is_fresh)
            braintrust.flush()
            traces.append((span.tags, span.scores, span.metadata, span.metrics, span.input[0].data, span.input[1]))
        return 1

    braintrust.Eval("p", [{"input": 1}], task, [scorer])
    in_memory, stored = traces
    assert in_memory == stored and in_memory[0] == ["a", "b"]


def test_masking_sees_each_field_of_every_kind_of_row_and_spares_the_caller_s_data(braintrust_local):
    def mask(value):
        if isinstance(value, dict) and "password" in value:
            value["password"] = "***"
        return value

    braintrust.set_masking_function(mask)
    secret = {"password": "hunter2"}
    logger = braintrust.init_logger("p")
    row_id = logger.log(input=secret, output=secret, metadata=secret)
    logger.log_feedback(row_id, expected=secret, comment="fine", metadata=secret)
    with logger.start_span() as span:
        span.log(output=secret)
    braintrust.init_dataset("p").insert(input=secret)
    braintrust.flush()
    sent = b"".join(request.body for request in braintrust_local.requests("logs3"))
    assert b"hunter2" not in sent and sent.count(b"***") >= 6
    assert secret == {"password": "hunter2"}


def test_a_failing_mask_withholds_the_value(braintrust_local):
    def mask(value):
        raise KeyError(value)

    braintrust.set_masking_function(mask)
    braintrust.init_logger("p").log(input="hunter2", metadata={"a": "hunter2"}, scores={"hunter2": 1}, tags=["t"])
    braintrust.flush()
    (row,) = braintrust_local.rows()
    assert "hunter2" not in json.dumps(row)
    assert row["input"] == "ERROR: Failed to mask field 'input' - KeyError"
    assert "'metadata'" in row["metadata"]["error"] and "'scores'" in row["error"] and "'tags'" in row["tags"][0]
