import asyncio
import contextlib
import functools
import gc
import inspect
import pickle
import subprocess
import sys
import types

import pytest

import programs
from braintrust import start_span, traced
from braintrust.tracing.streams import follow


def numbers(fails=False):
    yield 1
    if fails:
        raise OSError("broke")
    yield 2


async def async_numbers(fails=False):
    for number in numbers(fails):
        await asyncio.sleep(0)
        yield number


class Heard:
    def __init__(self, source):
        self.items, self.endings = items, endings = [], []
        self.stream = follow(source, items.append, lambda error, dropped: endings.append((type(error), dropped)))


NONE = type(None)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("reads", "then", "items", "error"),
    [
        (3, "close", [1, 2], NONE),
        (2, "fail", [1], OSError),
        (1, "close", [1], NONE),
        (1, "drop", [1], NONE),
        (0, "close", [], NONE),
        (0, "drop", [], NONE),
    ],
)
def test_a_stream_ends_once_with_what_arrived(is_async, reads, then, items, error):
    async def main():
        heard = Heard((async_numbers if is_async else numbers)(then == "fail"))
        with contextlib.suppress(OSError):
            for _ in range(reads):
                await anext(heard.stream, None) if is_async else next(heard.stream, None)
        if then == "close":
            await heard.stream.aclose() if is_async else heard.stream.close()
            assert len(heard.endings) == 1
        del heard.stream
        for _ in range(5):
            await asyncio.sleep(0)
        assert (heard.items, heard.endings) == (items, [(error, then == "drop" or (is_async and not reads))])

    asyncio.run(main())


def test_an_iterator_that_is_no_generator_is_closed_with_its_follower():
    class Source:
        is_closed = False

        def __next__(self):
            return 1

        def close(self):
            self.is_closed = True

    source = Source()
    heard = Heard(source)
    next(heard.stream)
    heard.stream.close()
    assert source.is_closed and heard.endings == [(NONE, False)]


def test_a_cancelled_reader_marks_the_span(rows):
    @traced
    async def slow():
        yield 1
        await asyncio.sleep(60)

    async def main():
        stream = slow()
        await anext(stream)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(stream), 0.01)

    asyncio.run(main())
    row = rows()["slow"]
    assert (row["output"], row["error"], row["metadata"]) == ([1], None, {"cancelled": True})


def test_a_generator_s_parent_is_fixed_when_it_is_called(rows):
    async def main():
        with start_span("request"):
            streams = traced(numbers)(), traced(async_numbers)()
        with start_span("reader"):
            return list(streams[0]), [n async for n in streams[1]]

    assert asyncio.run(main()) == ([1, 2], [1, 2])
    logged = rows()
    for name in ("numbers", "async_numbers"):
        assert (logged[name]["span_parents"], logged[name]["output"]) == ([logged["request"]["span_id"]], [1, 2])


def test_a_returned_generator_is_logged_and_runs_in_the_span(rows):
    def words():
        start_span("inside").end()
        yield "a"

    @traced
    async def later():
        return async_numbers()

    async def main():
        return [n async for n in await later()]

    stream = traced(name="f")(lambda: words())()
    assert inspect.isgenerator(stream) and "end" not in rows()["f"]["metrics"]
    assert (list(stream), asyncio.run(main())) == (["a"], [1, 2])
    logged = rows()
    assert (logged["f"]["output"], logged["later"]["output"]) == (["a"], [1, 2])
    assert logged["inside"]["span_parents"] == [logged["f"]["span_id"]]


def test_a_generator_that_the_program_also_holds_is_not_closed(rows):
    shared = numbers()
    get = traced(lambda: shared)
    assert (next(get()), next(get())) == (1, 2)


@pytest.mark.parametrize("how", ["kept", "dropped", "in a cycle"])
def test_an_abandoned_async_generator_closes_quietly(rows, how):
    noise, closed, kept = [], [], []

    @traced
    async def stream():
        try:
            with start_span("inner"):
                yield 1
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: noise.append(context))
        holder = kept if how == "kept" else []
        holder += [stream(), holder if how == "in a cycle" else None]
        await anext(holder[0])
        del holder
        gc.collect()
        for _ in range(5):
            await asyncio.sleep(0)

    asyncio.run(main())
    logged = rows()
    assert (closed, noise, logged["stream"]["output"]) == ([True], [], [1])
    assert all(row["error"] is None and "end" in row["metrics"] for row in logged.values())


@traced
def at_module_level(a: int = 1):
    """Its text."""
    yield a


def test_a_traced_generator_function_still_looks_like_one(rows):
    class Thing:
        @traced
        def method(self):
            yield self

        async def __call__(self):
            yield 1

    thing = Thing()
    assert inspect.isgeneratorfunction(at_module_level) and inspect.isfunction(at_module_level)
    assert inspect.isgeneratorfunction(thing.method) and list(thing.method()) == [thing]
    assert inspect.isgeneratorfunction(traced(functools.partial(numbers, False)))
    assert inspect.isasyncgenfunction(traced(async_numbers)) and inspect.isasyncgenfunction(traced(thing))
    assert (str(inspect.signature(at_module_level)), at_module_level.__doc__) == ("(a: int = 1)", "Its text.")
    assert pickle.loads(pickle.dumps(at_module_level)) is at_module_level
    with contextlib.contextmanager(at_module_level)(5) as value:
        assert value == 5
    assert rows()["at_module_level"]["output"] == [5]


def test_dropping_a_generator_s_output_draws_one_warning(rows, monkeypatch, caplog):
    monkeypatch.setenv("BRAINTRUST_MAX_GENERATOR_ITEMS", "2")
    list(traced(name="short")(lambda: (n for n in range(2)))())
    list(traced(name="long")(lambda: (n for n in range(9)))())
    [message] = caplog.messages
    assert "'long'" in message and "BRAINTRUST_MAX_GENERATOR_ITEMS" in message


def test_a_generator_that_is_a_coroutine_can_still_be_awaited(rows):
    @types.coroutine
    def pause():
        yield
        return 1

    async def main():
        return await traced(lambda: pause())()

    assert asyncio.run(main()) == 1


def test_streams_that_are_open_at_exit_end_with_what_they_gave(braintrust_local):
    program = """
import braintrust
braintrust.init_logger("p")
@braintrust.traced
def numbers():
    yield from [1, 2]
read, unread = numbers(), numbers()
next(read)
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr == b""
    assert [(row["output"], "end" in row["metrics"]) for row in braintrust_local.rows()] == [([1], True), ([], True)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGTERM")
def test_open_streams_end_with_a_worker_and_are_cancelled_by_sigterm(braintrust_local):
    program = """
        import multiprocessing
        braintrust.init_logger("p")
        streams = []
        def open_stream(name):
            streams.append(braintrust.traced(name)(lambda: (n for n in (1, 2)))())
            next(streams[-1])
            braintrust.flush()
        open_stream("main")
        worker = multiprocessing.get_context("fork").Process(target=open_stream, args=["worker"])
        worker.start()
        worker.join()
        os.kill(os.getpid(), 15)
        time.sleep(30)
    """
    assert programs.run(program, status=-15).stderr == ""
    rows = {row["span_attributes"]["name"]: row for row in braintrust_local.rows()}
    ends = {name: (row["output"], row["metadata"] or {}, "end" in row["metrics"]) for name, row in rows.items()}
    assert ends == {"main": ([1], {"cancelled": True}, True), "worker": ([1], {}, True)}
