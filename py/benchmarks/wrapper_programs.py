"""What a provider's wrapper adds to a plain client. The shape is the library and the kind of call."""

import os
import statistics
import time

from model_replies import CHUNKS

from programs import figures, timed

MESSAGES = [
    {"role": "system", "content": "You are a friendly assistant. Answer in one sentence."},
    {"role": "user", "content": "Why is the sky blue? " * 10},
]


def _client(library):
    options = {"base_url": os.environ["BRAINTRUST_APP_URL"], "api_key": "bench"}
    if library == "openai":
        import openai

        return openai.OpenAI(**options)
    import anthropic

    return anthropic.Anthropic(**options)


def _wrap(library, client):
    import braintrust

    return getattr(braintrust, f"wrap_{library}")(client)


def _caller(library, client, kind):
    """A function that makes one call, and says whether all of the reply came."""
    resource = client.chat.completions if library == "openai" else client.messages
    messages = MESSAGES[library == "anthropic" :] * (50 if kind == "long" else 1)
    arguments = {"model": "bench", "max_tokens": 500, "messages": messages}
    if kind == "stream":
        return lambda: sum(1 for _ in resource.create(**arguments, stream=True)) > CHUNKS
    return lambda: resource.create(**arguments).model == "bench"


def wrapper_cost(n, shape):
    """Plain and wrapped calls take turns, because the client's own cost varies by more than a wrapper adds."""
    import braintrust

    library, kind = shape.split()
    braintrust.init_logger("bench")
    calls = [_caller(library, _client(library), kind), _caller(library, _wrap(library, _client(library)), kind)]
    for call in calls:
        call()
    braintrust.flush()

    done, differences = 0, []
    in_background = time.process_time() - time.thread_time()
    for turn in range(n):
        spent = [0, 0]
        for which in (turn % 2, 1 - turn % 2):
            start = time.thread_time()
            done += calls[which]() and which
            spent[which] = time.thread_time() - start
        differences.append(spent[1] - spent[0])
    with timed("added", time.thread_time):
        braintrust.flush()
    figures["added"] += n * statistics.median(differences) + time.process_time() - time.thread_time() - in_background
    return done


def wrap_client(n, shape):
    import braintrust

    client = _client(shape)
    braintrust.init_logger("bench")
    with timed():
        return _wrap(shape, client) is not None
