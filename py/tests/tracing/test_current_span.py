import asyncio
import contextvars
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import braintrust
from braintrust import NOOP_SPAN, current_span, start_span, traced


def holding(name):
    with start_span(name):
        yield


def parents(rows):
    names = {row["span_id"]: name for name, row in rows.items()}
    return {name: row["span_parents"] and names[row["span_parents"][0]] for name, row in rows.items()}


def test_a_span_that_another_task_ends_does_not_stay_current(rows):
    async def answer(name):
        with start_span(name):
            yield

    async def worker():
        for name in "abc":
            stream = answer(name)
            await anext(stream)
            await asyncio.ensure_future(stream.aclose())
            assert current_span() is NOOP_SPAN

    asyncio.run(worker())
    assert parents(rows()) == dict.fromkeys("abc")


def test_a_block_that_another_thread_leaves_gives_way_to_the_one_outside(rows):
    exported = braintrust.init_logger("other", set_current=False).export()

    def redirected():
        with braintrust.parent_context(exported), start_span("inner"):
            yield

    with start_span("outer") as outer, ThreadPoolExecutor(1) as pool:
        generator = redirected()
        next(generator)
        pool.submit(generator.close).result()
        assert current_span() is outer
    generator = redirected()
    next(generator)
    contextvars.Context().run(generator.close)
    start_span("later").end()
    assert parents(rows()) == {"outer": None, "inner": "outer", "later": None}


@pytest.mark.parametrize("finish", [list, lambda generator: generator.close()])
def test_a_generator_that_ends_inside_its_reader_s_span(rows, finish):
    generator = holding("generator")
    next(generator)
    with start_span("reader") as reader:
        finish(generator)
        assert current_span() is reader
    assert current_span() is NOOP_SPAN


def test_a_span_that_a_paused_generator_holds_does_not_outlast_the_request(rows):
    generators = [holding("a"), holding("b")]
    with start_span("request"):
        next(generators[0])
    assert current_span() is NOOP_SPAN
    traced(lambda: next(generators[1]))()
    assert current_span() is NOOP_SPAN
    with start_span("next request") as span:
        generators.clear()
        assert current_span() is span


def test_nothing_stays_current_in_whatever_order_blocks_are_left(braintrust_local):
    logger = braintrust.init_logger("p")
    for order in itertools.permutations(range(4)):
        blocks = [start_span(), braintrust.parent_context(logger.export()), start_span()]
        blocks.append(braintrust.parent_context(blocks[0].export()))
        for block in blocks:
            block.__enter__()
        for at in order:
            blocks[at].__exit__(None, None, None)
        assert current_span() is NOOP_SPAN and start_span().span_parents is None


def test_a_task_keeps_the_span_that_started_it_after_that_ends(rows):
    async def main():
        with start_span("request"):
            task = asyncio.ensure_future(traced(name="background")(asyncio.sleep)(0))
        await task

    asyncio.run(main())
    assert parents(rows())["background"] == "request"


def test_one_span_may_be_current_in_several_tasks(rows):
    shared = start_span("shared")

    async def work(name, pauses):
        with start_span(name) as own:
            shared.set_current()
            for _ in range(pauses):
                await asyncio.sleep(0)
            assert current_span() is shared
            shared.unset_current()
            assert current_span() is own

    async def main():
        await asyncio.gather(work("a", 1), work("b", 3))

    asyncio.run(main())


def in_threads(work):
    class Worker(threading.Thread):
        def run(self):
            work("subclass")

    for thread in (threading.Thread(target=work, args=["thread"]), Worker(), threading.Timer(0, work, ["timer"])):
        thread.start()
        thread.join()


@pytest.mark.parametrize("setting", ["true", "false"])
def test_instrumented_threads_and_pools_get_the_span_of_each_caller(braintrust_local, monkeypatch, setting):
    monkeypatch.setenv("BRAINTRUST_INSTRUMENT_THREADS", setting)
    braintrust.init_logger("p")

    def work(name):
        start_span(name).end()

    async def in_executor():
        await asyncio.get_running_loop().run_in_executor(None, work, "loop")

    with ThreadPoolExecutor(1) as executor:
        with start_span("first"):
            in_threads(work)
            executor.submit(work, "submit").result()
            pool = ThreadPool(2, initializer=lambda: work("initializer"))
            asyncio.run(in_executor())
        with start_span("second"):
            list(executor.map(work, ["map"]))
            pool.map(work, ["pool 1", "pool 2"])
            pool.apply(work, ["apply"])
        executor.submit(work, "outside").result()
    pool.close()
    pool.join()
    expected = {
        **dict.fromkeys(["thread", "subclass", "timer", "submit", "loop"], "first" if setting == "true" else None),
        **dict.fromkeys(["map", "pool 1", "pool 2", "apply"], "second" if setting == "true" else None),
        **dict.fromkeys(["first", "second", "outside", "initializer"]),
    }
    assert parents({row["span_attributes"]["name"]: row for row in braintrust_local.rows()}) == expected
