"""The programs that are timed. Both SDKs run this file unchanged: `python programs.py PROGRAM N SHAPE`.

Each does N units of work and returns how many of them gave the right result. Imports are inside the programs,
because some of them time importing.
"""

import os
import sys
import time

#: Seconds or bytes, by name.
figures = {}
#: The official SDK silently drops rows when its queue is full, which happens even with 20,000 here.
FLUSH_EVERY = 10_000
VARIABLES = {"tone": "friendly", "user": {"name": "Ada"}, "facts": ["one", "two", "three"], "question": "Why?"}
EVAL_FILE = """from braintrust import Eval
Eval("bench", data=[{"input": i, "expected": i} for i in range(10)], task=lambda input: input,
     scores=[lambda output, expected: output == expected])
"""


class timed:
    def __init__(self, name="wall", clock=time.perf_counter):
        self.name, self.clock = name, clock

    def __enter__(self):
        self.start = self.clock()

    def __exit__(self, *exc_info):
        figures[self.name] = figures.get(self.name, 0) + self.clock() - self.start


def _values(shape):
    from payloads import SHAPES

    return SHAPES[shape]()


def _repeat(n, call):
    """Time `n` calls after one that pays for imports, login and the connection."""
    call()
    with timed(), timed("cpu", time.process_time):
        return sum(call() for _ in range(n))


def _write(n, write, flush):
    """Time `n` writes through to their delivery, after one that pays for imports, login and registration."""
    write(-1)
    flush()
    with timed():
        for start in range(0, n, FLUSH_EVERY):
            with timed("caller", time.thread_time):
                for index in range(start, min(n, start + FLUSH_EVERY)):
                    write(index)
            flush()
    return n


def _api():
    from braintrust.api import BraintrustOpenApiClient

    return BraintrustOpenApiClient(api_url=os.environ["BRAINTRUST_APP_URL"])


def _get_project(api):
    return api.projects.get_project_id("00000000-0000-4000-8000-000000000001")["name"] == "bench"


def _row_logger(shape):
    import braintrust

    experiment = braintrust.init("bench", "bench")
    input, output = _values(shape)
    return lambda i: experiment.log(input=input, output=output, scores={"match": 0.5}, metadata={"index": i})


def _traced_tree(shape):
    """A call that makes three spans."""
    import braintrust

    braintrust.init_logger("bench")
    input, output = _values(shape)
    step = braintrust.traced(lambda question: output)
    handle = braintrust.traced(lambda question, index: step(question) and step(question))
    return lambda index: handle(input, index)


def _command(*arguments):
    import subprocess

    with timed():
        subprocess.run([os.path.join(os.path.dirname(sys.executable), "braintrust"), *arguments], check=True)
    return 1


def first_response(n, shape):
    with timed():
        with timed("import"):
            import braintrust  # noqa: F401
        return _get_project(_api())


def first_row(n, shape):
    with timed():
        import braintrust

        braintrust.init_logger("bench").log(input="question", output="answer")
        braintrust.flush()
    return 1


def cli_help(n, shape):
    return _command("--help")


def cli_eval(n, shape):
    with open("eval_bench.py", "w") as file:
        file.write(EVAL_FILE)
    return _command("eval", "eval_bench.py")


def rest(n, shape):
    api = _api()
    return _repeat(n, lambda: _get_project(api))


def rest_threads(n, shape):
    from concurrent.futures import ThreadPoolExecutor

    api = _api()
    _get_project(api)
    with timed(), ThreadPoolExecutor(32) as pool:
        return sum(pool.map(_get_project, [api] * n))


def pages(n, shape):
    import braintrust.api

    def by_hand(method, limit):
        last = None
        while objects := method(limit=limit, starting_after=last)["objects"]:
            yield from objects
            last = objects[-1]["id"]

    api = _api()
    _get_project(api)
    # The official SDK has no paginator, so its users write this loop.
    paginate = getattr(braintrust.api, "paginate", by_hand)
    with timed():
        return sum(project["name"] == "bench" for project in paginate(api.projects.get_project, limit=100))


def log(n, shape):
    import braintrust

    return _write(n, _row_logger(shape), braintrust.flush)


def log_busy(n, shape):
    import statistics
    import threading

    import braintrust

    log_row, seconds, is_over = _row_logger(shape), [], threading.Event()

    def spin():
        while not is_over.is_set():
            pass

    def write(index):
        if index == 0:
            threading.Thread(target=spin).start()
        began = time.perf_counter()
        log_row(index)
        seconds.append(time.perf_counter() - began)

    try:
        return _write(n, write, braintrust.flush)
    finally:
        is_over.set()
        figures.update(median=statistics.median(seconds[1:]), slowest=max(seconds[1:]))


def insert(n, shape):
    import braintrust

    dataset = braintrust.init_dataset("bench", "bench")
    input, expected = _values(shape)
    return _write(n, lambda i: dataset.insert(input=input, expected=expected, metadata={"index": i}), dataset.flush)


