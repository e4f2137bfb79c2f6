"""The programs that time OpenTelemetry's span processor. Both SDKs run this file unchanged."""

import json
import os
import time

import programs
from programs import figures, timed

#: The official processor drops spans beyond the 2,048 that its queue holds.
FLUSH_EVERY = 2000
#: Spans with and without the processor take turns, so that a drift in the machine's speed hits both.
STRIDE = 50


def span_processor(n, shape):
    """The CPU that the processor adds to making a model call's span, through to its delivery."""
    from opentelemetry.sdk.trace import TracerProvider

    from braintrust.otel import BraintrustSpanProcessor

    os.environ["BRAINTRUST_API_URL"] = os.environ["BRAINTRUST_APP_URL"]
    input, output = map(json.dumps, programs._values(shape))
    request = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.request.temperature": 0.2}

    def write(tracer, index):
        with tracer.start_as_current_span("chat", attributes={**request, "gen_ai.input.messages": input}) as span:
            usage = {"gen_ai.usage.input_tokens": index, "gen_ai.usage.output_tokens": index % 500}
            span.set_attributes({"gen_ai.output.messages": output, "gen_ai.response.id": f"id-{index}", **usage})

    provider = TracerProvider()
    provider.add_span_processor(BraintrustSpanProcessor(parent="project_name:bench"))
    tracers = {"plain": TracerProvider().get_tracer("bench"), "caller": provider.get_tracer("bench")}
    for tracer in tracers.values():
        write(tracer, 0)
    assert provider.force_flush()
    with timed("cpu", time.process_time):
        for start in range(0, n, STRIDE):
            for name, tracer in tracers.items():
                with timed(name, time.thread_time):
                    for index in range(start, min(n, start + STRIDE)):
                        write(tracer, index)
            if (start + STRIDE) % FLUSH_EVERY == 0 or start + STRIDE >= n:
                assert provider.force_flush()
    # The total has the making of each span twice: without the processor and with it.
    figures["added"] = figures["cpu"] - 2 * figures["plain"]
    return n
