"""Traces that have spans of both kinds: in one process with `BRAINTRUST_OTEL_COMPAT`, and across processes."""

import asyncio
import contextvars

import pytest
from opentelemetry import context, propagate, trace
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import braintrust
from braintrust import otel
from braintrust.testing.faults import Status


def tree(rows):
    """The name of each span's parent. They must all be of one trace."""
    assert len({row["root_span_id"] for row in rows.values()}) == 1
    names = {row["span_id"]: name for name, row in rows.items()}
    return {name: row["span_parents"] and names[row["span_parents"][0]] for name, row in rows.items()}


@pytest.fixture
def tracer(tracer_with):
    return tracer_with("project_name:default")


def test_without_the_setting_they_stay_apart(tracer, spans):
    with braintrust.init_logger("app").start_span("ours"), tracer.start_as_current_span("theirs"):
        braintrust.start_span("inner").end()
    assert (tree(spans(project="app")), tree(spans(project="default"))) == (
        {"ours": None, "inner": "ours"},
        {"theirs": None},
    )


def test_they_nest_both_ways_and_go_where_the_braintrust_span_goes(compat, tracer, spans):
    with braintrust.init_logger("app").start_span("a") as root:
        with tracer.start_as_current_span("b"), braintrust.start_span("c"):
            tracer.start_span("d").end()
        braintrust.start_span("e").end()
        assert trace.get_current_span().get_span_context().span_id == int(root.span_id, 16)
    assert (context.get_current(), braintrust.current_span()) == ({}, braintrust.NOOP_SPAN)
    assert tree(spans(project="app")) == {"a": None, "b": "a", "c": "b", "d": "c", "e": "a"}


def test_a_trace_may_start_in_opentelemetry(compat, tracer_with, spans):
    logger = braintrust.init_logger("shop", set_current=False)
    with tracer_with().start_as_current_span("request"):
        logger.start_span("by logger").end()
        braintrust.init_logger("shop")
        braintrust.traced(name="traced")(lambda: None)()
    assert tree(spans(project="shop")) == {"request": None, "by logger": "request", "traced": "request"}


def test_tasks_and_generators_keep_their_own_spans(compat, tracer, spans):
    @braintrust.traced
    def numbers():
        with tracer.start_as_current_span("inside"):
            yield 1
            braintrust.start_span("step").end()

    async def task(name):
        with tracer.start_as_current_span(name):
            await asyncio.sleep(0)
            braintrust.start_span(f"under {name}").end()

    async def main():
        await asyncio.gather(task("x"), task("y"))

    with braintrust.init_logger("app").start_span("root"):
        asyncio.run(main())
        for _ in numbers():
            tracer.start_span("reader").end()
    expected = {"x": "root", "y": "root", "under x": "x", "under y": "y", "reader": "root", "numbers": "root"}
    assert tree(spans()) == {"root": None, "inside": "numbers", "step": "inside", **expected}


def test_opentelemetrys_context_alone_carries_a_braintrust_span(compat, spans):
    def work(carried):
        context.attach(carried)
        braintrust.start_span("worker").end()

    with braintrust.init_logger("app").start_span("root"):
        contextvars.Context().run(work, context.get_current())
    assert tree(spans()) == {"root": None, "worker": "root"}


def test_what_is_logged_to_the_current_span_arrives_with_it(braintrust_local, compat, tracer, spans):
    file = braintrust.Attachment(data=b"abc", filename="a.txt", content_type="text/plain")
    root = braintrust.init_logger("app").start_span("root", propagated_event={"metadata": {"user": 7}})
    with root, tracer.start_as_current_span("theirs", attributes={"braintrust.metadata": '{"a": 1}'}) as theirs:
        braintrust.current_span().log(input=file, metadata={"b": 2}, tags=["x"])
        braintrust.current_span().log(scores={"good": 1}, tags=["y"])
    row = spans()["theirs"]
    assert (row["metadata"], row["scores"], row["tags"]) == ({"a": 1, "b": 2, "user": 7}, {"good": 1}, ["x", "y"])
    assert braintrust_local.attachment(row["input"]["key"]).data == b"abc"
    assert set(theirs.attributes) == {"braintrust.metadata", "braintrust.parent"}