def attach(n, shape):
    import braintrust

    logger, data = braintrust.init_logger("bench"), os.urandom(100_000)

    def write(index):
        logger.log(input=braintrust.Attachment(data=data, filename="a.png", content_type="image/png"), output=index)

    return _write(n, write, logger.flush)


def trace(n, shape):
    import braintrust

    return _write(n, _traced_tree(shape), braintrust.flush)


def trace_threads(n, shape):
    from concurrent.futures import ThreadPoolExecutor

    import braintrust

    handle = _traced_tree(shape)
    with ThreadPoolExecutor(32) as pool:
        _write(1, lambda index: list(pool.map(handle, range(1 if index < 0 else n))), braintrust.flush)
    return n


def trace_async(n, shape):
    import asyncio

    import braintrust

    braintrust.init_logger("bench")
    input, output = _values(shape)

    @braintrust.traced
    async def step(question):
        await asyncio.sleep(0)
        return output

    @braintrust.traced
    async def handle(question):
        return await step(question) and await step(question)

    async def serve(count):
        await asyncio.gather(*(handle(input) for _ in range(count)))

    _write(1, lambda index: asyncio.run(serve(1 if index < 0 else n)), braintrust.flush)
    return n


def read(n, shape, **options):
    import resource

    import braintrust

    dataset = braintrust.init_dataset("bench", "bench", **options)
    assert dataset.id
    expected = _values(shape)[1]
    with timed():
        with timed("first"):
            rows = iter(dataset)
            first = next(rows)
        right = (first["expected"] == expected) + sum(row["expected"] == expected for row in rows)
    figures["memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return right


def query(n, shape):
    is_set = {"op": "isnotnull", "expr": {"op": "ident", "name": ["expected"]}}
    return read(n, shape, _internal_btql={"filter": is_set})


def _builds(prompt):
    return prompt.build(**VARIABLES)["messages"][1]["content"] == "- one\n- two\n- three\nQuestion: Why?"


def load_latest(n, shape, version=None):
    import braintrust

    return _repeat(n, lambda: _builds(braintrust.load_prompt("bench", "bench", version)))


def load_pinned(n, shape):
    return load_latest(n, shape, "1000192656880881099")


def build(n, shape):
    import braintrust

    prompt = braintrust.load_prompt("bench", "bench")
    return _repeat(n, lambda: _builds(prompt))


def invoke(n, shape):
    import braintrust

    return _repeat(n, lambda: braintrust.invoke(project_name="bench", slug="bench", input="hi") == {"answer": "word"})


def stream(n, shape):
    import braintrust

    def words():
        chunks = braintrust.invoke(project_name="bench", slug="bench", input="hi", stream=True)
        return sum(chunk.data == "word" for chunk in chunks)

    return _repeat(1, words)


def evaluate(n, shape, task=lambda input: input):
    import braintrust

    def exact(output, expected):
        return output == expected

    def short(output):
        return len(output) < 2000

    def run(count):
        data = [{"input": f"case {i}".ljust(500, "x"), "expected": f"case {i}".ljust(500, "x")} for i in range(count)]
        results = braintrust.Eval("bench", data=data, task=task, scores=[exact, short]).results
        return sum(result.scores == {"exact": 1, "short": 1} for result in results)

    run(1)
    with timed():
        return run(n)


def evaluate_async(n, shape):
    async def task(input):
        return input

    return evaluate(n, shape, task)


def abandon(n, shape):
    """The process before `replay`. It sends nothing and dies, once the rows have had time to reach the outbox."""
    os.environ["BRAINTRUST_SYNC_FLUSH"] = "1"
    write = _row_logger(shape)
    for index in range(n):
        write(index)
    time.sleep(2.5)
    os._exit(0)


def replay(n, shape):
    import subprocess

    import braintrust

    subprocess.run([sys.executable, __file__, "abandon", str(n), shape], check=True)
    braintrust.login()
    with timed():
        return braintrust.flush().delivered


def trace_stream(n, shape):
    from stream_programs import traced_stream

    import braintrust

    return _write(n, traced_stream(), braintrust.flush)


def local_pages(n, shape):
    from page_programs import browse

    return browse(n, *_values(shape), timed)


def gate(n, shape):
    import gate_programs

    return gate_programs.gate(n, lambda: timed(clock=time.thread_time))


def resume(n, shape):
    import gate_programs

    return gate_programs.resume(n, timed)


def local_backend(n, shape):
    import braintrust
    from braintrust.testing import LocalBraintrust

    with LocalBraintrust() as backend:
        os.environ.update(backend.env)
        _write(n, _row_logger(shape), braintrust.flush)
        experiment = braintrust.current_experiment()
        with timed("summary"):
            assert experiment.summarize().scores["match"].score == 0.5
        with timed("read"):
            return sum(row["metadata"]["index"] >= 0 for row in experiment)


def main(program, n, shape):
    """A program in another file is named `module:function`."""
    module, _, name = program.rpartition(":")
    sys.modules["programs"] = sys.modules[__name__]
    done = getattr(__import__(module or "programs"), name)(int(n), shape)
    print(f"\n{ {'done': int(done), **figures} }")


if __name__ == "__main__":
    main(*sys.argv[1:])
