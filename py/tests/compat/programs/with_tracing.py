import asyncio
import contextlib

from observing import outcome, see

import braintrust

idle = braintrust.start_span("nothing is set up")
see("no-op", [idle is braintrust.NOOP_SPAN, idle.id, idle.export(), idle.permalink(), braintrust.current_logger()])

logger = braintrust.init_logger("shop", environment={"type": "server", "name": "test"})
see("logger", [logger.id, logger.project.name, logger.org_id == braintrust.org_id()])
see("user", sorted(braintrust.user_info()))
logger.log(
    input="one row", output=2, expected=3, error="bad", tags=("a",), scores={"s": True}, metrics={"m": 1}, id="r"
)
logger.flush()
logger.log_feedback("r", scores={"human": 1}, tags=["seen"], comment="Fine", metadata={"by": "u"})
logger.update_span("r", metadata={"late": 1})

with logger.start_span("request", input={"q": 1}, metadata={"a": {"b": 1}}, tags=["x"], id="request") as root:
    changing = {"a": {"c": 2}}
    root.log(metadata=changing, output=None, tags=["y"])
    changing["a"]["c"] = "too late"
    see("current", braintrust.current_span() is root)
    with braintrust.start_span("model", braintrust.SpanTypeAttribute.LLM, {"extra": 1}) as child:
        child.log(metrics={"tokens": 3}, output=[1])
        child.log(output=[2, 3])
        see("child", [child.name, child.span_parents == [root.span_id], child.root_span_id == root.root_span_id])
    with root.start_span():
        pass
    with root.start_span("before") as renamed:
        renamed.set_attributes(name="after", type="tool", span_attributes={"k": "v"})
    with root.start_span("not current", set_current=False):
        braintrust.start_span("sibling").end()
    with contextlib.suppress(KeyError), root.start_span("fails"):
        raise KeyError("boom")
    timed = root.start_span("timed", start_time=10)
    see("ends", [timed.end(12), timed.end(13), timed.close()])
    with braintrust.TracedThreadPoolExecutor() as pool:
        pool.submit(lambda: braintrust.start_span("in a thread").end()).result()
    root.log_feedback(scores={"liked": 1})
    see("links", [root.link(), root.permalink(), braintrust.permalink(root.export())])
    see("lengths of ids", [len(root.span_id), len(root.root_span_id), root.span_parents])
logger.flush()
braintrust.update_span(root.export(), output="from the export")
outcome("update with an id", lambda: braintrust.update_span(root.export(), id="x"))
outcome("update a logger", lambda: braintrust.update_span(logger.export(), output=1))
outcome("log after a span", lambda: logger.log(input=1) and None)
with braintrust.parent_context(root.export()):
    braintrust.start_span("in a parent context").end()
braintrust.start_span("under the logger", parent=logger.export()).end()
logger.start_span(input="unnamed root").end()

with logger.start_span("propagates", propagated_event={"metadata": {"user": "u"}}) as top:
    with top.start_span("middle", metadata={"own": 1}) as middle:
        middle.start_span("bottom").end()
    braintrust.start_span("exported", parent=top.export()).end()


@braintrust.traced
def add(a, b=2, *rest, flag=False, **more):
    return a + b


@braintrust.traced(name="secret", type="tool", notrace_io=True, metadata={"m": 1})
def hidden(password):
    return password


@braintrust.traced("named by position")
def nothing():
    pass


@braintrust.traced
def count(to):
    yield from range(to)


@braintrust.traced
async def stream(to):
    for number in range(to):
        yield number


@braintrust.traced
async def wait(seconds):
    await asyncio.sleep(seconds)
    async for number in stream(2):
        seconds += number
    return seconds


async def main():
    await wait(0)
    task = asyncio.create_task(wait(60))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])


see(
    "results",
    [add(1), add(1, 3, 4, flag=True, other=5), hidden("p"), nothing(), list(count(3)), len(list(count(1001)))],
)
outcome("traced error", lambda: add("text"))
asyncio.run(main())

experiment = braintrust.init("shop", "elsewhere", set_current=False)
with logger.start_span("active"):
    outcome("parent of another kind", lambda: braintrust.start_span("far", parent=experiment.export()).end() and None)
braintrust.flush()
see("default project", braintrust.init_logger().project.name)
