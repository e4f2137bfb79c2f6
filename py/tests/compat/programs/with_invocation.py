import asyncio

from observing import outcome, see

import braintrust


def call(slug, **options):
    return braintrust.invoke(project_name="shop", slug=slug, **options)


async def read_async():
    stream = await braintrust.invoke_async(project_name="shop", slug="words", input="tea", stream=True)
    return [chunk.data async for chunk in stream]


see("plain", call("echo", input={"é": [1, None]}))
see(
    "options",
    call(
        "echo",
        input=1,
        messages=[{"role": "user", "content": "Hi"}],
        metadata={"m": 1},
        tags=["t"],
        mode="auto",
        strict=True,
    ),
)
see("global", braintrust.invoke(global_function="Upper", input="tea"))
see("joined", call("words", input="tea"))
see("chunks", [[type(chunk).__name__, chunk.type, chunk.data] for chunk in call("words", input="tea", stream=True)])
see("streamed JSON", call("echo", input=[1], stream=True).final_value())
stream = call("words", input="café", stream=True)
copy = stream.copy()
see("copies", [stream.final_value(), copy.final_value(), stream.final_value()])
see("async", asyncio.run(braintrust.invoke_async(project_name="shop", slug="echo", input=2)))
see("async chunks", asyncio.run(read_async()))
outcome("failure", lambda: call("broken", input=1))
outcome("streamed failure", lambda: call("broken", input=1, stream=True).final_value())
see("failure as a chunk", [chunk.type for chunk in call("broken", input=1, stream=True)])
outcome("missing", lambda: call("missing", input=1))

function = braintrust.init_function("shop", "echo")
see("as a callable", [function.__name__, function("first", "ignored"), function(output=1, expected=2)])

logger = braintrust.init_logger("shop")
assert logger.id  # Or the export would change from the name to the id on the way.
with logger.start_span("caller") as span:
    see("sent as the parent", call("parent", input=1) == span.export())
    span.log(output=call("words", input="tea", stream=True))
braintrust.flush()