@pytest.mark.parametrize("mask", [None, lambda value: value])
def test_bytes_on_the_other_kind_of_span_are_uploaded_under_their_key(braintrust_local, compat, tracer, spans, mask):
    braintrust.set_masking_function(mask)
    root = braintrust.init_logger("app").start_span("root", propagated_event={"metadata": {"image": b"\xff1"}})
    with root, tracer.start_as_current_span("theirs"):
        braintrust.current_span().log(output={"image": b"\xff2"})
    row = spans()["theirs"]
    keys = [row[field]["image"]["key"] for field in ("metadata", "output")]
    assert [braintrust_local.attachment(key).data for key in keys] == [b"\xff1", b"\xff2"]


def test_it_goes_to_the_braintrust_span_if_the_other_is_not_sent_here(compat, provider, spans):
    with braintrust.init_logger("app").start_span("root"), provider.get_tracer("t").start_as_current_span("theirs"):
        braintrust.current_span().log(output=1)
    assert {name: row["output"] for name, row in spans().items()} == {"root": 1}


def run_eval(tracer, cases=1):
    def task(input):
        tracer.start_span("chat", attributes={"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5}).end()
        return input

    async def one_call(trace):
        return len(await trace.get_spans(["llm"])) == 1

    return braintrust.Eval("app", [{"input": index} for index in range(cases)], task, [one_call])


def test_scorers_see_the_spans_and_each_case_is_its_own_trace(compat, tracer):
    with tracer.start_as_current_span("job"):
        summary = run_eval(tracer, cases=2).summary
    assert (summary.scores["one_call"].score, summary.metrics["prompt_tokens"].metric) == (1, 5)


def test_a_registered_flush_runs_before_a_scorer_reads(compat, provider):
    async def flush():
        await asyncio.to_thread(provider.force_flush)

    provider.add_span_processor(BatchSpanProcessor(otel.OtelExporter(), schedule_delay_millis=600_000))
    braintrust.register_otel_flush(flush)

    class Routed:
        def start_span(self, name, attributes):
            parent = f"experiment_id:{braintrust.current_span()._sink.destination.id}"
            return provider.get_tracer("t").start_span(name, attributes={**attributes, "braintrust.parent": parent})

    assert run_eval(Routed()).summary.scores["one_call"].score == 1
    provider.shutdown()


def test_an_experiment_whose_spans_are_refused_fails(braintrust_local, compat, tracer):
    braintrust_local.fault("otelTraces", Status(400), times=None)
    experiment = braintrust.init("app")
    with experiment.start_span("case"):
        tracer.start_span("chat").end()
    with pytest.raises(braintrust.BraintrustDeliveryError):
        experiment.summarize()


def test_a_trace_crosses_to_opentelemetry_and_back(tracer, spans):
    with braintrust.init_logger("app").start_span("client") as client:
        exported = client.export()
    with tracer.start_as_current_span("service", otel.context_from_span_export(exported)) as span:
        token = otel.add_span_parent_to_baggage(span)
        propagate.inject(headers := {})
        context.detach(token)
    parent = otel.parent_from_headers({name.title(): value for name, value in headers.items()})
    braintrust.start_span("worker", parent=parent).end()
    assert tree(spans(project="app")) == {"client": None, "service": "client", "worker": "service"}


@pytest.mark.parametrize("baggage", [None, "braintrust.parent=nonsense"])
def test_headers_that_name_no_place_give_no_parent(baggage):
    token = otel.add_parent_to_baggage("project_name:ambient")
    headers = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", **({"baggage": baggage} if baggage else {})}
    parents = otel.parent_from_headers(headers), otel.parent_from_headers({})
    context.detach(token)
    assert parents == (None, None)
