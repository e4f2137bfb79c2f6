"""A traced generator, as a streaming endpoint has."""

import braintrust


def traced_stream():
    braintrust.init_logger("bench")

    @braintrust.traced
    def answer(index):
        for at in range(200):
            yield f"word {at} "

    return lambda index: "".join(answer(index))
