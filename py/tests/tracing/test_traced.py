import asyncio
import inspect
import threading

import pytest

import braintrust
from braintrust import traced


def test_functions_log_the_arguments_that_were_passed(rows):
    @traced
    def inner(a, /, b=2, *rest, c=3, **more):
        return a

    @traced("named", "tool", notrace_io=True, metadata={"m": 1})
    def outer(secret):
        return inner(1, 2, 3, c=4, a=5)

    assert outer("s") == 1
    logged = rows()
    assert logged["inner"]["input"] == {"a": 1, "b": 2, "rest": [3], "c": 4, "more": {"a": 5}}
    assert (logged["inner"]["output"], logged["inner"]["span_attributes"]["type"]) == (1, "function")
    assert (logged["named"]["input"], logged["named"]["output"], logged["named"]["metadata"]) == (None, None, {"m": 1})
    assert logged["inner"]["span_parents"] == [logged["named"]["span_id"]]
    assert str(inspect.signature(outer)) == "(secret)"


def test_a_wrong_call_raises_the_function_s_own_error(rows):
    with pytest.raises(TypeError, match="takes 0 positional"):
        traced(name="f")(lambda: None)(1)
    assert "TypeError" in rows()["f"]["error"]


def test_methods_of_every_kind(rows):
    class Thing:
        @traced
        @classmethod
        def of_class(cls):
            return cls

        @traced
        @staticmethod
        def static(a):
            return a

    assert (Thing().of_class(), Thing().static(1)) == (Thing, 1)
    assert rows().keys() == {"of_class", "static"}


def test_concurrent_coroutines_keep_their_own_parents(braintrust_local, rows):
    @traced
    async def child(n):
        await asyncio.sleep(0)

    @traced
    async def parent(n):
        await asyncio.sleep(0)
        await child(n)

    async def main():
        await asyncio.gather(*map(parent, range(5)))

    asyncio.run(main())
    spans = {row["span_id"]: row for row in braintrust_local.rows()}
    pairs = [(row["input"], spans[row["span_parents"][0]]["input"]) for row in spans.values() if row["span_parents"]]
    assert len(pairs) == 5 and all(own == parents for own, parents in pairs)


def test_a_generator_keeps_its_protocol_and_is_current_only_while_it_runs(rows):
    @traced
    def numbers():
        item = [(yield "first")]
        with braintrust.start_span("inside"):
            try:
                yield item
            except KeyError:
                item.append("changed later")
                braintrust.start_span("deeper").end()
                yield "caught"
        return "result"

    generator = numbers()
    assert (next(generator), generator.send(1)) == ("first", [1])
    assert braintrust.current_span() is braintrust.NOOP_SPAN
    assert generator.throw(KeyError()) == "caught"
    with pytest.raises(StopIteration, match="result"):
        next(generator)
    logged = rows()
    assert logged["numbers"]["output"] == ["first", [1], "caught"]
    assert logged["inside"]["span_parents"] == [logged["numbers"]["span_id"]]
    assert logged["deeper"]["span_parents"] == [logged["inside"]["span_id"]]


def test_a_generator_that_is_dropped_or_fails_logs_what_it_gave(rows):
    closed = []

    def numbers():
        try:
            yield 1
            raise OSError("broke")
        finally:
            closed.append(True)

    generator = traced(name="dropped")(numbers)()
    next(generator)
    generator.close()
    assert closed == [True]
    with pytest.raises(OSError, match="broke"):
        list(traced(name="failed")(numbers)())
    logged = rows()
    assert (logged["dropped"]["output"], logged["dropped"]["error"]) == ([1], None)
    assert logged["failed"]["output"] == [1] and "broke" in logged["failed"]["error"]


def test_async_generators(rows):
    async def numbers():
        for n in range(3):
            await asyncio.sleep(0)
            yield n

    async def main():
        partial = traced(name="partial")(numbers)()
        await anext(partial)
        await partial.aclose()
        return [n async for n in traced(name="whole")(numbers)()]

    assert asyncio.run(main()) == [0, 1, 2]
    assert {name: (row["output"], row["error"]) for name, row in rows().items()} == {
        "partial": ([0], None),
        "whole": ([0, 1, 2], None),
    }


@pytest.mark.parametrize(("limit", "output"), [("3", [0, 1, 2]), ("2", None), ("0", None), ("-1", [0, 1, 2])])
def test_the_item_limit(rows, monkeypatch, limit, output):
    monkeypatch.setenv("BRAINTRUST_MAX_GENERATOR_ITEMS", limit)

    @traced
    def numbers():
        yield from range(3)

    assert list(numbers()) == [0, 1, 2]
    assert rows()["numbers"]["output"] == output


@pytest.mark.parametrize("fails", [False, True])
def test_a_returned_stream_keeps_streaming_and_is_logged_when_it_ends(braintrust_local, rows, fails):
    first_was_read = threading.Event()

    def speak(input):
        yield "one "
        assert first_was_read.wait(30) and not fails
        yield "two"

    braintrust_local.register_function("p", "speak", speak)
    stream = traced(name="f")(lambda: braintrust.invoke(project_name="p", slug="speak", stream=True))()
    assert next(stream).data == "one "
    assert not braintrust.flush(timeout=0.05).ok
    first_was_read.set()
    assert braintrust.flush().ok
    row = rows()["f"]
    assert (row["output"], bool(row["error"])) == ((None, True) if fails else ("one two", False))


@pytest.mark.filterwarnings("error")
def test_a_coroutine_under_a_plain_decorator_runs_in_its_span(rows):
    async def work(fails):
        await asyncio.sleep(0)
        braintrust.start_span(f"inside {fails}").end()
        if fails:
            raise OSError("broke")
        return "done"

    def call(name, fails=False):
        return traced(name)(lambda: work(fails))()

    assert asyncio.run(call("good")) == "done"
    with pytest.raises(OSError, match="broke"):
        asyncio.run(call("bad", True))
    call("unused").close()
    spans = rows()
    assert spans["good"]["output"] == "done" and "OSError: broke" in spans["bad"]["error"]
    assert spans["inside False"]["span_parents"] == [spans["good"]["span_id"]]
    assert all("end" in span["metrics"] for span in spans.values()) and len(spans) == 5


def test_a_property_and_a_bound_method_keep_their_receiver_to_themselves(rows):
    class Builder:
        @traced
        @property
        def size(self):
            return 1

        def add(self):
            return self

    assert traced(Builder().add)().size == 1
    assert {name: (row["input"], row["output"]) for name, row in rows().items()} == {"size": ({}, 1), "add": ({}, None)}
