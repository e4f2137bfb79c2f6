"""The programs that time OpenTelemetry's span processor. Both SDKs run this file unchanged."""

import json
import os
import time

import programs
from programs import figures, timed

#: The official processor drops spans beyond the 2,048 that its queue holds.
FLUSH_EVERY = 2000


def span_processor(n, shape):
    """The CPU that the processor adds to making a model call's span, through to its delivery."""
    from opentelemetry.sdk.trace import TracerProvider

    from braintrust.otel import BraintrustSpanProcessor

    os.environ["BRAINTRUST_API_URL"] = os.environ["BRAINTRUST_APP_URL"]
    input, output = map(json.dumps, programs._values(shape))
    request = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.request.temperature": 0.2}

    def run(provider, name):
        tracer = provider.get_tracer("bench")

        def write(index):
            with tracer.start_as_current_span("chat", attributes={**request, "gen_ai.input.messages": input}) as span:
                usage = {"gen_ai.usage.input_tokens": index, "gen_ai.usage.output_tokens": index % 500}
                span.set_attributes({"gen_ai.output.messages": output, "gen_ai.response.id": f"id-{index}", **usage})

        write(0)
        assert provider.force_flush()
        with timed(name, time.process_time):
            for start in range(0, n, FLUSH_EVERY):
                for index in range(start, min(n, start + FLUSH_EVERY)):
                    write(index)
                assert provider.force_flush()

    run(TracerProvider(), "plain")
    provider = TracerProvider()
    provider.add_span_processor(BraintrustSpanProcessor(parent="project_name:bench"))
    run(provider, "cpu")
    figures["added"] = figures["cpu"] - figures["plain"]
    return n
